package busapi

import (
	"context"
	"net/http"
	"strconv"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

type busQueueID struct {
	Queue int32 `path:"queue" doc:"The queue's id."`
}

func (s *server) routeBusQueues() {
	const path = busPath + "/queues"
	rest.Register(s.router, forUsers(busOperation("GET "+path, "listBusQueues", "List the queues, with their depths")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.BusQueue], error) {
			rows, err := s.queries.ListBusQueues(ctx)
			return &rest.Body[[]wire.BusQueue]{Body: rest.Convert(rows, showBusQueue)}, err
		})
	purge := busOperation("DELETE "+path+"/{queue}/messages", "purgeBusQueue", "Discard what waits in a queue")
	purge.Slow = true
	rest.Register(s.router, purge, func(ctx context.Context, in *busQueueID) (*rest.Body[wire.BusPurge], error) {
		queue, err := s.auditBusQueue(ctx, in.Queue, "purge", func(*db.Queries, wire.BusQueue) error { return nil })
		if err != nil {
			return nil, err
		}
		removed, err := s.gate.Queues.Purge(ctx, queue.ID, queue.Depth)
		return &rest.Body[wire.BusPurge]{Body: wire.BusPurge{Removed: removed}}, err
	})
	drop := busOperation("DELETE "+path+"/{queue}", "deleteBusQueue", "Remove the queues of a subscriber that was deleted, by any one of them")
	drop.Errors = []int{http.StatusMethodNotAllowed}
	rest.Register(s.router, drop, func(ctx context.Context, in *busQueueID) (*struct{}, error) {
		_, err := s.auditBusQueue(ctx, in.Queue, "delete", func(queries *db.Queries, queue wire.BusQueue) error {
			dropped, err := queries.DropAbandonedBusQueues(ctx, queue.Subscriber)
			if err == nil && dropped == 0 {
				return rest.Errorf(http.StatusMethodNotAllowed, "the queue has an owner; remove the subscription, or delete the subscriber with purge=true")
			}
			return err
		})
		return nil, err
	})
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

func (s *server) auditBusQueue(ctx context.Context, id int32, action string, act func(*db.Queries, wire.BusQueue) error) (queue wire.BusQueue, err error) {
	err = db.InTransaction(ctx, s.pool, func(queries *db.Queries) error {
		rows, err := queries.GetBusQueue(ctx, id)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return rest.Errorf(http.StatusNotFound, "the bus has no queue %d", id)
		}
		queue = showBusQueue(rows[0])
		if err := act(queries, queue); err != nil {
			return err
		}
		return catalog.Audit(ctx, queries, auth.CallerOf(ctx).Name, action, "bus/queues/"+strconv.Itoa(int(id)), queue)
	})
	return queue, err
}
