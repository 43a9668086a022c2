package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"subfleet/api/wire"
	"subfleet/internal/wait"
)

const (
	progressInterval = 250 * time.Millisecond
	// maxOutage is how long progress may be unreadable, as while an API node restarts.
	maxOutage = 30 * time.Second
	barWidth  = 30
)

type redriveCommand struct {
	Start  startRedriveCommand  `cmd:"" default:"withargs" help:"Start a redrive, and follow it. This is the default."`
	List   listRedrivesCommand  `cmd:"" help:"List a subscriber's latest redrives."`
	Follow followRedriveCommand `cmd:"" help:"Follow a redrive to its end."`
	Cancel cancelRedriveCommand `cmd:"" help:"Cancel a redrive."`
}

type startRedriveCommand struct {
	letterSelection
	ID   []int64 `help:"Only the letters with these ids."`
	Rate float64 `help:"Messages a second."`
	Wait bool    `default:"true" negatable:"" help:"Follow it to its end."`
}

func (c *startRedriveCommand) Run(ctx context.Context, s *Session) error {
	if c.ID != nil && len(c.ID) == 0 {
		return failf(exitInvalid, "--id is empty")
	}
	answer, err := sendJSON(ctx, s, post("subscribers", c.Subscriber, "dead-letters", "redrive"),
		wire.RedriveRequest{IDs: c.ID, Filter: c.filter(), Rate: c.Rate})
	if err != nil {
		return err
	}
	return followStarted(ctx, s, c.subscriberArgument, answer, c.Wait)
}

func followStarted(ctx context.Context, s *Session, subscriber subscriberArgument, answer []byte, wait bool) error {
	if !wait {
		return show(s, answer, oneRedrive)
	}
	started, err := decode[wire.Redrive](answer)
	if err != nil {
		return err
	}
	follow := followRedriveCommand{redriveArguments{subscriber, started.ID}}
	return follow.Run(ctx, s)
}

type redriveArguments struct {
	subscriberArgument
	Redrive int64 `arg:"" help:"The redrive's id."`
}

type followRedriveCommand struct{ redriveArguments }

func (c *followRedriveCommand) Run(ctx context.Context, s *Session) error {
	answer, redrive, err := c.await(ctx, s)
	if isTerminal(s.notes) {
		s.notef("")
	}
	if err != nil {
		s.notef("The redrive goes on. `subfleet redrive follow %s %d` shows it, and `subfleet redrive cancel %[1]s %[2]d` ends it.", c.Subscriber, c.Redrive)
		return err
	}
	if err := show(s, answer, oneRedrive); err != nil {
		return err
	}
	if redrive.Total == 0 {
		s.notef("No dead letter was chosen: none matches, or a running redrive has them. `subfleet dead-letters causes %s` counts those that are stored.", c.Subscriber)
	}
	if redrive.Answer != "" {
		return failf(exitFailed, "the corrected body failed, and dead letter %d stays: %s", redrive.Letter, redrive.Answer)
	}
	if redrive.Status != "done" || redrive.Failed > 0 {
		return failf(exitFailed, "%d of %d letters were not delivered", redrive.Total-redrive.Succeeded, redrive.Total)
	}
	return nil
}

func (c *followRedriveCommand) await(ctx context.Context, s *Session) (answer []byte, redrive wire.Redrive, err error) {
	bar, lastRead, pauses := progressBar{session: s}, time.Now(), progressPauses()
	for {
		if answer, err = s.send(ctx, get("subscribers", c.Subscriber, "redrives", number(c.Redrive))); err == nil {
			if redrive, err = decode[wire.Redrive](answer); err != nil {
				return nil, redrive, err
			}
			if bar.draw(redrive); redrive.Status != wire.RedriveRunning {
				return answer, redrive, nil
			}
			lastRead = time.Now()
		} else if failure, _ := errors.AsType[*exitError](err); failure == nil || failure.code != exitUnavailable || time.Since(lastRead) > maxOutage {
			return nil, redrive, err
		}
		if !wait.Sleep(ctx, pauses.NextBackOff()) {
			return nil, redrive, failf(exitFailed, "interrupted")
		}
	}
}

// progressPauses start short, since most jobs are.
func progressPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.5, MaxInterval: progressInterval}
}

// progressBar redraws one line of a terminal. Elsewhere it adds a line each
// time that the bar grows.
type progressBar struct {
	session *Session
	drawn   string
}

func (p *progressBar) draw(redrive wire.Redrive) {
	handled := min(redrive.Succeeded+redrive.Failed, redrive.Total)
	filled := int(barWidth * handled / max(redrive.Total, 1))
	bar := strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled)
	line := fmt.Sprintf("[%s] %d/%d, %d failed", bar, handled, redrive.Total, redrive.Failed)
	if redrive.Waiting != "" {
		line += "; waiting: " + printable(redrive.Waiting)
	}
	if isTerminal(p.session.notes) {
		const eraseRest = "\x1b[K"
		_, _ = fmt.Fprint(p.session.notes, "\r"+line+eraseRest)
	} else if p.drawn != bar+redrive.Waiting {
		p.session.notef("%s", line)
	}
	p.drawn = bar + redrive.Waiting
}

type listRedrivesCommand struct{ subscriberArgument }

func (c *listRedrivesCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get("subscribers", c.Subscriber, "redrives"), redriveTable)
}

type cancelRedriveCommand struct{ redriveArguments }

func (c *cancelRedriveCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, post("subscribers", c.Subscriber, "redrives", number(c.Redrive), "cancel"), oneRedrive)
}

func oneRedrive(t *table, redrive wire.Redrive) { redriveTable(t, []wire.Redrive{redrive}) }

func redriveTable(t *table, redrives []wire.Redrive) {
	t.row("ID", "STARTED", "STATUS", "TOTAL", "SUCCEEDED", "FAILED", "FILTERED")
	for _, r := range redrives {
		t.row(number(r.ID), clock(r.CreatedAt), r.Status, number(r.Total), number(r.Succeeded), number(r.Failed), number(r.Filtered))
	}
}
