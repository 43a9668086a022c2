package table

import (
	"bytes"
	"context"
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

func (h *Handler) spansPartitions(topic string) bool {
	partition, _ := h.partitions.Peek(topic)
	return partition == several
}
