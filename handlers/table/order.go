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
	// sharedKey, if not empty, is the key of all rows. Messages under a new key would pass
	// those under the old ones, so only a restart changes it: that keys them all again.
	sharedKey string
	// rule names the key: the shared one, or else the table and its key columns.
	rule       string
	formerKeys []string
	// missedAt is when the name last found no table that can be used.
	missedAt time.Time
}

// Place implements handlers.Keyer. The broker's key is not trusted to be the row's.
func (h *Handler) Place(ctx context.Context, msg *message.Decoded) (handlers.Place, error) {
	if h.Mode == modeInsert {
		return handlers.Place{}, nil
	}
	b := h.newBinder(true)
	defer b.release()
	e, target, refused := b.open(msg)
	if refused != nil || e.action == nothing || e.action == truncate {
		return handlers.Place{Barrier: e.action == truncate}, nil
	}
	o, changed, err := h.orderOf(ctx, target)
	if err != nil {
		return handlers.Place{}, err
	}
	place := handlers.Place{Key: o.sharedKey, FormerKeys: o.formerKeys, Barrier: changed}
	if place.Key == "" {
		if c, refused := b.bind(o.table, &e); refused == nil && !c.key.isAbsent() {
			place.Key = b.rowName(&c)
		}
	}
	return place, nil
}

// KeyRule implements handlers.Keyer. Only the messages know the tables of a nameExpression.
func (h *Handler) KeyRule(ctx context.Context) (rule string, known bool) {
	if h.Mode == modeInsert || h.name != nil {
		return "", h.Mode == modeInsert
	}
	o, _, err := h.orderOf(ctx, h.fixedName)
	if err != nil {
		return "", false
	}
	return o.rule, true
}

// orderOf reports a change only where the replica cannot restart. The caller must then
// see that the earlier messages finish first.
func (h *Handler) orderOf(ctx context.Context, given name) (o *order, changed bool, err error) {
	earlier, seen := h.orders.Get(given)
	t, known := h.tables.Get(given)
	if seen && (known && t == earlier.table || !known && time.Since(earlier.missedAt) < lookAgainAfter) {
		return earlier, false, nil
	}
	if !known {
		t, err = h.lookUp(ctx, given)
	}
	// A missing table among many must not hold up the others.
	if _, missing := errors.AsType[*postgres.Obstacle](err); err != nil && (!missing || h.name == nil) {
		return nil, false, err
	}
	o = h.newOrder(given, t)
	if seen && earlier.table != nil {
		if changed = t != nil && !earlier.serves(o) && h.restart == nil; !changed {
			*o = *earlier
		}
	}
	if t == nil {
		o.missedAt = time.Now()
	} else {
		o.table = t
	}
	h.orders.Add(given, o)
	return o, changed, nil
}

// serves reports whether its keys keep all the order that needed does.
func (o *order) serves(needed *order) bool {
	return o.rule == needed.rule || o.sharedKey != "" && needed.sharedKey == ""
}

// checkOrder keeps messages from being written to a table that has come to need other
// keys than they were given, as when it gained a unique index.
func (h *Handler) checkOrder(given name, t *table) error {
	o, seen := h.orders.Peek(given)
	if !seen || o.table == nil || h.restart == nil || o.serves(h.newOrder(given, t)) {
		return nil
	}
	reason := "it restarts to order its messages anew, since the keys of " + t.sql + " have changed"
	h.restart(reason)
	return &postgres.Obstacle{Cause: "changed keys", Remedy: reason}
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
	if o.rule = o.sharedKey; o.rule == "" {
		o.rule = t.sql
		for _, i := range t.key {
			o.rule += " " + t.columns[i].sql
		}
		o.rule += " by row"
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

// refuseTruncate returns nil only if it is known which rows came before the truncate.
func (h *Handler) refuseTruncate(ctx context.Context, msg *message.Decoded) *refusal {
	const remedy = "so it is not known which rows came before this truncate; empty the table by hand, and skip the message"
	if msg.Redriven {
		return rejection("unordered truncate", "it has left its place in the stream, "+remedy)
	}
	if h.countPartitions == nil {
		return nil
	}
	switch count, err := h.countPartitions(ctx, msg.Topic); {
	case err != nil:
		return waitFor(&postgres.Obstacle{Cause: "unknown partitions", Remedy: "a truncate needs the number of its topic's partitions: " + err.Error()})
	case count > 1:
		return rejection("unordered truncate", "the topic has %d partitions, "+remedy, count)
	}
	return nil
}
