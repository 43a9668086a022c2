package stan

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/stan.go"

	"subfleet/drivers"
)

// longestSilence bounds the wait for the last message. An empty channel says nothing.
const longestSilence = 5 * time.Second

// Peek implements drivers.Peeker, with a client id of its own and no durable.
func (c *config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) (err error) {
	if _, err := c.Topic.startOption(cmp.Or(peek.From, drivers.Latest)); err != nil {
		return drivers.BadPosition("%w", err)
	}
	con := &consumer{topic: &c.Topic, sub: sub}
	if con.session, err = c.Connection.open(ctx, sub.Env, temporaryClientID(), func(error) {}); err != nil {
		return err
	}
	// Signing off also ends the subscriptions.
	defer func() { err = cmp.Or(err, con.close(ctx)) }()
	emptyAfter := min(peek.Patience*3/4, longestSilence)
	last, err := con.peek(ctx, c.Topic.Channel, stan.StartWithLastReceived(), emptyAfter)
	if errors.Is(err, errNoMessage) {
		peek.Remark("the server sent nothing within %s, so the channel seems empty", emptyAfter)
		return nil
	} else if err != nil {
		return drivers.Errorf(codeSubscribe, "reading channel %s: %w", c.Topic.Channel, err)
	}
	from, err := con.peekStart(ctx, peek, last)
	if err != nil || from == drivers.Latest {
		return err
	}
	start, err := c.Topic.startOption(from)
	if err != nil {
		return err
	}
	return con.readUpTo(ctx, start, last.Sequence, peek)
}

// peekStart returns Latest if there is nothing to read.
func (c *consumer) peekStart(ctx context.Context, peek *drivers.Peek, last *stan.Msg) (drivers.Position, error) {
	at := func(sequence uint64) drivers.Position {
		if sequence > last.Sequence {
			return drivers.Latest
		}
		return drivers.Position(strconv.FormatUint(sequence, 10))
	}
	from, _, err := c.loadHistory(ctx)
	switch known := c.checkpoint; {
	case err != nil:
		return "", err
	case peek.From == drivers.Latest:
		return at(last.Sequence + 1 - min(last.Sequence, uint64(peek.Limit))), nil
	case peek.From != "":
		from = peek.From
	case known.Next != 0:
		return at(known.Next), nil
	case known.Sequence != 0:
		peek.Remark("NATS Streaming does not tell how far a durable has come, so these begin where it was last seen")
		return at(known.Sequence), nil
	}
	if since, isTime := from.Time(); isTime && since.After(time.Unix(0, last.Timestamp)) {
		return drivers.Latest, nil
	}
	sequence, notOne := c.topic.parseSequence(string(from))
	switch {
	case notOne != nil:
		return from, nil
	case sequence > last.Sequence+1:
		return "", drivers.BadPosition("channel %s ends at sequence %d", c.topic.Channel, last.Sequence)
	}
	return at(sequence), nil
}

func (c *consumer) readUpTo(ctx context.Context, start stan.SubscriptionOption, last uint64, peek *drivers.Peek) error {
	// The server sends the next only once this one is acknowledged.
	arrived := make(chan *stan.Msg, 1)
	err := c.call(ctx, func() error {
		_, err := c.stream.Subscribe(c.topic.Channel, func(m *stan.Msg) { arrived <- m },
			start, stan.MaxInflight(1), stan.SetManualAckMode(), stan.AckWait(endlessAckWait))
		return err
	})
	for err == nil {
		select {
		case m := <-arrived:
			msg := c.withoutBody(m)
			msg.Body = bodyOf(m)
			if !peek.Add(msg) || m.Sequence >= last {
				return nil
			}
			err = m.Ack()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return drivers.Errorf(codeSubscribe, "reading channel %s: %w", c.topic.Channel, err)
}
