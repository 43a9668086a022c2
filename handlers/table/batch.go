package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
	"subfleet/message"
)

// batch is the changes of one call. It implements postgres.Batch.
type batch struct {
	*binder
	postgres.Refusals
	handler  *Handler
	tables   map[name]*table
	mayAlter bool
}

// bindAll fills in the changes and the refusals. It fails if no message can be written.
func (b *batch) bindAll(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) error {
	b.reset()
	b.changes, b.Refusals, b.tables = append(b.changes, make([]change, len(all))...), postgres.Refusals{}, map[name]*table{}
	missing := map[name]*refusal{}
	var t *table
	for _, i := range messages {
		e, target, refused := b.open(all[i])
		b.changes[i].action = nothing
		if refused == nil && e.action == nothing {
			continue
		}
		if t == nil || t.given != target {
			t = b.tables[target]
		}
		if refused == nil && t == nil && missing[target] == nil {
			var err error
			if t, err = b.handler.tableOf(ctx, conn, target); err == nil {
				if err := b.handler.checkOrder(target, t); err != nil {
					return err
				}
			}
			if obstacle, ok := errors.AsType[*postgres.Obstacle](err); ok && b.name != nil {
				missing[target] = waitFor(obstacle)
			} else if err != nil {
				return err
			} else {
				b.tables[target] = t
			}
		}
		switch {
		case refused != nil:
		case t == nil:
			refused = missing[target]
		case e.action == truncate:
			b.changes[i], refused = change{table: t, action: truncate}, b.handler.refuseTruncate(ctx, all[i])
		default:
			b.changes[i], refused = b.bind(t, &e)
		}
		if refused == nil {
			continue
		}
		if refused.field != nil && b.mayAlter {
			if refused = b.addColumn(ctx, conn, t, refused); refused == nil {
				return b.bindAll(ctx, conn, all, messages)
			}
		}
		b.changes[i], b.Refusals[i] = change{action: nothing}, refused.Result
	}
	return nil
}

var rowSeed = maphash.MakeSeed()

// rowHashes leave the table out, since a needless wait does no harm.
func (b *batch) rowHashes() []uint64 {
	hashes := make([]uint64, 0, len(b.changes))
	for i := range b.changes {
		if key := b.changes[i].key; !key.isAbsent() {
			hashes = append(hashes, maphash.Bytes(rowSeed, b.textOf(key)))
		}
	}
	return hashes
}

func (b *batch) Outdated(ctx context.Context, conn *pgx.Conn) (outdated bool) {
	for given, t := range b.tables {
		if t.version.IsOutdated(ctx, conn) {
			b.handler.tables.Remove(given)
			outdated = true
		}
	}
	return outdated
}

func (b *batch) Values(message int) (values []postgres.Value) {
	c := &b.changes[message]
	for i, cell := range c.cells {
		if column := &c.table.columns[i]; !cell.isAbsent() {
			values = append(values, postgres.Value{Name: column.shown(), Text: b.textOf(cell), Type: column.Declared, Constraints: column.Constraints})
		}
	}
	return values
}

// Statements writes one table after another, in the order of their first changes.
// Only a delete that cascades keeps its place among the other changes.
func (b *batch) Statements(messages []int) (statements []postgres.Statement) {
	b.params = b.params[:0]
	var parts []*tablePart
	var open int // The parts before this one take no more changes.
	var cascading bool
	for _, i := range messages {
		c := &b.changes[i]
		if c.action == nothing {
			continue
		}
		if cascades := c.table.deletesCascade && (c.action == remove || c.action == truncate); cascades != cascading {
			open, cascading = len(parts), cascades
		}
		// Two spellings of a name may have found one table.
		at := open + slices.IndexFunc(parts[open:], func(p *tablePart) bool {
			return p.table == c.table || p.table.sql == c.table.sql && p.table.version.Text == c.table.version.Text
		})
		if at < open {
			at, parts = len(parts), append(parts, &tablePart{table: c.table})
			if at == 0 && !c.key.isAbsent() {
				// Mostly there is no other.
				parts[0].keyed = make([]keyedChange, 0, len(messages))
			}
		}
		parts[at].add(c, i)
	}
	for _, part := range parts {
		statements = append(b.appendStatements(statements, part), part.table.version.Guard())
	}
	return statements
}

// tablePart is a transaction's changes of one table.
type tablePart struct {
	table     *table
	truncated bool
	inserts   []*change
	keyed     []keyedChange
}

type keyedChange struct {
	*change
	message int
	// head is the start of the key, which settles most comparisons without a look at the text.
	head uint64
}

func (p *tablePart) add(c *change, message int) {
	switch c.action {
	case truncate:
		*p = tablePart{table: p.table, truncated: true}
	case insert:
		p.inserts = append(p.inserts, c)
	default:
		p.keyed = append(p.keyed, keyedChange{change: c, message: message})
	}
}

// reduce gives the rows to delete, and then the last state of those to write. Both
// are sorted by key, so that other replicas lock rows in the same order.
func (b *batch) reduce(changes []keyedChange) (deletes, writes []*change) {
	keyOf := func(c keyedChange) []byte { return b.text[c.key.start:c.key.end] }
	for i := range changes {
		changes[i].head = headOf(keyOf(changes[i]))
	}
	slices.SortFunc(changes, func(x, y keyedChange) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return cmp.Or(bytes.Compare(keyOf(x), keyOf(y)), x.message-y.message)
	})
	writes = make([]*change, 0, len(changes))
	for len(changes) > 0 {
		var deleted, last *change
		for key := keyOf(changes[0]); len(changes) > 0 && bytes.Equal(keyOf(changes[0]), key); changes = changes[1:] {
			if next := changes[0].change; next.action == remove {
				deleted, last = next, nil
			} else {
				last = overlay(last, next)
			}
		}
		if deleted != nil {
			deletes = append(deletes, deleted)
		}
		if last != nil {
			writes = append(writes, last)
		}
	}
	return deletes, writes
}

// headOf sorts as the key does. A key begins with a length of four bytes, of which one mostly says all.
func headOf(key []byte) uint64 {
	if binary.BigEndian.Uint32(key) >= math.MaxUint8 {
		return math.MaxUint64
	}
	var head [8]byte
	copy(head[:], key[3:])
	return binary.BigEndian.Uint64(head[:])
}

// overlay is the one change that does what two do. It alters neither, since
// the two may yet be written apart.
func overlay(earlier, later *change) *change {
	if earlier == nil || earlier.action == later.action && !slices.ContainsFunc(later.cells, cell.isAbsent) {
		return later
	}
	both := *earlier
	if both.cells = slices.Clone(earlier.cells); later.action == upsert {
		both.action = upsert
	}
	for i, cell := range later.cells {
		if !cell.isAbsent() {
			both.cells[i] = cell
		}
	}
	return &both
}
