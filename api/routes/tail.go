package routes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/message/expression"
)

const (
	// tailCheckInterval is how often a tail checks its token and looks for replicas that have moved.
	tailCheckInterval = time.Second
	tailCheckTimeout  = 10 * time.Second
	// tailHeartbeat keeps a proxy from closing a quiet tail, and finds a reader that has gone silently.
	tailHeartbeat = 15 * time.Second
)

type tailRequest struct {
	SubscriberID
	Filter   string   `query:"filter" doc:"Only messages for which this expression is true. It has the variables of delivery.filter."`
	Outcomes []string `query:"outcome" enum:"delivered,filtered,failed,parked,deadLetter" doc:"Only these outcomes, separated by commas."`
	Limit    int64    `query:"limit" minimum:"0" doc:"End after this many messages."`
	Duration string   `query:"duration" doc:"End after this long. Left out, it lasts until its reader goes or its token expires."`
}

func (s *server) routeTail() {
	schemas := s.router.OpenAPI().Components.Schemas
	line := &huma.Schema{Description: "One line. Its type is message, status or end; an end has the fields of a status.", AnyOf: []*huma.Schema{
		huma.SchemaFromType(schemas, reflect.TypeFor[wire.TailMessage]()), huma.SchemaFromType(schemas, reflect.TypeFor[wire.TailStatus]()),
	}}
	for _, kind := range line.AnyOf {
		kind.Properties["type"] = &huma.Schema{Type: huma.TypeString, Enum: []any{wire.LineMessage, wire.LineStatus, wire.LineEnd}}
	}
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/tail", ID: "tail", Tag: "Looking at messages",
		Returns: map[string]*huma.MediaType{rest.LinesType: {Schema: line}},
		Summary: "Follow a sample of live messages with their outcomes, as JSON lines",
	}, s.tail)
}

func (s *server) tail(ctx context.Context, in *tailRequest) (*huma.StreamResponse, error) {
	var timeUp <-chan time.Time
	if in.Duration != "" {
		duration, err := time.ParseDuration(in.Duration)
		if err != nil || duration <= 0 {
			return nil, rest.Errorf(http.StatusBadRequest, "query.duration: is not a duration such as 30s")
		}
		timeUp = time.After(duration)
	}
	if in.Filter != "" {
		if _, err := expression.Compile(in.Filter, expression.Bool); err != nil {
			return nil, rest.Errorf(http.StatusBadRequest, "query.filter: %s", err)
		}
	}
	if _, err := s.queries.GetSubscriberAsRun(ctx, in.ID); errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchSubscriber(in.ID)
	} else if err != nil {
		return nil, err
	}
	if err := s.catalog.AuditReading(ctx, actor(ctx), "tail", in.ID, catalog.Reading{}); err != nil {
		return nil, err
	}
	question := wire.TailQuestion{
		Subscriber: in.ID, Filter: in.Filter, Outcomes: rest.Convert(in.Outcomes, func(name string) wire.Outcome { return wire.Outcome(name) }),
	}
	return rest.Stream(func(ctx context.Context, lines rest.Lines[wire.TailLine]) {
		ctx, cancel := context.WithCancel(ctx)
		t := &tail{server: s, lines: lines, limit: in.Limit, workers: newTailedWorkers(s.asker, question)}
		defer t.workers.asking.Wait()
		defer cancel()
		t.run(ctx, timeUp)
	}), nil
}

// tail writes what a subscriber's workers send to one reader.
type tail struct {
	*server
	lines   rest.Lines[wire.TailLine]
	limit   int64
	workers *tailedWorkers

	shown int64
	// note says what the last check found amiss.
	note string
	// told is the last status that was written, at toldAt.
	told   wire.TailStatus
	toldAt time.Time
}

// tailEnd is why a tail ends. Its zero value means that it goes on.
type tailEnd struct{ reason, note string }

func (t *tail) run(ctx context.Context, timeUp <-chan time.Time) {
	checks := time.NewTicker(tailCheckInterval)
	defer checks.Stop()
	end := t.check(ctx)
	t.told, t.toldAt = wire.TailStatus{Note: t.note}, time.Now()
	if t.lines.Write(wire.TailLine{Type: wire.LineStatus, TailStatus: &t.told}) != nil {
		return
	}
	for t.write(end) {
		select {
		case <-ctx.Done():
			return
		case <-t.closing:
			end = tailEnd{wire.EndUnavailable, "the API node is shutting down"}
		case <-timeUp:
			end = tailEnd{wire.EndDuration, "its time is up"}
		case <-checks.C:
			end = t.check(ctx)
		case <-t.workers.news:
		}
	}
}

// check makes sure that the reader may go on, and asks the workers that have come to run the subscriber.
func (t *tail) check(tailing context.Context) tailEnd {
	ctx, cancel := context.WithTimeout(tailing, tailCheckTimeout)
	defer cancel()
	if refusal := t.router.Reauthorize(ctx, auth.Admin); refusal != nil && refusal.Status >= http.StatusInternalServerError {
		return tailEnd{wire.EndUnavailable, refusal.Message}
	} else if refusal != nil {
		return tailEnd{wire.EndUnauthorized, refusal.Message}
	}
	subscriber := t.workers.question.Subscriber
	target, err := t.queries.GetSubscriberAsRun(ctx, subscriber)
	if errors.Is(err, pgx.ErrNoRows) {
		return tailEnd{wire.EndDeleted, "the subscriber was deleted"}
	}
	running, listErr := t.asker.Running(ctx, subscriber)
	switch {
	case err != nil || listErr != nil:
		return tailEnd{wire.EndUnavailable, "PostgreSQL is not available"}
	case target.OnOldWorker:
		t.note = oldWorkerNote
	case len(running) > 0:
		t.note = ""
	case target.Started:
		t.note = "no worker runs the subscriber now"
	default:
		t.note = "the subscriber is stopped"
	}
	t.workers.follow(tailing, running)
	return tailEnd{}
}

// write sends what is new, and reports whether the tail goes on.
func (t *tail) write(end tailEnd) bool {
	messages, status := t.workers.take()
	fitting := int64(len(messages))
	if end.reason == wire.EndUnauthorized {
		fitting = 0
	} else if t.limit > 0 && t.shown+fitting >= t.limit {
		fitting, end = t.limit-t.shown, tailEnd{wire.EndLimit, "it has shown as many messages as were asked for"}
	}
	t.shown += fitting
	status.Shown, status.Note, status.LeftOut = t.shown, cmp.Or(status.Note, t.note), status.LeftOut+int64(len(messages))-fitting

	var lines []wire.TailLine
	for i := range fitting {
		lines = append(lines, wire.TailLine{Type: wire.LineMessage, TailMessage: &messages[i]})
	}
	switch quiet := time.Since(t.toldAt); {
	case end.reason != "":
		status.Reason, status.Note = end.reason, end.note
		lines = append(lines, wire.TailLine{Type: wire.LineEnd, TailStatus: &status})
	case status.Watching != t.told.Watching, status != t.told && quiet >= tailCheckInterval, quiet >= tailHeartbeat:
		lines = append(lines, wire.TailLine{Type: wire.LineStatus, TailStatus: &status})
		t.told, t.toldAt = status, time.Now()
	}
	return (len(lines) == 0 || t.lines.Write(lines...) == nil) && end.reason == ""
}
