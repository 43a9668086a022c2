package table

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
)

// missingRowRemedy goes into SQL, so it has no quotes.
const missingRowRemedy = "Debezium left an unchanged large value out of the update, so it cannot make the row; " +
	"have Debezium take an incremental snapshot of the row, or insert it by hand"

// rowID names a row of a batch.
type rowID struct{ table, key string }

// holdUpdatesOfMissingRows finds the updates that lack a value and have no row to take
// it from. They wait, unless the row's deletion or all its values follow. That lets a
// repeat pass, since a retry brings along the later messages of its key.
func (b *batch) holdUpdatesOfMissingRows(ctx context.Context, conn *pgx.Conn) {
	isMissing := b.findMissingRows(ctx, conn)
	if len(isMissing) == 0 {
		return
	}
	stranded := map[rowID][]int{}
	for i := range b.changes {
		c := &b.changes[i]
		if c.key.isAbsent() {
			continue
		}
		row := b.rowOf(c)
		if c.action != update {
			isMissing[row] = c.action == remove
			for _, superseded := range stranded[row] {
				delete(b.Refusals, superseded)
			}
			delete(stranded, row)
		} else if isMissing[row] {
			remedy := fmt.Sprintf("the row %s is missing, and %s", b.rowName(c), missingRowRemedy)
			refused := waitFor(&postgres.Obstacle{Cause: "missing row", Remedy: remedy})
			refused.Supersedable = true
			b.Refusals[i] = refused.Result
			*c, stranded[row] = change{action: nothing}, append(stranded[row], i)
		}
	}
}

func (b *batch) rowOf(c *change) rowID { return rowID{c.table.sql, string(b.textOf(c.key))} }

// findMissingRows has an entry for the row of each update.
func (b *batch) findMissingRows(ctx context.Context, conn *pgx.Conn) map[rowID]bool {
	isMissing, updates := map[rowID]bool{}, map[*table][]*change{}
	for i := range b.changes {
		if c := &b.changes[i]; c.action == update {
			isMissing[b.rowOf(c)], updates[c.table] = false, append(updates[c.table], c)
		}
	}
	for t, rows := range updates {
		keys := keysOf(t, rows)
		for _, at := range findRows(ctx, conn, b.statement(keys, "SELECT n "+keys.fromMissing())) {
			isMissing[b.rowOf(rows[at])] = true
		}
	}
	return isMissing
}

// requireRows fails for a row that went missing after the batch was bound, or whose insert was refused.
func (b *batch) requireRows(t *table, rows []*change) postgres.Statement {
	keys := keysOf(t, rows)
	return b.statement(keys, "SELECT format('the row is missing, and "+missingRowRemedy+"', n)::int "+keys.fromMissing())
}

func keysOf(t *table, rows []*change) *rowSet { return &rowSet{table: t, rows: rows, sent: t.key} }

// fromMissing selects the rows that the table lacks, each with its place as n.
func (s *rowSet) fromMissing() string {
	return fmt.Sprintf("FROM (SELECT row_number() OVER () - 1 AS n, * FROM (%s) sent) given WHERE NOT EXISTS (SELECT FROM %s AS stored WHERE %s)",
		s.given(), s.sql, s.sameKey())
}
