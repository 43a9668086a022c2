package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/message"
)

// Peek implements drivers.Peeker. It gets stored messages one by one. A consumer,
// even a passing one, would clash with a work queue's and hold an interest stream's messages.
func (c *Config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	conn, err := c.Connection.Dial(ctx, sub.Env)
	if err != nil {
		return err
	}
	defer conn.Close()
	d, err := c.find(ctx, conn, sub)
	if err != nil {
		return err
	}
	b := browser{d, d.subjectsRead()}
	from, err := b.peekStart(ctx, peek)
	for last := d.stream.CachedInfo().State.LastSeq; err == nil && from <= last; {
		var found *jetstream.RawStreamMsg
		if found, err = b.next(ctx, from); found == nil || !peek.Add(b.message(found)) {
			break
		}
		from = found.Sequence + 1
	}
	if peek.From == "" && d.info != nil && showsFinished(peek, d.info) {
		peek.Remark("some of these are finished already; JetStream does not say which of those behind an unfinished message are")
	}
	return err
}

// showsFinished reports whether the peek has more delivered messages than await their acknowledgement.
func showsFinished(peek *drivers.Peek, consumer *jetstream.ConsumerInfo) bool {
	delivered := 0
	for _, msg := range peek.Messages {
		if uint64(msg.Position.Offset) <= consumer.Delivered.Stream {
			delivered++
		}
	}
	return delivered > consumer.NumAckPending
}

// browser reads the stored messages that have the subscriber's subjects.
type browser struct {
	*durable
	subjects []string
}

func (b browser) peekStart(ctx context.Context, peek *drivers.Peek) (uint64, error) {
	first, end := b.firstSequence(), b.stream.CachedInfo().State.LastSeq+1
	switch {
	case peek.From == "":
		return b.start(ctx)
	case peek.From == drivers.Latest:
		return b.stepBack(ctx, end, peek)
	case peek.From.Portable():
		return b.sequence(ctx, peek.From)
	}
	sequence, err := parseSequence(string(peek.From))
	if err != nil {
		return 0, drivers.BadPosition("%w", err)
	}
	if sequence < first || sequence > end {
		return 0, drivers.BadPosition("the stream %q begins at sequence %d and ends before %d", b.topic.Stream, first, end)
	}
	return sequence, nil
}

// next returns the first message at or after a sequence, or nil.
func (b browser) next(ctx context.Context, from uint64) (first *jetstream.RawStreamMsg, err error) {
	for _, subject := range b.subjects {
		found, err := b.stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
		switch {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return nil, fmt.Errorf("reading the stream %q: %w", b.topic.Stream, errors.Join(err, b.denial()))
		case first == nil || found.Sequence < first.Sequence:
			first = found
		}
	}
	return first, nil
}

// stepBack returns the sequence from which the peek's messages lead up to end.
func (b browser) stepBack(ctx context.Context, end uint64, peek *drivers.Peek) (uint64, error) {
	began := time.Now()
	for range peek.Limit {
		before, err := b.previous(ctx, end)
		if before == 0 {
			return end, err
		}
		// Reading forward again takes the other half of the time.
		if end = before; time.Since(began) > peek.Patience/2 {
			peek.Remark("the broker was slow, so the search for older messages was cut short")
			break
		}
	}
	return end, nil
}

// previous returns the sequence of the last message before end, or 0. The server
// can only look forward, so it doubles its steps back, and then halves the rest.
func (b browser) previous(ctx context.Context, end uint64) (best uint64, err error) {
	// No message lies from empty up to end.
	for first, empty, step := b.firstSequence(), end, uint64(1); empty > max(first, best+1); step *= 2 {
		from := empty - min(step, empty-first)
		if best != 0 {
			from = (best + 1 + empty) / 2
		}
		found, err := b.next(ctx, from)
		switch {
		case err != nil:
			return 0, err
		case found != nil && found.Sequence < end:
			best = found.Sequence
		default:
			empty = from
		}
	}
	return best, nil
}

func (b browser) message(stored *jetstream.RawStreamMsg) message.Message {
	if b.stream.CachedInfo().Config.AllowDirect {
		// A direct get answers with headers of its own, after the message's.
		for _, name := range []string{jetstream.StreamHeader, jetstream.SubjectHeader, jetstream.SequenceHeader, jetstream.TimeStampHeaer} {
			if values := stored.Header[name]; len(values) > 0 {
				stored.Header[name] = values[:len(values)-1]
			}
		}
	}
	msg := natsconn.ToMessage(&nats.Msg{Subject: stored.Subject, Header: stored.Header, Data: append([]byte{}, stored.Data...)})
	msg.ID = delivery{streamSequence: stored.Sequence, storedAt: uint64(stored.Time.UnixNano())}.id(b.topic.Stream)
	msg.Time, msg.Position = time.Unix(0, stored.Time.UnixNano()), message.Position{Offset: int64(stored.Sequence), Known: true}
	return msg
}
