package routes

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db/ask"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// An API node runs this many tries at once, and leaves some to other namespaces than a busy one.
const maxTries, maxTriesOfNamespace = 24, 8

// trier is the route of try and peek.
type trier struct {
	*server
	mu sync.Mutex
	// running has the namespace of each try in progress.
	running []string
}

func (s *server) routeTry() {
	request := s.router.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[wire.TryRequest](), true, "")
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscribersPath + "/try", ID: "trySubscriber", Tag: "Subscribers", Slow: true,
		MaxBody: wire.MaxTryBytes, Takes: rest.JSON(request),
		Errors:  []int{http.StatusNotFound, http.StatusConflict, http.StatusTooManyRequests, http.StatusBadGateway},
		Summary: "Show what a subscriber would make of samples, or of its broker's messages",
	}, (&trier{server: s}).try)
}

func (s *trier) try(ctx context.Context, in *struct{ RawBody []byte }) (*rest.Body[wire.Trial], error) {
	leave, err := s.enter(auth.NamespaceOf(ctx))
	if err != nil {
		return nil, err
	}
	defer leave()
	request, question, err := parseTry(in.RawBody)
	if err != nil {
		return nil, err
	}
	trial := wire.Trial{Results: []wire.TryResult{}}
	use := spec.Use{Peek: request.Peek != nil, Send: request.Send}
	if question.Draft, trial.Problems, err = s.catalog.Draft(ctx, request.Subscriber, use, request.Partial); err != nil {
		return nil, err
	}
	worker, err := s.chooseWorker(ctx, question.Draft, request.Partial, &trial)
	if err == nil {
		err = s.audit(ctx, question)
	}
	if err == nil {
		err = s.collect(ctx, worker, question, &trial)
	}
	return &rest.Body[wire.Trial]{Body: trial}, err
}

func (s *trier) enter(namespace string) (leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := 0
	for _, other := range s.running {
		if other == namespace {
			own++
		}
	}
	if own >= maxTriesOfNamespace || len(s.running) >= maxTries {
		return nil, rest.Errorf(http.StatusTooManyRequests, "too many tries and peeks are running at once; try again in a moment")
	}
	s.running = append(s.running, namespace)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(s.running, namespace)
		s.running = slices.Delete(s.running, i, i+1)
	}, nil
}

// chooseWorker leaves the handler out of a partial try if no worker has what that needs.
func (s *trier) chooseWorker(ctx context.Context, draft *spec.Draft, partial bool, trial *wire.Trial) (ask.Worker, error) {
	needs := slices.Concat(draft.Needs, draft.HandlerNeeds)
	config := draft.Config
	if draft.Send {
		config = draft.Unmasked
	}
	worker, err := s.catalog.WorkerToAsk(ctx, needs, config, draft.Send)
	if !errors.Is(err, ask.ErrNoWorker) {
		return worker, err
	}
	if _, err := s.asker.Able(ctx, nil); errors.Is(err, ask.ErrNoWorker) {
		return worker, rest.Errorf(http.StatusServiceUnavailable, "a try runs on a worker, and no active worker of this release is running")
	}
	lack, err := s.describeLack(ctx, needs)
	if err != nil {
		return worker, err
	}
	if !partial || draft.Send || len(draft.HandlerNeeds) == 0 {
		return worker, rest.Errorf(http.StatusServiceUnavailable, "a try runs on a worker, and %s", lack)
	}
	trial.Problems = append(trial.Problems, setting.Problem{Path: "config.handler", Cause: lack})
	draft.Omitted, draft.HandlerNeeds = append(slices.Clip(draft.Omitted), spec.PartHandler), nil
	return s.chooseWorker(ctx, draft, false, trial)
}

func (s *trier) audit(ctx context.Context, q wire.TryQuestion) error {
	if !q.Draft.Peek && !q.Draft.Send {
		return nil
	}
	return s.catalog.AuditTry(ctx, actor(ctx), q)
}

func (s *trier) collect(ctx context.Context, worker ask.Worker, question wire.TryQuestion, trial *wire.Trial) error {
	for answer, err := range wire.Try.Ask(ctx, s.asker, []ask.Worker{worker}, question) {
		switch progress := answer.Value; {
		case errors.Is(err, ask.ErrBusy):
			return rest.Errorf(http.StatusTooManyRequests, "%s", err)
		case errors.Is(err, ask.ErrTooLarge):
			return rest.Errorf(http.StatusRequestEntityTooLarge, "the try: %s", err)
		case err != nil && answer.Worker.ID != 0:
			return rest.Errorf(http.StatusBadGateway, "on %s: %s", worker.Name, err)
		case err != nil:
			return err
		case progress.Failure != nil:
			progress.Failure.Title = http.StatusText(progress.Failure.Status)
			return progress.Failure
		case progress.Peek != nil:
			trial.Peek = progress.Peek
		}
		trial.Results = append(trial.Results, answer.Value.Results...)
	}
	return nil
}
