package cli

import (
	"cmp"
	"context"
	"errors"

	"subfleet/api/wire"

	"github.com/alecthomas/kong"
)

type deadLettersCommand struct {
	List   listLettersCommand  `cmd:"" default:"withargs" help:"List dead letters, oldest first. This is the default."`
	Causes countLettersCommand `cmd:"" help:"Count dead letters by cause."`
	Show   showLetterCommand   `cmd:"" help:"Show one dead letter."`
	Purge  purgeLettersCommand `cmd:"" help:"Delete dead letters."`
}

type subscriberArgument struct {
	Subscriber string `arg:"" help:"The subscriber's id."`
}

// condition refuses an empty value, which an unset shell variable gives, and
// which would select every letter.
type condition string

// Decode implements kong.MapperValue.
func (c *condition) Decode(ctx *kong.DecodeContext) error {
	var text string
	if err := ctx.Scan.PopValueInto("text", &text); err != nil {
		return err
	}
	if text == "" {
		return errors.New("the value is empty")
	}
	*c = condition(text)
	return nil
}

// letterSelection is a subscriber and a filter on its dead letters.
type letterSelection struct {
	subscriberArgument
	Cause  condition `placeholder:"TEXT" help:"Only letters with this cause."`
	Text   condition `placeholder:"TEXT" help:"Only letters with this text in the body or the handler's answer."`
	Search condition `placeholder:"TEXT" help:"As --text, and also letters with this text in the key, or with this message id."`
	Key    condition `env:"-" placeholder:"TEXT" help:"Only letters with this key."`
	Topic  condition `placeholder:"TEXT" help:"Only letters from this topic."`
	period
}

func (l letterSelection) filter() wire.DeadLetterFilter {
	return wire.DeadLetterFilter{
		Cause: string(l.Cause), Text: string(l.Text), Search: string(l.Search),
		Key: string(l.Key), Topic: string(l.Topic), Since: l.Since.at, Until: l.Until.at,
	}
}

func (l letterSelection) narrow(r request) request {
	filter := l.filter()
	return l.period.narrow(r).with("cause", filter.Cause).with("text", filter.Text).with("search", filter.Search).with("key", filter.Key).with("topic", filter.Topic)
}

type listLettersCommand struct {
	letterSelection
	Limit int `default:"50" help:"The most letters to list; 0 lists all."`
}

func (c *listLettersCommand) Run(ctx context.Context, s *Session) error {
	answer, err := s.sendPaged(ctx, c.narrow(get("subscribers", c.Subscriber, "dead-letters")), c.Limit)
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, letters []wire.DeadLetter) {
		t.row("ID", "TIME", "CAUSE", "ATTEMPTS", "KEY", "BODY")
		for _, letter := range letters {
			t.row(number(letter.ID), clock(letter.Time), shorten(letter.Cause, 40), number(letter.Attempts),
				orDash(shorten(bytesOf(letter.Key, letter.KeyBase64), 24)), shorten(bodyOf(letter.StoredMessage), 60))
		}
	})
}

func bytesOf(text *string, raw []byte) string {
	if text != nil {
		return *text
	}
	return string(raw)
}

func bodyOf(m wire.StoredMessage) string { return bytesOf(cmp.Or(m.BodyText, m.Body), m.BodyBase64) }

type countLettersCommand struct{ letterSelection }

func (c *countLettersCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, c.narrow(get("subscribers", c.Subscriber, "dead-letters", "causes")), func(t *table, counts []wire.CauseCount) {
		t.row("COUNT", "CAUSE", "FIRST", "LAST")
		for _, count := range counts {
			t.row(number(count.Count), count.Cause, clock(count.First), clock(count.Last))
		}
	})
}

type showLetterCommand struct {
	subscriberArgument
	Letter int64 `arg:"" help:"The dead letter's id."`
	bodyFlag
}

type bodyFlag struct {
	Body bool `help:"Write only the body: its exact bytes to a file or pipe, and escaped to a terminal."`
}

func (s *Session) printBody(ctx context.Context, r request) error {
	body, err := s.send(ctx, r)
	if err != nil {
		return err
	}
	if isTerminal(s.out) {
		body = []byte(printable(string(body)) + "\n")
	}
	_, err = s.out.Write(body)
	return err
}

func (c *showLetterCommand) Run(ctx context.Context, s *Session) error {
	if c.Body {
		return s.printBody(ctx, get("subscribers", c.Subscriber, "dead-letters", number(c.Letter), "body"))
	}
	return sendAndShow(ctx, s, get("subscribers", c.Subscriber, "dead-letters", number(c.Letter)), func(t *table, letter wire.DeadLetter) {
		t.field("Time", clock(letter.Time))
		t.field("Cause", letter.Cause)
		t.field("Answer", letter.Detail)
		t.field("Attempts", number(letter.Attempts))
		describeStored(t, letter.StoredMessage, letter.AttemptLog)
	})
}

func describeStored(t *table, m wire.StoredMessage, attempts []wire.Attempt) {
	t.field("Message", bytesOf(m.MessageID, m.MessageIDBase64))
	t.field("Topic", bytesOf(m.Topic, m.TopicBase64))
	t.field("Key", bytesOf(m.Key, m.KeyBase64))
	t.field("Content type", bytesOf(m.ContentType, m.ContentTypeBase64))
	for _, header := range m.Headers {
		t.field("Header", bytesOf(header.Name, header.NameBase64)+": "+bytesOf(header.Value, header.ValueBase64))
	}
	t.field("Size", number(m.Size))
	t.field("Body", bodyOf(m))
	if len(attempts) > 0 {
		t.section("CALLED", "TOOK", "ANSWER")
	}
	for _, attempt := range attempts {
		t.row(clock(attempt.Time), attempt.Duration, attempt.Answer)
	}
}

type purgeLettersCommand struct {
	letterSelection
	All bool `env:"-" help:"Delete every letter, when there is no filter."`
}

func (c *purgeLettersCommand) Run(ctx context.Context, s *Session) error {
	if c.filter() == (wire.DeadLetterFilter{}) && !c.All {
		return failf(exitInvalid, "give a filter such as --cause, or --all to delete every dead letter of %q", c.Subscriber)
	}
	return sendAndShow(ctx, s, c.narrow(remove("subscribers", c.Subscriber, "dead-letters")), func(t *table, purge wire.Purge) {
		t.field("Deleted", number(purge.Deleted))
		if purge.Spared > 0 {
			t.field("Spared", number(purge.Spared)+", which a running redrive has")
		}
	})
}
