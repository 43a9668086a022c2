package busapi

import (
	"context"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const queuesPath = busPath + "/queues"

// QueueID is the queue in a path.
type QueueID struct {
	Queue int32 `path:"queue" doc:"The queue's id."`
}

// DiscardLimit ties the deletion of queues to the number of messages that the caller saw in them.
type DiscardLimit struct {
	Most int64 `query:"most" minimum:"-1" default:"-1" doc:"Change nothing if more messages than this wait in the queues that would go. -1 sets no limit."`
}

func (s *server) routeQueues() {
	rest.Register(s.router, forViewers(operation("GET "+queuesPath, "listBusQueues", "List the queues, with their depths")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.BusQueue], error) {
			queues, err := s.catalog.BusQueues(ctx)
			return &rest.Body[[]wire.BusQueue]{Body: queues}, err
		})
	purge := operation("DELETE "+queuesPath+"/{queue}/messages", "purgeBusQueue", "Discard what waits in a queue")
	purge.Slow = true
	rest.Register(s.router, purge, func(ctx context.Context, in *struct {
		QueueID
		Most int64 `query:"most" minimum:"1" doc:"Discard at most this many, from the head of the queue."`
	},
	) (*rest.Body[wire.BusPurge], error) {
		removed, err := s.catalog.PurgeBusQueue(ctx, auth.CallerOf(ctx).Name, in.Queue, in.Most)
		return &rest.Body[wire.BusPurge]{Body: wire.BusPurge{Removed: removed}}, err
	})
	drop := operation("DELETE "+queuesPath+"/{queue}", "deleteBusQueue", "Remove the queues of a subscriber that was deleted, by any one of them")
	drop.Errors = []int{http.StatusMethodNotAllowed, http.StatusPreconditionFailed}
	rest.Register(s.router, drop, func(ctx context.Context, in *struct {
		QueueID
		DiscardLimit
	},
	) (*struct{}, error) {
		return nil, s.catalog.DeleteBusQueues(ctx, auth.CallerOf(ctx).Name, in.Queue, in.Most)
	})
}
