package api

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"subfleet/api/rest"
	"subfleet/db"
)

// BusQueue is what waits for one client or subscriber on one topic.
type BusQueue struct {
	ID          int32      `json:"id"`
	Topic       string     `json:"topic"`
	Client      string     `json:"client,omitempty"`
	Subscriber  string     `json:"subscriber,omitempty"`
	Status      string     `json:"status" enum:"live,expired,suspended,abandoned"`
	Depth       int64      `json:"depth" doc:"Copies that wait or are being delivered."`
	MaxMessages int64      `json:"maxMessages"`
	ExpiresAt   *time.Time `json:"expiresAt,omitempty"`
	Callback    string     `json:"callback,omitempty"`
}

// BusPurge is the outcome of emptying a queue.
type BusPurge struct {
	Removed int64 `json:"removed"`
}

type busQueueID struct {
	Queue int32 `path:"queue" doc:"The queue's id."`
}

func (n *Node) routeBusQueues() {
	const path = busPath + "/queues"
	rest.Register(n.router, forUsers(busOperation("GET "+path, "listBusQueues", "List the queues, with their depths")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]BusQueue], error) {
			rows, err := n.queries.ListBusQueues(ctx)
			return &rest.Body[[]BusQueue]{Body: convert(rows, showBusQueue)}, err
		})
	purge := busOperation("DELETE "+path+"/{queue}/messages", "purgeBusQueue", "Discard what waits in a queue")
	purge.Slow = true
	rest.Register(n.router, purge, func(ctx context.Context, in *busQueueID) (*rest.Body[BusPurge], error) {
		queue, err := n.auditBusQueue(ctx, in.Queue, "purge", func(*db.Queries, BusQueue) error { return nil })
		if err != nil {
			return nil, err
		}
		removed, err := n.bus.gate.Queues.Purge(ctx, queue.ID, queue.Depth)
		return &rest.Body[BusPurge]{Body: BusPurge{removed}}, err
	})
	drop := busOperation("DELETE "+path+"/{queue}", "deleteBusQueue", "Remove the queues of a subscriber that was deleted, by any one of them")
	drop.Errors = []int{http.StatusMethodNotAllowed}
	rest.Register(n.router, drop, func(ctx context.Context, in *busQueueID) (*struct{}, error) {
		_, err := n.auditBusQueue(ctx, in.Queue, "delete", func(queries *db.Queries, queue BusQueue) error {
			dropped, err := queries.DropAbandonedBusQueues(ctx, queue.Subscriber)
			if err == nil && dropped == 0 {
				return rest.Errorf(http.StatusMethodNotAllowed, "the queue has an owner; remove the subscription, or delete the subscriber with purge=true")
			}
			return err
		})
		return nil, err
	})
}

func showBusQueue(row db.BusSubscription) BusQueue {
	queue := BusQueue{
		ID: row.ID, Topic: row.Topic, Status: row.Status, Depth: row.Depth, MaxMessages: row.MaxMessages, ExpiresAt: row.ExpiresAt, Callback: row.Callback,
	}
	if row.ClientID != nil {
		queue.Client = *row.ClientID
	} else {
		queue.Subscriber = *row.SubscriberID
	}
	return queue
}

func (n *Node) auditBusQueue(ctx context.Context, id int32, action string, act func(*db.Queries, BusQueue) error) (queue BusQueue, err error) {
	err = db.InTransaction(ctx, n.options.Pool, func(queries *db.Queries) error {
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
		return audit(ctx, queries, action, "bus/queues/"+strconv.Itoa(int(id)), queue)
	})
	return queue, err
}
