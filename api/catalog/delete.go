package catalog

import (
	"context"
	"errors"
	"time"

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
}

var errStillStopping = refuse(Conflict, "the subscriber is still stopping, and might store messages after the purge; try again when it has stopped")

// DeleteSubscriber removes a stopped one. A purge also works on one that was
// deleted before, and first waits for its workers to let go of it.
func (c *Catalog) DeleteSubscriber(ctx context.Context, actor, id string, options DeleteOptions) error {
	return c.writeOnceStopped(ctx, actor, shared, func(e *edit) error { return e.planDelete(ctx, id, options) })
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
	former, err := e.lockEditableSubscriber(ctx, id, options.IfMatch)
	refusal, refused := errors.AsType[*Error](err)
	switch {
	case refused && refusal.Fault == NotFound && options.Purge && options.IfMatch == nil && len(validIDs(id)) > 0:
		if known, err := e.q.SubscriberIsKnown(ctx, id); err != nil {
			return err
		} else if !known {
			return refusal
		}
	case err != nil:
		return err
	case former.row.Started:
		return refuse(WrongState, "%s is started; stop it first", named(KindSubscriber, id))
	default:
		e.deleteSubscriber(former)
	}
	if !options.Purge {
		return nil
	}
	if held, err := e.q.SubscriberIsHeld(ctx, id); err != nil {
		return err
	} else if held {
		return errStillStopping
	}
	e.audit("purge", "subscribers/"+id, nil, nil)
	e.later(func(ctx context.Context) error { return e.purge(ctx, id) })
	return nil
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
