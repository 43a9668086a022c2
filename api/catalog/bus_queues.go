package catalog

import (
	"cmp"
	"context"
	"strconv"

	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
)

// BusQueues lists the bus's queues, with their depths.
func (c *Catalog) BusQueues(ctx context.Context) ([]wire.BusQueue, error) {
	rows, err := db.New(c.pool).ListBusQueues(ctx)
	queues := make([]wire.BusQueue, len(rows))
	for i, row := range rows {
		queues[i] = showBusQueue(row)
	}
	return queues, err
}

func showBusQueue(row db.BusSubscription) wire.BusQueue {
	queue := wire.BusQueue{
		ID: row.ID, Topic: row.Topic, Status: row.Status, Depth: row.Depth, MaxMessages: row.MaxMessages, ExpiresAt: row.ExpiresAt, Callback: row.Callback,
	}
	if row.ClientID != nil {
		queue.Client = *row.ClientID
	} else {
		queue.Subscriber = *row.SubscriberID
	}
	return queue
}

// PurgeBusQueue discards what waits in a queue, and no more than most unless that
// is 0. A deep queue takes many short transactions, so the audit row is
// committed first.
func (c *Catalog) PurgeBusQueue(ctx context.Context, actor string, id int32, most int64) (removed int64, err error) {
	var queue wire.BusQueue
	if err := c.write(ctx, actor, unlocked, func(e *edit) (err error) {
		queue, err = e.auditBusQueue(ctx, "purge", id)
		return err
	}); err != nil {
		return 0, err
	}
	return bus.NewQueues(c.pool).Purge(ctx, id, min(queue.Depth, cmp.Or(most, queue.Depth)))
}

// DeleteBusQueues removes the queues of a deleted subscriber, given any one of them.
// It refuses if they hold more than most messages, unless that is negative.
func (c *Catalog) DeleteBusQueues(ctx context.Context, actor string, id int32, most int64) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		queue, err := e.auditBusQueue(ctx, "delete", id)
		if err != nil {
			return err
		}
		queues, err := e.q.ListBusQueuesOfSubscriber(ctx, queue.Subscriber)
		var waiting int64
		for _, queue := range queues {
			waiting += queue.Depth
		}
		if err := cmp.Or(err, checkWaiting(waiting, most)); err != nil {
			return err
		}
		dropped, err := e.q.DropAbandonedBusQueues(ctx, queue.Subscriber)
		if err == nil && dropped == 0 {
			return refuse(WrongState, "the queue has an owner; remove the subscription, or delete the subscriber with purge=true")
		}
		return err
	})
}

// checkWaiting refuses to discard more messages than the caller agreed to. A negative most agrees to all.
func checkWaiting(waiting, most int64) error {
	if most >= 0 && waiting > most {
		return refuse(Stale, "nothing was changed, since most is %d and the queues hold %d", most, waiting)
	}
	return nil
}

// LimitDiscards refuses the edit so far if the queues that it drops hold more
// than most messages, unless that is negative.
func (b *BusEdit) LimitDiscards(most int64) error {
	var waiting int64
	for _, change := range b.e.changes {
		for _, queue := range change.Discards {
			waiting += queue.Messages
		}
	}
	return checkWaiting(waiting, most)
}

// auditBusQueue records an action with the queue as it is beforehand, and returns that.
func (e *edit) auditBusQueue(ctx context.Context, action string, id int32) (wire.BusQueue, error) {
	rows, err := e.q.GetBusQueue(ctx, id)
	if err != nil {
		return wire.BusQueue{}, err
	}
	if len(rows) == 0 {
		return wire.BusQueue{}, refuse(NotFound, "the bus has no queue %d", id)
	}
	queue := showBusQueue(rows[0])
	e.audit(action, "bus/queues/"+strconv.Itoa(int(id)), nil, toJSON(queue))
	return queue, nil
}
