package publish

import (
	"context"
	"sync/atomic"

	"subfleet/drivers"
	"subfleet/handlers"
)

// connection is the publisher that a replica's calls share. A broken one is closed
// by the last call that uses it, so that the others still get their confirmations.
type connection struct {
	publisher drivers.Publisher
	broken    atomic.Bool
}

func (c *connection) Broken() bool { return c.broken.Load() }

// Close has no use for an error, since every outcome is known by then.
func (c *connection) Close() { _ = c.publisher.Close() }

func (c *connection) keepsOrder() bool {
	keeper, can := c.publisher.(drivers.OrderKeeper)
	return can && keeper.KeepsOrder()
}

// lease is one user's hold on a connection.
type lease struct {
	*connection
	release func()
}

// destination is the broker, and what is sent to it, with one set of secrets.
type destination struct {
	drivers.Target
	mapping *mapping
	pool    drivers.Pool[*connection]
}

// Renew implements handlers.Renewer. The next call connects anew.
func (h *handler) Renew(config handlers.Config) error {
	target, problems := config.(*Config).target()
	mapping, faults := config.(*Config).mapping()
	if problems = append(problems, faults...); len(problems) == 0 {
		mapping.unordered, mapping.byPartition = h.env.Unordered, h.env.Sharing == drivers.ByPartition
		h.target.Store(&destination{Target: target, mapping: mapping})
	}
	return problems.Err()
}

func (h *handler) acquire(ctx context.Context) (held lease, err error) {
	target := h.target.Load()
	held.connection, held.release, err = target.pool.Acquire(ctx, drivers.PoolKey{}, func(ctx context.Context) (*connection, error) {
		publisher, err := target.Connect(ctx, h.env.Env)
		return &connection{publisher: publisher}, err
	})
	return held, err
}

// keep ends a call's use of a connection. The handler takes the lease over in
// place of its last one, so that a working connection stays open between calls.
func (h *handler) keep(used lease) {
	if used.Broken() {
		used.release()
		if kept := h.kept.Load(); kept != nil && kept.Broken() {
			kept.release()
		}
	} else if former := h.kept.Swap(&used); former != nil {
		former.release()
	}
}

func (h *handler) Close(context.Context) error {
	if kept := h.kept.Swap(nil); kept != nil {
		kept.release()
	}
	return nil
}
