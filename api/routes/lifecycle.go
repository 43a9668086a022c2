package routes

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

// settleTimeout leaves half a second of the ten that a start or stop may take.
const settleTimeout = 9500 * time.Millisecond

func (s *server) routeLifecycle() {
	const tag = "Subscribers"
	wrongState := []int{http.StatusMethodNotAllowed}
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscriberPath + "/start", ID: "startSubscriber", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Start a subscriber, and wait up to 10 s for it to subscribe",
	}, s.start)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/start", ID: "startSubscriberByGet", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Start a subscriber, in AMBSS's spelling",
	}, s.start)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscriberPath + "/stop", ID: "stopSubscriber", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema), Errors: wrongState,
		Summary: "Stop a subscriber, and wait up to 10 s for its last call to end",
	}, s.stop)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscriberPath + "/seek", ID: "seekSubscriber", Tag: tag,
		Returns: one(subscriberReadSchema),
		Summary: "Move a subscriber to a position: now if it is started, and otherwise at its next start",
	}, s.seek)
	rest.Register(s.router, rest.Operation{
		Route: "PUT " + subscriberPath + "/scale", ID: "scaleSubscriber", Tag: tag,
		Returns: one(subscriberReadSchema), Errors: []int{http.StatusMethodNotAllowed, http.StatusConflict},
		Summary: "Set the number of replicas without restarting those that stay, and wait up to 10 s for the others",
	}, s.scale)
	ofSets := []int{http.StatusNotFound, http.StatusPreconditionFailed}
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/pause", ID: "pause", Tag: tag, Role: auth.User, Slow: true, Errors: ofSets,
		Summary: "Stop every started subscriber, until a resume",
	}, changeEach(s.catalog.Pause))
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/resume", ID: "resume", Tag: tag, Role: auth.User, Slow: true, Errors: ofSets,
		Summary: "Start the subscribers that a pause stopped",
	}, changeEach(s.catalog.Resume))
}

type setRequest struct {
	Preview
	Set string `query:"set" doc:"Only this set's subscribers."`
}

type setChange func(ctx context.Context, actor, set string, consent catalog.Consent) (wire.Report, error)

func changeEach(change setChange) func(context.Context, *setRequest) (*rest.Body[wire.Report], error) {
	return func(ctx context.Context, in *setRequest) (*rest.Body[wire.Report], error) {
		report, err := change(ctx, actor(ctx), in.Set, catalog.Consent(in.Preview))
		return &rest.Body[wire.Report]{Body: report}, err
	}
}

func (s *server) start(ctx context.Context, in *SubscriberID) (*oneDocument, error) {
	return s.changeAndSettle(ctx, in.ID, func() error { return s.catalog.Start(ctx, actor(ctx), in.ID) })
}

func (s *server) stop(ctx context.Context, in *struct {
	SubscriberID
	Body *wire.StopRequest
},
) (*oneDocument, error) {
	options := catalog.StopOptions(*cmp.Or(in.Body, &wire.StopRequest{}))
	return s.changeAndSettle(ctx, in.ID, func() error { return s.catalog.Stop(ctx, actor(ctx), in.ID, options) })
}

func (s *server) seek(ctx context.Context, in *struct {
	SubscriberID
	Body wire.SeekRequest
},
) (*oneDocument, error) {
	return s.changeAndSettle(ctx, in.ID, func() error { return s.catalog.Seek(ctx, actor(ctx), in.ID, in.Body.Position) })
}

func (s *server) scale(ctx context.Context, in *struct {
	SubscriberID
	Body wire.ScaleRequest
},
) (*oneDocument, error) {
	return s.changeAndSettle(ctx, in.ID, func() error { return s.catalog.Scale(ctx, actor(ctx), in.ID, in.Body.Replicas) })
}

// changeAndSettle answers with the subscriber once no worker is about to change
// its phase, or as it is when the time is up.
func (s *server) changeAndSettle(ctx context.Context, id string, change func() error) (*oneDocument, error) {
	deadline := time.Now().Add(settleTimeout)
	if err := change(); err != nil {
		return nil, err
	}
	if _, err := s.poll(ctx, time.Until(deadline), func() (bool, error) {
		settling, err := s.queries.SubscriberIsSettling(ctx, id)
		return !settling && err == nil, err
	}); err != nil {
		return nil, err
	}
	return s.findSubscriber(ctx, id, catalog.Deduced)
}
