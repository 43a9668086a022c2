package busapi

import (
	"context"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const queuesPath = busPath + "/queues"

type queueID struct {
	Queue int32 `path:"queue" doc:"The queue's id."`
}

func (s *server) routeQueues() {
	rest.Register(s.router, forViewers(operation("GET "+queuesPath, "listBusQueues", "List the queues, with their depths")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.BusQueue], error) {
			queues, err := s.catalog.BusQueues(ctx)
			return &rest.Body[[]wire.BusQueue]{Body: queues}, err
		})
	purge := operation("DELETE "+queuesPath+"/{queue}/messages", "purgeBusQueue", "Discard what waits in a queue")
	purge.Slow = true
	rest.Register(s.router, purge, func(ctx context.Context, in *queueID) (*rest.Body[wire.BusPurge], error) {
		removed, err := s.catalog.PurgeBusQueue(ctx, auth.CallerOf(ctx).Name, in.Queue)
		return &rest.Body[wire.BusPurge]{Body: wire.BusPurge{Removed: removed}}, err
	})
	drop := operation("DELETE "+queuesPath+"/{queue}", "deleteBusQueue", "Remove the queues of a subscriber that was deleted, by any one of them")
	drop.Errors = []int{http.StatusMethodNotAllowed}
	rest.Register(s.router, drop, func(ctx context.Context, in *queueID) (*struct{}, error) {
		return nil, s.catalog.DeleteBusQueues(ctx, auth.CallerOf(ctx).Name, in.Queue)
	})
}
