package cli

import (
	"context"
	"slices"

	"subfleet/api/wire"
)

type parkedCommand struct {
	List  listParkedCommand  `cmd:"" default:"withargs" help:"List parked messages, oldest first. This is the default."`
	Show  showParkedCommand  `cmd:"" help:"Show one parked message, with its last attempts."`
	Retry retryParkedCommand `cmd:"" help:"Try parked messages now: all, or those selected."`
	Skip  skipParkedCommand  `cmd:"" help:"Make dead letters of parked messages."`
}

type listParkedCommand struct {
	subscriberArgument
	Key      condition `env:"-" placeholder:"TEXT" help:"Only messages with this ordering key."`
	Blocking bool      `env:"-" help:"Only messages that hold their key."`
	Limit    int       `default:"50" help:"The most messages to list; 0 lists all."`
}

func (c *listParkedCommand) Run(ctx context.Context, s *Session) error {
	answer, err := s.sendPaged(ctx, get(subscribers, c.Subscriber, "parked").with("key", string(c.Key)).withFlag("blocking", c.Blocking), c.Limit)
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, messages []wire.ParkedMessage) {
		t.row("ID", "RECEIVED", "KEY", "ATTEMPTS", "NEXT", "CAUSE", "BODY")
		for _, m := range messages {
			t.row(number(m.ID), clock(m.Time), orDash(shorten(bytesOf(m.OrderingKey, m.OrderingKeyBase64), 24)), number(m.Attempts),
				nextStep(m), orDash(shorten(m.Cause, 40)), shorten(bodyOf(m.StoredMessage), 60))
		}
	})
}

func nextStep(m wire.ParkedMessage) string {
	switch {
	case m.Skipping:
		return "skipped in turn"
	case m.RetryAt != nil:
		return clock(*m.RetryAt)
	}
	return "in turn"
}

type showParkedCommand struct {
	subscriberArgument
	Message int64 `arg:"" help:"The parked message's id."`
	bodyFlag
}

func (c *showParkedCommand) Run(ctx context.Context, s *Session) error {
	if c.Body {
		return s.printBody(ctx, get(subscribers, c.Subscriber, "parked", number(c.Message), "body"))
	}
	return sendAndShow(ctx, s, get(subscribers, c.Subscriber, "parked", number(c.Message)), func(t *table, m wire.ParkedMessage) {
		t.field("Received", clock(m.Time))
		t.field("Ordering key", bytesOf(m.OrderingKey, m.OrderingKeyBase64))
		t.field("Next", nextStep(m))
		t.field("Cause", m.Cause)
		t.field("Answer", m.Detail)
		t.field("Attempts", number(m.Attempts))
		describeStored(t, m.StoredMessage, m.AttemptLog)
	})
}

// parkedSelection is a subscriber and some of its parked messages.
type parkedSelection struct {
	subscriberArgument
	IDs []int64   `arg:"" optional:"" name:"id" help:"Only these parked messages."`
	Key condition `env:"-" placeholder:"TEXT" help:"Only messages with this ordering key."`
}

// mark sends the selection to an action's route, and shows how many it took.
func (p parkedSelection) mark(ctx context.Context, s *Session, action, label string) error {
	request := wire.ParkedRequest{IDs: p.IDs}
	if p.Key != "" {
		request.Key = new(string(p.Key))
	}
	answer, err := sendJSON(ctx, s, post(subscribers, p.Subscriber, "parked", action), request)
	if err != nil {
		return err
	}
	marked, err := decode[wire.ParkedCount](answer)
	if err == nil {
		err = show(s, answer, func(t *table, marked wire.ParkedCount) { t.field(label, number(marked.Count)) })
	}
	if named := int64(len(slices.Compact(slices.Sorted(slices.Values(p.IDs))))); err == nil && marked.Count < named {
		return failf(exitNotFound, "only %d of the %d messages are parked; the others may have been delivered or given up", marked.Count, named)
	}
	return err
}

type retryParkedCommand struct{ parkedSelection }

func (c *retryParkedCommand) Run(ctx context.Context, s *Session) error {
	return c.mark(ctx, s, "retry", "Due now")
}

type skipParkedCommand struct{ parkedSelection }

func (c *skipParkedCommand) Run(ctx context.Context, s *Session) error {
	return c.mark(ctx, s, "skip", "To be skipped")
}
