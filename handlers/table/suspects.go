package table

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers/postgres"
)

// breachQuery gives the SQL condition under which the row "given" breaks a check or a foreign key.
const breachQuery = `
SELECT CASE contype WHEN 'c' THEN 'NOT (' || pg_get_expr(conbin, conrelid) || ')' ELSE (
    SELECT format('%s AND NOT EXISTS (SELECT FROM %s other WHERE %s)', string_agg(format('given.%I IS NOT NULL', a.attname), ' AND '),
                  confrelid::regclass, string_agg(format('other.%I = given.%I', b.attname, a.attname), ' AND '))
    FROM unnest(conkey, confkey) pair (own, foreign_)
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (conrelid, own)
    JOIN pg_attribute b ON (b.attrelid, b.attnum) = (confrelid, foreign_)) END
FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2 AND contype IN ('c', 'f')`

// Suspects asks in one query which rows break the constraint that a fault names.
// Finding each by halving the batch takes a dozen transactions.
func (b *batch) Suspects(ctx context.Context, conn *pgx.Conn, messages []int, fault *pgconn.PgError) (suspects []int) {
	if fault.ConstraintName == "" {
		return nil
	}
	for _, t := range b.tables {
		set := &rowSet{table: t}
		for i := range t.columns {
			if slices.Contains(t.columns[i].Constraints, fault.ConstraintName) {
				set.sent = append(set.sent, i)
			}
		}
		var breach string
		if len(set.sent) == 0 || conn.QueryRow(ctx, breachQuery, pgx.QueryExecModeExec, t.sql, fault.ConstraintName).Scan(&breach) != nil {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(messages), func(i int) bool { return b.changes[i].table != t || b.changes[i].cells == nil })
		for _, i := range own {
			set.rows = append(set.rows, &b.changes[i])
		}
		for _, at := range findRows(ctx, conn, b.statement(set, set.breachSQL(breach))) {
			suspects = append(suspects, own[at])
		}
	}
	slices.Sort(suspects)
	return suspects
}

func (s *rowSet) breachSQL(breach string) string {
	named := s.list(s.sent, ", ", func(i int, c *column) string { return fmt.Sprintf("c%d AS %s", i, c.sql) })
	return fmt.Sprintf("SELECT subfleet_row FROM (SELECT row_number() OVER () - 1 AS subfleet_row, %s FROM (%s) sent) given WHERE %s", named, s.given(), breach)
}

// findRows finds none after an error, which leaves the search to the caller.
func findRows(ctx context.Context, conn *pgx.Conn, s postgres.Statement) (places []int) {
	for _, row := range conn.PgConn().ExecParams(ctx, s.SQL, s.Params, s.Types, s.Formats, nil).Read().Rows {
		if at, err := strconv.Atoi(string(row[0])); err == nil {
			places = append(places, at)
		}
	}
	return places
}
