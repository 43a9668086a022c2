package catalog

import (
	"context"

	"subfleet/api/wire"
	"subfleet/db"
)

// PreviewDrain says what draining the workers that have a name would do.
func (c *Catalog) PreviewDrain(ctx context.Context, name string) (wire.DrainPreview, error) {
	q := db.New(c.pool)
	if err := requireWorker(ctx, q, name); err != nil {
		return wire.DrainPreview{}, err
	}
	rows, err := q.PreviewDrain(ctx, name)
	if err != nil {
		return wire.DrainPreview{}, err
	}
	forbidden, err := c.forbiddenMoves(ctx, rows)
	preview := wire.DrainPreview{Moving: []string{}, Stopping: []wire.Stranded{}}
	// The plan leaves out those that move, since balancing changes them and they come to no harm.
	planned := []string{name}
	for _, row := range rows {
		if rule := forbidden[row.ID]; rule != "" {
			row.Homes, row.Missing = nil, []string{"other rules on destinations: " + rule}
		}
		if len(row.Homes) > 0 {
			preview.Moving = append(preview.Moving, row.ID)
		} else {
			preview.Stopping, planned = append(preview.Stopping, wire.Stranded{ID: row.ID, Missing: row.Missing}), append(planned, row.ID)
		}
	}
	preview.Plan = c.keys.Fingerprint(string(toJSON(planned)))
	return preview, err
}

// Drain has the workers of a name hand over their subscribers, and take no more.
// If plan is that of a preview, it stops just the subscribers that this showed, or does nothing.
func (c *Catalog) Drain(ctx context.Context, actor, name, plan string) error {
	if plan != "" {
		if preview, err := c.PreviewDrain(ctx, name); err != nil {
			return err
		} else if preview.Plan != plan {
			return refuse(Stale, "the drain would not stop the subscribers that the plan showed, since the fleet has changed; preview it again")
		}
	}
	return c.write(ctx, actor, unlocked, func(e *edit) error { return e.setDrained(ctx, name, true) })
}

// Undrain lets the workers of a name run subscribers again.
func (c *Catalog) Undrain(ctx context.Context, actor, name string) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error { return e.setDrained(ctx, name, false) })
}

func (e *edit) setDrained(ctx context.Context, name string, drained bool) error {
	if err := requireWorker(ctx, e.q, name); err != nil {
		return err
	}
	action, change := "undrain", e.q.UndrainWorker
	if drained {
		action, change = "drain", e.q.DrainWorker
	}
	changed, err := change(ctx, name)
	if changed > 0 {
		e.audit(action, "workers/"+name, nil, toJSON(map[string]bool{"drained": drained}))
	}
	return err
}

func requireWorker(ctx context.Context, q *db.Queries, name string) error {
	known, err := q.WorkerIsKnown(ctx, name)
	if err == nil && !known {
		return refuse(NotFound, "no worker is named %q", name)
	}
	return err
}
