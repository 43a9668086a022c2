package table

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/message"
)

const (
	// placeTimeout bounds the reading of a table's key from the catalog.
	placeTimeout = 30 * time.Second
	// lookAgainAfter spares the catalog a query for each message of a missing table.
	lookAgainAfter = time.Second
	// relatedTablesKey orders the messages of all tables that foreign keys join.
	relatedTablesKey = "tables with foreign keys"
)

// order is how the messages for one name are keyed.
type order struct {
	// table is the latest that the name has found, or nil.
	table *table
	// sharedKey, if not empty, is the key of all rows. The first table that is found
	// settles it, since messages under a new key would pass those under the old ones.
	sharedKey  string
	formerKeys []string
	// missedAt is when the name last found no table that can be used.
	missedAt time.Time
}

// Place implements handlers.Keyer. The broker's key is not trusted to be the row's.
func (h *Handler) Place(ctx context.Context, msg *message.Decoded) (handlers.Place, error) {
	if h.debezium != nil {
		h.notePartition(msg)
	}
	if h.Mode == modeInsert {
		return handlers.Place{}, nil
	}
	b := h.newBinder(true)
	defer b.release()
	e, target, refused := b.open(msg)
	if refused != nil || e.action == nothing || e.action == truncate {
		return handlers.Place{Barrier: e.action == truncate}, nil
	}
	o, err := h.orderOf(ctx, target)
	if err != nil {
		return handlers.Place{}, err
	}
	place := handlers.Place{Key: o.sharedKey, FormerKeys: o.formerKeys}
	if place.Key == "" {
		if c, refused := b.bind(o.table, &e); refused == nil && !c.key.isAbsent() {
			place.Key = b.rowName(&c)
		}
	}
	return place, nil
}

func (h *Handler) orderOf(ctx context.Context, given name) (*order, error) {
	earlier, seen := h.orders.Get(given)
	t, known := h.tables.Get(given)
	if seen && (known && t == earlier.table || !known && time.Since(earlier.missedAt) < lookAgainAfter) {
		return earlier, nil
	}
	var err error
	if !known {
		t, err = h.lookUp(ctx, given)
	}
	// A missing table among many must not hold up the others.
	if _, missing := errors.AsType[*postgres.Obstacle](err); err != nil && (!missing || h.name == nil) {
		return nil, err
	}
	o := h.newOrder(given, t)
	if seen && earlier.table != nil {
		*o = *earlier
	}
	if t == nil {
		o.missedAt = time.Now()
	} else {
		o.table = t
	}
	h.orders.Add(given, o)
	return o, nil
}

// newOrder takes nil for a table that is missing.
func (h *Handler) newOrder(given name, t *table) *order {
	whileMissing := strings.ReplaceAll(given.sql(true), `"`, "")
	if t == nil {
		return &order{sharedKey: whileMissing}
	}
	o := &order{table: t, formerKeys: []string{t.sql}}
	if h.name != nil {
		o.formerKeys = append(o.formerKeys, whileMissing, relatedTablesKey)
	}
	switch {
	case h.name != nil && t.hasForeignKeys:
		o.sharedKey = relatedTablesKey
	case t.rowsInteract:
		o.sharedKey = t.sql
	}
	return o
}

func (h *Handler) lookUp(ctx context.Context, given name) (t *table, err error) {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	if err := h.writer.Use(ctx, func(conn *pgx.Conn) (err error) {
		t, err = h.tableOf(ctx, conn, given)
		return err
	}); err != nil {
		return nil, err
	}
	return t, nil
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
