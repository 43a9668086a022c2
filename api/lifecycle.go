package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
)

// settleTimeout leaves half a second of the ten that a start or stop may take.
const settleTimeout = 9500 * time.Millisecond

// StopRequest is AMBSS's parameters of a stop.
type StopRequest struct {
	CloseAfterBatch bool `json:"closeAfterBatch,omitempty" doc:"First finish every message already received."`
	CloseDurable    bool `json:"closeDurable,omitempty" doc:"Also remove the position at the broker."`
}

// SeekRequest says where a subscriber goes on.
type SeekRequest struct {
	Position string `json:"position" minLength:"1" doc:"earliest, latest, an RFC 3339 time, or a position in the broker's own form."`
}

func (n *Node) routeLifecycle() {
	const tag = "Subscribers"
	wrongState := []int{http.StatusMethodNotAllowed}
	rest.Register(n.router, rest.Operation{
		Route: "POST " + subscriberPath + "/start", ID: "startSubscriber", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Start a subscriber, and wait up to 10 s for it to subscribe",
	}, n.start)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscriberPath + "/start", ID: "startSubscriberByGet", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Start a subscriber, in AMBSS's spelling",
	}, n.start)
	rest.Register(n.router, rest.Operation{
		Route: "POST " + subscriberPath + "/stop", ID: "stopSubscriber", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Stop a subscriber, and wait up to 10 s for its last call to end",
	}, n.stop)
	rest.Register(n.router, rest.Operation{
		Route: "POST " + subscriberPath + "/seek", ID: "seekSubscriber", Tag: tag,
		Returns: one(subscriberReadSchema),
		Summary: "Move a subscriber to a position: now if it is started, and otherwise at its next start",
	}, n.seek)
}

func (n *Node) start(ctx context.Context, in *SubscriberID) (*oneDocument, error) {
	return n.changeAndSettle(ctx, in.ID, func() error { return n.catalog.Start(ctx, actor(ctx), in.ID) })
}

func (n *Node) stop(ctx context.Context, in *struct {
	SubscriberID
	Body *StopRequest
},
) (*oneDocument, error) {
	options := catalog.StopOptions(*cmp.Or(in.Body, &StopRequest{}))
	return n.changeAndSettle(ctx, in.ID, func() error { return n.catalog.Stop(ctx, actor(ctx), in.ID, options) })
}

func (n *Node) seek(ctx context.Context, in *struct {
	SubscriberID
	Body SeekRequest
},
) (*oneDocument, error) {
	return n.changeAndSettle(ctx, in.ID, func() error { return n.catalog.Seek(ctx, actor(ctx), in.ID, in.Body.Position) })
}

// changeAndSettle answers with the subscriber once no worker is about to change
// its phase, or as it is when the time is up.
func (n *Node) changeAndSettle(ctx context.Context, id string, change func() error) (*oneDocument, error) {
	deadline := time.Now().Add(settleTimeout)
	if err := change(); err != nil {
		return nil, err
	}
	if _, err := n.poll(ctx, time.Until(deadline), func() (bool, error) {
		settling, err := n.queries.SubscriberIsSettling(ctx, id)
		return !settling && err == nil, err
	}); err != nil {
		return nil, err
	}
	return n.findSubscriber(ctx, id, catalog.Deduced)
}
