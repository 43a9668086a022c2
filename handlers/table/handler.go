package table

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/message"
)

const (
	maxTables = 1024
	// placeTimeout bounds the reading of a table's key from the catalog.
	placeTimeout = 30 * time.Second
)

// Handler is what Config.Open returns.
type Handler struct {
	*mapping
	writer *postgres.Writer
	log    *slog.Logger
	tables *lru.Cache[name, *table]
	rows   rowLocks
	// partitions holds, by topic, the one partition that its events came from, or several.
	partitions *lru.Cache[string, int32]
}

const several = -1

func newHandler(m *mapping, writer *postgres.Writer, log *slog.Logger) *Handler {
	h := &Handler{mapping: m, writer: writer, log: log}
	// These fail only for a size below 1.
	h.tables, _ = lru.New[name, *table](maxTables)
	h.partitions, _ = lru.New[string, int32](maxTables)
	return h
}

// Close implements handlers.Handler.
func (*Handler) Close(context.Context) error { return nil }

var binders = sync.Pool{New: func() any { return new(binder) }}

func (h *Handler) newBinder(keysOnly bool) *binder {
	b := binders.Get().(*binder)
	b.mapping, b.keysOnly = h.mapping, keysOnly
	b.reset()
	return b
}

func (b *binder) release() {
	b.reset()
	binders.Put(b)
}

// Handle implements handlers.Handler.
func (h *Handler) Handle(ctx context.Context, call *handlers.Call) {
	b := &batch{handler: h, binder: h.newBinder(false), mayAlter: h.OnUnknownField == addFields}
	defer b.release()
	unlock := func() {}
	defer func() { unlock() }()
	h.writer.Handle(ctx, call, func(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (postgres.Batch, error) {
		if err := b.bindAll(ctx, conn, all, messages); err != nil {
			return nil, err
		}
		var err error
		unlock, err = h.rows.lock(ctx, b.rowHashes())
		return b, err
	})
}

// Row is what a message would do.
type Row struct {
	Table string
	// Action is insert, upsert, update, delete, truncate or nothing.
	Action string
	Values []postgres.Value
}

// Preview returns the row that a message would write, or why it would be refused.
func (h *Handler) Preview(ctx context.Context, msg *message.Decoded) (row Row, result handlers.Result) {
	// The values outlive the call, so its binder is not released.
	b := &batch{handler: h, binder: h.newBinder(false)}
	row.Values, result = h.writer.Preview(ctx, msg, func(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (postgres.Batch, error) {
		h.tables.Purge()
		return b, b.bindAll(ctx, conn, all, messages)
	})
	if result.Outcome == handlers.Done {
		if row.Action = string(b.changes[0].action); b.changes[0].table != nil {
			row.Table = b.changes[0].table.sql
		}
	}
	return row, result
}

func (h *Handler) tableOf(ctx context.Context, conn *pgx.Conn, given name) (*table, error) {
	if t, known := h.tables.Get(given); known && time.Since(t.loaded) < binding.MaxAge {
		return t, nil
	}
	t, err := h.load(ctx, conn, given)
	if err == nil {
		h.tables.Add(given, t)
	}
	return t, err
}

// Place implements handlers.Keyer. A message that has a key keeps it, since that
// is the order that its producer asked for. Any other is ordered by its row.
func (h *Handler) Place(ctx context.Context, msg *message.Decoded) (handlers.Place, error) {
	mayTruncate := h.debezium != nil && bytes.Contains(msg.Payload, []byte(`"t"`))
	if h.debezium != nil {
		h.notePartition(msg)
	}
	if h.Mode == modeInsert || msg.Key != nil && !mayTruncate {
		return handlers.Place{}, nil
	}
	b := h.newBinder(true)
	defer b.release()
	e, target, refused := b.open(msg)
	if refused != nil || msg.Key != nil || e.action == nothing || e.action == truncate {
		return handlers.Place{Barrier: e.action == truncate}, nil
	}
	t, known := h.tables.Get(target)
	if !known {
		ctx, cancel := context.WithTimeout(ctx, placeTimeout)
		defer cancel()
		if err := h.writer.Use(ctx, func(conn *pgx.Conn) (err error) {
			t, err = h.tableOf(ctx, conn, target)
			return err
		}); err != nil {
			return handlers.Place{}, err
		}
	}
	if c, refused := b.bind(t, &e); refused == nil && !c.key.isAbsent() {
		return handlers.Place{Key: b.rowName(&c)}, nil
	}
	return handlers.Place{}, nil
}

func (h *Handler) notePartition(msg *message.Decoded) {
	first, known, _ := h.partitions.PeekOrAdd(msg.Topic, msg.Position.Partition)
	if known && first != several && first != msg.Position.Partition {
		h.partitions.Add(msg.Topic, several)
	}
}

// bindAll fills in the changes and the refusals. It fails if no message can be written.
func (b *batch) bindAll(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) error {
	b.changes, b.Refusals, b.tables = make([]change, len(all)), postgres.Refusals{}, map[name]*table{}
	b.reset()
	missing := map[name]*refusal{}
	for _, i := range messages {
		e, target, refused := b.open(all[i])
		b.changes[i].action = nothing
		if refused == nil && e.action == nothing {
			continue
		}
		t := b.tables[target]
		if refused == nil && t == nil && missing[target] == nil {
			var err error
			t, err = b.handler.tableOf(ctx, conn, target)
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
		case e.action == truncate && b.handler.spansPartitions(all[i].Topic):
			refused = rejection("unordered truncate", "the topic has several partitions, so it is not known which rows came before this truncate; empty the table by hand, and skip the message")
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

func (h *Handler) spansPartitions(topic string) bool {
	partition, _ := h.partitions.Peek(topic)
	return partition == several
}

// addColumn returns nil if it did, and else the refusal with the reason.
func (b *batch) addColumn(ctx context.Context, conn *pgx.Conn, t *table, refused *refusal) *refusal {
	if err := t.alter(ctx, conn, refused.field); err != nil {
		b.mayAlter = false
		refused.Detail += "; adding it failed: " + err.Error()
		return refused
	}
	b.handler.log.Info("a column was added", "table", t.sql, "column", refused.field.name, "type", refused.field.sqlType)
	b.handler.tables.Remove(t.given)
	return nil
}
