package catalog

import (
	"context"

	"subfleet/db"
)

// SetDrained drains the workers that have a name, or lets them run subscribers again.
func (c *Catalog) SetDrained(ctx context.Context, actor, name string, drained bool) error {
	action, change := "undrain", (*db.Queries).UndrainWorker
	if drained {
		action, change = "drain", (*db.Queries).DrainWorker
	}
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		if known, err := e.q.WorkerIsKnown(ctx, name); err != nil {
			return err
		} else if !known {
			return refuse(NotFound, "no worker is named %q", name)
		}
		changed, err := change(e.q, ctx, name)
		if changed > 0 {
			e.audit(action, "workers/"+name, nil, toJSON(map[string]bool{"drained": drained}))
		}
		return err
	})
}
