package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"subfleet/api/wire"
)

// tailSilence is several of the API's heartbeats.
const tailSilence = time.Minute

type tailCommand struct {
	subscriberArgument
	Filter   string        `env:"-" placeholder:"EXPRESSION" help:"Only messages for which this is true, such as 'json.total > 100'."`
	Outcome  []string      `env:"-" enum:"delivered,filtered,failed,parked,deadLetter" help:"Only these outcomes: ${enum}."`
	Limit    int64         `env:"-" help:"End after this many messages."`
	Duration time.Duration `env:"-" help:"End after this long."`
}

var tailExitCodes = map[string]int{wire.EndUnauthorized: exitDenied, wire.EndDeleted: exitNotFound, wire.EndUnavailable: exitUnavailable}

func (c *tailCommand) Run(ctx context.Context, s *Session) error {
	r := get(subscribers, c.Subscriber, "tail").with("filter", c.Filter).with("outcome", strings.Join(c.Outcome, ",")).with("limit", number(c.Limit))
	if c.Duration != 0 {
		r = r.with("duration", c.Duration.String())
	}
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(tailSilence, cancel)
	defer silence.Stop()
	endless := *s.http
	endless.Timeout = 0
	answer, err := s.open(reading, &endless, r)
	if err != nil {
		return err
	}
	defer answer.Close()

	printer := tailPrinter{Session: s}
	for lines := json.NewDecoder(answer); ; {
		var text json.RawMessage
		silence.Reset(tailSilence)
		err := lines.Decode(&text)
		// Time spent writing to a reader that is slow is not the API's silence.
		silence.Stop()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return failf(exitUnavailable, "the tail broke off: the API node went away")
		}
		if over, err := printer.print(text); over || err != nil {
			return err
		}
	}
}

// tailPrinter writes messages as the result, and what changes in the status as notes.
type tailPrinter struct {
	*Session
	told wire.TailStatus
}

func (p *tailPrinter) print(text []byte) (over bool, err error) {
	line, err := decode[wire.TailLine](text)
	if err != nil {
		return true, err
	}
	switch {
	case p.format == "json":
		_, err = fmt.Fprintln(p.out, escapeControls(string(text)))
	case p.format == "yaml":
		err = p.printData(fmt.Appendf(nil, "[%s]", text), p.format)
	case line.TailMessage != nil:
		_, err = fmt.Fprintln(p.out, printable(describeOutcome(line.TailMessage)))
	case line.TailStatus != nil:
		p.noteChanges(*line.TailStatus)
	}
	if line.Type != wire.LineEnd || line.TailStatus == nil || err != nil {
		return false, err
	}
	if code := tailExitCodes[line.Reason]; code != 0 {
		return true, failf(code, "the tail ended: %s", line.Note)
	}
	return true, nil
}

func describeOutcome(m *wire.TailMessage) string {
	body := bodyOf(m.StoredMessage)
	if m.Decoded != nil {
		body = *m.Decoded
	}
	if m.Truncated {
		body += "…"
	}
	text := fmt.Sprintf("%s  %-10s  %s  %s  %s", m.Time.Local().Format("15:04:05.000"), m.Outcome,
		orDash(bytesOf(m.MessageID, m.MessageIDBase64)), orDash(m.OrderingKey), body)
	if m.Answer != "" {
		text += "  <- " + m.Answer
	}
	return text
}

func (p *tailPrinter) noteChanges(status wire.TailStatus) {
	if status.Watching != p.told.Watching {
		p.notef("Replicas watched: %d.", status.Watching)
	}
	if status.Note != p.told.Note && status.Note != "" && status.Reason == "" {
		p.notef("Waiting: %s.", status.Note)
	}
	if status.LeftOut > p.told.LeftOut {
		p.notef("Left out %d, which came too fast (%d in all).", status.LeftOut-p.told.LeftOut, status.LeftOut)
	}
	if status.FilterError != p.told.FilterError {
		p.notef("The filter failed on %d so far: %s", status.FilterErrors, status.FilterError)
	}
	p.told = status
}
