package catalog

import (
	"context"

	"subfleet/db"
	"subfleet/spec"
)

// replicasAfterEdit keeps what automatic scaling has come to, as far as the new bounds allow.
func replicasAfterEdit(deduced *spec.Deduced, former stored) int32 {
	return max(replicasOf(deduced), min(former.row.Replicas, int32(deduced.MaxReplicas)))
}

// scaling is what the audit log keeps of a change in the number of replicas.
type scaling struct {
	Replicas int32 `json:"replicas"`
}

// Scale sets replicas in a subscriber's document, and has the workers run that many.
// Those that stay are not restarted. It does not wait for the workers.
func (c *Catalog) Scale(ctx context.Context, actor, id string, replicas int) error {
	return c.write(ctx, actor, shared, func(e *edit) error {
		former, err := e.lockEditableSubscriber(ctx, id, nil)
		if err != nil {
			return err
		}
		deduced, err := e.deduce(ctx, former.WithReplicas(replicas), former.row.Config, false)
		if err != nil {
			return err
		}
		before, after := scaling{former.row.Replicas}, scaling{replicasOf(deduced)}
		switch {
		case before == after && replicas == former.Replicas:
			return nil
		case former.row.HeldConfig != nil:
			return refuse(WrongState, "%s runs its former settings until a rolling edit reaches it; scale it afterwards", named(KindSubscriber, id))
		}
		e.growth.Replicas = int64(after.Replicas - before.Replicas)
		e.audit("scale", "subscribers/"+id, toJSON(before), toJSON(after))
		e.later(func(ctx context.Context) error { return e.q.NameActor(ctx, e.audits.Actor) })
		e.later(func(ctx context.Context) error {
			return e.q.ScaleSubscriber(ctx, db.ScaleSubscriberParams{ID: id, Document: deduced.JSON(), Replicas: after.Replicas})
		})
		return nil
	})
}
