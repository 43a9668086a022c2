package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"subfleet/api/wire"

	"golang.org/x/sync/errgroup"
)

type subscriberArguments struct {
	Subscribers []string `arg:"" name:"subscriber" help:"The subscribers' ids."`
}

// atOnce is how many subscribers a command waits for together.
const atOnce = 16

// change calls each subscriber, also after one was refused, and shows their states.
func change[Body any](ctx context.Context, s *Session, ids []string, verb string, body Body) error {
	answers, failures := make([]json.RawMessage, len(ids)), make([]error, len(ids))
	var requests errgroup.Group
	requests.SetLimit(atOnce)
	for i, id := range ids {
		requests.Go(func() error {
			answers[i], failures[i] = changeOne(ctx, s, id, verb, body)
			return nil
		})
	}
	_ = requests.Wait()
	answers = slices.DeleteFunc(answers, func(answer json.RawMessage) bool { return answer == nil })
	failure := errors.Join(failures...)
	if len(answers) == 0 {
		return failure
	}
	list, err := json.Marshal(answers)
	return errors.Join(failure, err, show(s, list, subscriberTable))
}

// changeOne gives an answer together with an error for a subscriber that failed.
func changeOne[Body any](ctx context.Context, s *Session, id, verb string, body Body) (json.RawMessage, error) {
	method := http.MethodPost
	if verb == "scale" {
		method = http.MethodPut
	}
	answer, err := sendJSON(ctx, s, newRequest(method, []string{subscribers, id, verb}), body)
	if err != nil {
		return nil, err
	}
	changed, err := decode[subscriber](answer)
	if err != nil {
		return nil, err
	}
	if verb != "stop" && changed.State.Phase == "failed" {
		err = failf(exitFailed, "subscriber %q failed: %s", id, changed.State.Reason)
	}
	return answer, err
}

type startCommand struct{ subscriberArguments }

func (c *startCommand) Run(ctx context.Context, s *Session) error {
	return change(ctx, s, c.Subscribers, "start", struct{}{})
}

type stopCommand struct {
	subscriberArguments
	AfterBatch bool `xor:"mode" help:"First finish every message already received."`
	Durable    bool `xor:"mode" env:"-" help:"Also remove the position at the broker."`
}

func (c *stopCommand) Run(ctx context.Context, s *Session) error {
	return change(ctx, s, c.Subscribers, "stop", wire.StopRequest{CloseAfterBatch: c.AfterBatch, CloseDurable: c.Durable})
}

type setFlag struct {
	Set string `placeholder:"NAME" help:"Only this set's subscribers."`
}

// previewFlags are those of a command that can first say what it would do.
type previewFlags struct {
	DryRun bool `env:"-" help:"Only say what it would do, and print the plan for that."`
	planFlag
}

func (p previewFlags) add(r request) request { return p.tie(r).withFlag("dryRun", p.DryRun) }

func plannedTable(t *table, report wire.Report) {
	reportTable(t, report)
	t.field("Plan", report.Plan)
}

type pauseCommand struct {
	setFlag
	previewFlags
}

func (c *pauseCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, c.add(post("pause").with("set", c.Set)), plannedTable)
}

type resumeCommand struct {
	setFlag
	previewFlags
	waitFlags
}

func (c *resumeCommand) Run(ctx context.Context, s *Session) error {
	r := c.add(post("resume").with("set", c.Set))
	if c.DryRun {
		return sendAndShow(ctx, s, r, plannedTable)
	}
	return c.sendAndAwait(ctx, s, r)
}

type seekCommand struct {
	subscriberArgument
	Position string `arg:"" help:"earliest, latest, a time such as 2026-01-31T08:00:00Z, or a position in the broker's own form."`
}

func (c *seekCommand) Run(ctx context.Context, s *Session) error {
	return change(ctx, s, []string{c.Subscriber}, "seek", wire.SeekRequest{Position: c.Position})
}

type scaleCommand struct {
	subscriberArgument
	Replicas int `arg:"" help:"How many to run. With maxReplicas, also the fewest that the fleet leaves."`
}

func (c *scaleCommand) Run(ctx context.Context, s *Session) error {
	return change(ctx, s, []string{c.Subscriber}, "scale", wire.ScaleRequest{Replicas: c.Replicas})
}

type skipCommand struct {
	subscriberArgument
	Message string `arg:"" help:"The message's id, as describe shows it."`
}

func (c *skipCommand) Run(ctx context.Context, s *Session) error {
	if _, err := sendJSON(ctx, s, post(subscribers, c.Subscriber, "skip"), wire.SkipRequest{ID: c.Message}); err != nil {
		return err
	}
	s.notef("Skipped message %s; it becomes a dead letter.", c.Message)
	return nil
}

type deleteCommand struct {
	What  []string `arg:"" help:"subscribers (the default), configurations or namespaces; then their ids."`
	Purge bool     `env:"-" help:"Also delete a subscriber's dead letters, history and position at the broker, even if it was deleted before."`
	previewFlags
}

func (c *deleteCommand) Run(ctx context.Context, s *Session) error {
	kind, ids := splitKind(c.What)
	if len(ids) == 0 || kind == workers {
		return failf(exitInvalid, "delete takes subscribers, configurations or namespaces, and their ids")
	}
	if (c.DryRun || c.Plan != nil) && (kind != subscribers || len(ids) > 1) {
		return failf(exitInvalid, "--dry-run and --plan are for one subscriber")
	}
	deletion := func(id string) request { return c.add(remove(kind, id).withFlag("purge", c.Purge)) }
	if c.DryRun {
		return sendAndShow(ctx, s, deletion(ids[0]), deleteTable)
	}
	var failures []error
	for _, id := range ids {
		_, err := s.send(ctx, deletion(id))
		if failures = append(failures, err); err == nil {
			s.notef("Deleted %s %s.", strings.TrimSuffix(kind, "s"), id)
		}
	}
	return errors.Join(failures...)
}

func deleteTable(t *table, preview wire.DeletePreview) {
	t.field("Dead letters discarded", number(preview.DeadLetters))
	t.field("Parked messages discarded", number(preview.Parked))
	t.field("Bus messages discarded", number(preview.Queued))
	t.field("Plan", preview.Plan)
}
