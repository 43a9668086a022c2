package catalog

import (
	"context"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
)

// parkedAction is what the audit log keeps of a request about parked messages.
type parkedAction struct {
	Count int64   `json:"count"`
	IDs   []int64 `json:"ids,omitempty"`
	Key   string  `json:"key,omitempty"`
}

// RetryParked makes the selected messages due now, and returns how many there are.
func (c *Catalog) RetryParked(ctx context.Context, actor, id string, request wire.ParkedRequest) (int64, error) {
	return c.markParked(ctx, actor, "retry-parked", db.MarkParkedParams{SubscriberID: id}, request)
}

// SkipParked has the selected messages made dead letters, and returns how many there are.
func (c *Catalog) SkipParked(ctx context.Context, actor, id string, request wire.ParkedRequest) (int64, error) {
	if request.IDs == nil && request.Key == nil {
		return 0, refuse(Invalid, "say which parked messages to skip, with ids or key")
	}
	return c.markParked(ctx, actor, "skip-parked", db.MarkParkedParams{SubscriberID: id, Skip: true}, request)
}

// markParked only marks messages. The replica that owns them does the rest,
// since it may have them in flight.
func (c *Catalog) markParked(ctx context.Context, actor, name string, mark db.MarkParkedParams, request wire.ParkedRequest) (int64, error) {
	action := parkedAction{IDs: request.IDs[:min(len(request.IDs), maxAuditedIDs)]}
	mark.Ids = request.IDs
	if request.Key != nil {
		// A key can quote a payload.
		mark.OrderingKey, action.Key = []byte(*request.Key), setting.Mask
	}
	err := c.write(ctx, actor, unlocked, func(e *edit) (err error) {
		if err := e.q.AnnounceParkingRequest(ctx, mark.SubscriberID); err != nil {
			return err
		}
		if action.Count, err = e.q.MarkParked(ctx, mark); action.Count > 0 {
			e.audit(name, "subscribers/"+mark.SubscriberID, nil, toJSON(action))
		}
		return err
	})
	switch {
	case err != nil || action.Count > 0 || request.IDs == nil && request.Key == nil:
		return action.Count, err
	case len(request.IDs) == 1 && request.Key == nil:
		return 0, NoSuchParked(mark.SubscriberID, request.IDs[0])
	}
	return 0, refuse(NotFound, "%s has no such parked messages; they may have been delivered or given up", named(KindSubscriber, mark.SubscriberID))
}

// NoSuchParked is the error for a parked message that does not exist.
func NoSuchParked(id string, number int64) error {
	return refuse(NotFound, "%s has no parked message %d; it may have been delivered or given up", named(KindSubscriber, id), number)
}
