package table

import (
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

const maxTables = 1024

// Handler is what Config.Open returns.
type Handler struct {
	*mapping
	writer *postgres.Writer
	log    *slog.Logger
	tables *lru.Cache[name, *table]
	orders *lru.Cache[name, *order]
	rows   rowLocks
	// These are from handlers.Env, and may be nil.
	restart         func(reason string)
	countPartitions func(ctx context.Context, topic string) (int, error)
}

func newHandler(m *mapping, writer *postgres.Writer, env handlers.Env) *Handler {
	h := &Handler{mapping: m, writer: writer, log: env.Log, restart: env.Restart, countPartitions: env.CountPartitions}
	// These fail only for a size below 1.
	h.tables, _ = lru.New[name, *table](maxTables)
	h.orders, _ = lru.New[name, *order](maxTables)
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
		for _, i := range messages {
			b.changes[i].queue = call.Queue(i)
		}
		var err error
		if unlock, err = h.rows.lock(ctx, b.rowHashes()); err == nil && h.debezium != nil {
			b.holdUpdatesOfMissingRows(ctx, conn)
		}
		return b, err
	})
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
