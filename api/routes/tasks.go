package routes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

// taskTimeout leaves a worker time to give up on a broker that does not answer.
const taskTimeout = 20 * time.Second

// cleanupTimeout bounds the removal of a task whose request has ended.
const cleanupTimeout = 3 * time.Second

func (s *server) routeTasks() {
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscribersPath + "/validate", ID: "validateSubscriber", Tag: "Subscribers", Role: auth.Viewer, Slow: true,
		Errors: []int{http.StatusGatewayTimeout}, Takes: one(subscriberSchema),
		Summary: "Check a subscriber, and store nothing",
	}, s.validate)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscriberPath + "/skip", ID: "skip", Tag: "Subscribers", Slow: true,
		Errors:  []int{http.StatusConflict, http.StatusGatewayTimeout},
		Summary: "Make a blocking message a dead letter",
	}, s.skip)
}

func (s *server) validate(ctx context.Context, in *struct {
	Connect bool `query:"connect" doc:"Also have a worker connect to the broker, find the starting position, and check the database of an sql or table handler. That needs ADMIN."`
	RawBody []byte
},
) (*rest.Body[wire.Validation], error) {
	if err := s.router.Require(ctx, auth.Admin); err != nil && in.Connect {
		return nil, err
	}
	validated, err := s.catalog.Validate(ctx, in.RawBody)
	if err == nil {
		validated.Document, err = rest.DetailFor(ctx).Subscriber(validated.Document)
	}
	if err != nil {
		return nil, err
	}
	validation := wire.Validation{Valid: true, Subscriber: validated.Document, Warnings: validated.Warnings}
	if in.Connect {
		result, err := s.probe(ctx, validated.Probe)
		if err != nil {
			return nil, err
		}
		validation.Valid, validation.Connection = result.Error == "", new(wire.Connection(result))
	}
	return &rest.Body[wire.Validation]{Body: validation}, nil
}

func (s *server) probe(ctx context.Context, probe db.CreateTaskParams) (db.TaskResult, error) {
	if able, err := s.queries.AnyWorkerCanRun(ctx, probe.Needs); err != nil {
		return db.TaskResult{}, err
	} else if !able {
		lack, err := s.describeLack(ctx, probe.Needs)
		return db.TaskResult{Error: lack}, err
	}
	task, err := s.queries.CreateTask(ctx, probe)
	if err != nil {
		return db.TaskResult{}, err
	}
	return s.awaitTask(ctx, task)
}

// describeLack names the needs that no worker meets, or else all, since no one worker meets them together.
func (s *server) describeLack(ctx context.Context, needs []string) (string, error) {
	workers, err := s.queries.ListWorkersWithLoad(ctx)
	unmet := slices.Clone(needs)
	for _, worker := range workers {
		unmet = slices.DeleteFunc(unmet, func(need string) bool { return !worker.Draining && slices.Contains(worker.Abilities, need) })
	}
	if len(unmet) == 0 || len(unmet) == len(needs) {
		return "no active worker has all of " + strings.Join(needs, ", "), err
	}
	return "no active worker has " + strings.Join(unmet, ", "), err
}

func (s *server) skip(ctx context.Context, in *struct {
	SubscriberID
	Body wire.SkipRequest
},
) (*struct{}, error) {
	if err := s.requireKnown(ctx, in.ID); err != nil {
		return nil, err
	}
	if parked, err := s.skipIfParked(ctx, in.ID, in.Body.ID); parked {
		return nil, err
	}
	task, err := s.catalog.Skip(ctx, actor(ctx), in.ID, in.Body.ID)
	if err != nil {
		return nil, err
	}
	result, err := s.awaitTask(ctx, task)
	if err == nil && result.Error != "" {
		err = rest.Errorf(http.StatusConflict, "the message was not skipped: %s", result.Error)
	}
	return nil, err
}

// awaitTask returns a worker's answer, and leaves no row behind.
func (s *server) awaitTask(ctx context.Context, task int64) (result db.TaskResult, err error) {
	var stored json.RawMessage
	done, err := s.poll(ctx, taskTimeout, func() (bool, error) {
		var err error
		if stored, err = s.queries.CollectTaskResult(ctx, task); errors.Is(err, pgx.ErrNoRows) {
			return false, nil
		}
		return err == nil, err
	})
	if done {
		if err := json.Unmarshal(stored, &result); err != nil {
			return result, fmt.Errorf("reading the result of task %d: %w", task, err)
		}
		return result, nil
	}
	if err == nil {
		err = rest.Errorf(http.StatusGatewayTimeout, "no worker answered in time")
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return result, errors.Join(err, s.queries.AbandonTask(cleanup, task))
}

// poll reports whether a condition came true within the limit. Each pause is an
// eighth of the time waited so far, so a quick change is seen quickly and a slow
// one costs few queries.
func (s *server) poll(ctx context.Context, limit time.Duration, condition func() (bool, error)) (bool, error) {
	if deadline, bounded := ctx.Deadline(); bounded {
		// The rest is for the queries that follow.
		limit = min(limit, time.Until(deadline)*3/4)
	}
	for began := time.Now(); ; {
		if met, err := condition(); met || err != nil {
			return met, err
		}
		waited := time.Since(began)
		if waited >= limit {
			return false, nil
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-s.closing:
			return false, nil
		case <-time.After(min(max(waited/8, 3*time.Millisecond), 250*time.Millisecond, limit-waited)):
		}
	}
}
