package catalog

import (
	"context"
	"errors"
	"time"

	"subfleet/api/wire"
	"subfleet/internal/wait"
)

const (
	// stopTimeout outlasts the default delivery.drainTimeout.
	stopTimeout = 45 * time.Second
	stopPoll    = 100 * time.Millisecond
)

// DeleteOptions qualify the deletion of a subscriber.
type DeleteOptions struct {
	IfMatch Precondition
	// Purge also removes all that it leaves behind: dead letters, redrives,
	// history, windows, bus queues and its position at the broker.
	Purge bool
	// Plan is that of PreviewDelete. If it is given, no more is discarded than that showed.
	Plan string
}

var errStillStopping = refuse(Conflict, "the subscriber is still stopping, and might store messages after the purge; try again when it has stopped")

// DeleteSubscriber removes a stopped one. A purge also works on one that was
// deleted before, and first waits for its workers to let go of it.
func (c *Catalog) DeleteSubscriber(ctx context.Context, actor, id string, options DeleteOptions) error {
	return c.writeOnceStopped(ctx, actor, shared, func(e *edit) error { return e.planDelete(ctx, id, options) })
}

// PreviewDelete says what DeleteSubscriber would discard.
func (c *Catalog) PreviewDelete(ctx context.Context, id string, options DeleteOptions) (preview wire.DeletePreview, err error) {
	err = c.write(ctx, "", reading, func(e *edit) error {
		revision, err := e.deleteIfStored(ctx, id, options)
		if err == nil {
			preview, err = e.previewDelete(ctx, id, revision, options)
		}
		return err
	})
	return preview, err
}

// writeOnceStopped tries again, for a while, as long as plan waits for workers.
func (c *Catalog) writeOnceStopped(ctx context.Context, actor string, take lock, plan func(*edit) error) error {
	for deadline := time.Now().Add(stopTimeout); ; {
		err := c.write(ctx, actor, take, plan)
		if !errors.Is(err, errStillStopping) && !errors.Is(err, errNamespaceBusy) || time.Now().After(deadline) || !wait.Sleep(ctx, stopPoll) {
			return err
		}
	}
}

func (e *edit) planDelete(ctx context.Context, id string, options DeleteOptions) error {
	revision, err := e.deleteIfStored(ctx, id, options)
	if err != nil {
		return err
	}
	if options.Purge {
		if held, err := e.q.SubscriberIsHeld(ctx, id); err != nil {
			return err
		} else if held {
			return errStillStopping
		}
		e.audit("purge", "subscribers/"+id, nil, nil)
		e.later(func(ctx context.Context) error { return e.purge(ctx, id) })
	}
	if options.Plan != "" {
		// No worker adds to the counts by now.
		_, err = e.previewDelete(ctx, id, revision, options)
	}
	return err
}

// deleteIfStored returns the revision that goes, or 0 for the purge of one that was deleted before.
func (e *edit) deleteIfStored(ctx context.Context, id string, options DeleteOptions) (revision int64, err error) {
	former, err := e.lockEditableSubscriber(ctx, id, options.IfMatch)
	refusal, refused := errors.AsType[*Error](err)
	switch {
	case refused && refusal.Fault == NotFound && options.Purge && options.IfMatch == nil && len(validIDs(id)) > 0:
		if known, err := e.q.SubscriberIsKnown(ctx, id); err != nil || known {
			return 0, err
		}
		return 0, refusal
	case err != nil:
		return 0, err
	case former.row.Started:
		return 0, refuse(WrongState, "%s is started; stop it first", named(KindSubscriber, id))
	}
	e.deleteSubscriber(former)
	return former.row.Revision, nil
}

// previewDelete refuses if options has a plan that does not cover what it finds.
func (e *edit) previewDelete(ctx context.Context, id string, revision int64, options DeleteOptions) (preview wire.DeletePreview, err error) {
	p := plan{fingerprint: e.keys.Fingerprint(string(toJSON([]any{id, revision, options.Purge})))}
	if options.Purge {
		left, err := e.q.CountMessagesLeftBehind(ctx, id)
		if err != nil {
			return preview, err
		}
		preview = wire.DeletePreview{DeadLetters: left.DeadLetters, Parked: left.Parked, Queued: left.Queued}
		p.losses = []int64{left.DeadLetters, left.Parked, left.Queued}
	}
	preview.Plan = p.String()
	return preview, p.check("delete", options.Plan)
}

func (e *edit) purge(ctx context.Context, id string) error {
	if err := e.q.ForgetDeletedSubscriber(ctx, id); err != nil {
		return err
	}
	return e.dropLeftovers(ctx, id)
}

// dropLeftovers removes what the database holds for a deleted subscriber.
func (e *edit) dropLeftovers(ctx context.Context, id string) error {
	// The task drops the bus's queues too, but an older release kept nothing to make one from.
	if _, err := e.q.DropAbandonedBusQueues(ctx, id); err != nil {
		return err
	}
	return e.q.PurgeSubscriber(ctx, id)
}

// RemoveSubscriber deletes a subscriber, even a started one, and its position at
// the broker. Its dead letters and history stay.
func (c *Catalog) RemoveSubscriber(ctx context.Context, actor, id string) error {
	return c.write(ctx, actor, shared, func(e *edit) error {
		former, err := e.lockSubscriber(ctx, id, nil)
		if err != nil {
			return err
		}
		e.deleteSubscriber(former)
		e.later(func(ctx context.Context) error { return e.q.ForgetDeletedSubscriber(ctx, id) })
		return nil
	})
}
