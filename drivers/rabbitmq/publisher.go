package rabbitmq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// Target is the brokerConnection of the publish handler.
type Target struct {
	Connection
	Exchange string `json:"exchange" doc:"Exchange to publish to, with the topic as routing key. Left out, the topic names a queue."`
}

// Check implements setting.Checker.
func (t *Target) Check() setting.Problems {
	problems := t.Connection.Check()
	checkName(&problems, "exchange", t.Exchange)
	return problems
}

const (
	maxChannels = 64
	// maxUnconfirmed is also the room for returned messages, which the library
	// drops if they are not taken from it.
	maxUnconfirmed = 256
)

// Connect implements drivers.Target.
func (t *Target) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	l, err := t.dial(ctx, env, "subfleet-publisher", nil)
	if err != nil {
		return nil, err
	}
	return &publisher{link: l, exchange: t.Exchange, turns: make(chan struct{}, maxChannels), idle: make(chan *publishChannel, maxChannels)}, nil
}

type publisher struct {
	link     *link
	exchange string
	turns    chan struct{}
	idle     chan *publishChannel
}

// publishChannel is a channel that one call has to itself, so that what the broker
// returns or refuses on it is known to be that call's.
type publishChannel struct {
	*amqp.Channel
	returned chan amqp.Return
	closed   chan *amqp.Error
}

func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	var failure error
	for start := 0; start < len(messages); start += maxUnconfirmed {
		end := min(start+maxUnconfirmed, len(messages))
		clear(errs[start:end])
		if failure == nil {
			failure = p.send(ctx, messages[start:end], errs[start:end])
		}
		for i := start; i < end && failure != nil; i++ {
			errs[i] = cmp.Or(errs[i], outcomeOf(failure, &messages[i]))
		}
	}
}

// send sets each message's outcome in errs, or returns why it cannot.
func (p *publisher) send(ctx context.Context, messages []drivers.Outgoing, errs []error) error {
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	stop := p.link.breakWhenDone(ctx)
	defer stop()
	channel, err := p.takeChannel()
	if err != nil {
		return err
	}
	confirmations := make([]*amqp.DeferredConfirmation, len(messages))
	for i := range messages {
		var publishing amqp.Publishing
		if publishing, errs[i] = toPublishing(&messages[i].Message, p.link.Config.FrameSize); errs[i] != nil {
			continue
		}
		if confirmations[i], err = channel.PublishWithDeferredConfirm(p.exchange, messages[i].Topic, true, false, publishing); err != nil {
			return channel.cause(ctx, err)
		}
	}
	// Waiting can be given up without harm to other calls.
	stop()
	for i, confirmation := range confirmations {
		if confirmation == nil {
			continue
		}
		stored, err := confirmation.WaitContext(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("waiting for the broker to confirm: %w", err)
		case !stored && channel.IsClosed():
			return channel.cause(ctx, amqp.ErrClosed)
		case !stored:
			errs[i] = errors.New("the broker did not store the message; its queue may be full")
		}
	}
	channel.markReturned(messages, errs)
	p.idle <- channel
	return nil
}

func (p *publisher) takeChannel() (*publishChannel, error) {
	select {
	case idle := <-p.idle:
		return idle, nil
	default:
	}
	channel, err := p.link.channel()
	if err != nil {
		return nil, err
	}
	return &publishChannel{
		Channel:  channel,
		returned: channel.NotifyReturn(make(chan amqp.Return, maxUnconfirmed)),
		closed:   channel.NotifyClose(make(chan *amqp.Error, 1)),
	}, channel.Confirm(false)
}

// markReturned overrules confirmations: the broker also confirms a message
// that it could route nowhere, after it has returned it.
func (c *publishChannel) markReturned(messages []drivers.Outgoing, errs []error) {
	for len(c.returned) > 0 {
		returned := <-c.returned
		for i := range messages {
			if errs[i] == nil && messages[i].Topic == returned.RoutingKey && bytes.Equal(messages[i].Body, returned.Body) {
				errs[i] = fmt.Errorf("no queue takes the routing key %q from the exchange %q", returned.RoutingKey, returned.Exchange)
			}
		}
	}
}

func (c *publishChannel) cause(ctx context.Context, err error) error {
	if c.IsClosed() {
		select {
		case reason := <-c.closed:
			if reason != nil {
				err = reason
			}
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("publishing: %w", err)
}

var tooLarge = regexp.MustCompile(`larger than (?:configured )?max size (\d+)`)

// outcomeOf tells the message that closed the channel from those that went with it.
func outcomeOf(failure error, message *drivers.Outgoing) error {
	if match := tooLarge.FindStringSubmatch(failure.Error()); match != nil {
		if limit, _ := strconv.Atoi(match[1]); len(message.Body) > limit {
			return fmt.Errorf("%w: it is larger than max_message_size, %d bytes", drivers.ErrRefused, limit)
		}
	}
	return failure
}

func (p *publisher) Close() error { return p.link.close(context.Background()) }
