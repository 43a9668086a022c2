package rabbitmq

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

// Probe implements drivers.Config.
func (c *Config) Probe(ctx context.Context, sub drivers.Subscription) (position string, err error) {
	err = c.withOwnConnection(ctx, sub, func(l *link) error {
		position, err = c.Topic.probe(l)
		return err
	})
	return position, err
}

func (t *Topic) probe(l *link) (string, error) {
	if t.Exchange != nil && t.Exchange.Passive {
		if err := l.try(t.Exchange.find); err != nil {
			return "", err
		}
	}
	if err := t.checkWildcards(l); err != nil {
		return "", err
	}
	state, err := t.Queue.state(l)
	switch {
	case hasReplyCode(err, amqp.NotFound) && !t.Queue.Passive:
		return fmt.Sprintf("the queue %q, which will be created", t.Queue.Name), nil
	case err != nil:
		return "", err
	case state.Consumers == 0 && l.try(t.Queue.consumeAsStream) == nil:
		// A stream never counts its consumers.
		return "", t.Queue.refuseStream()
	}
	return fmt.Sprintf("the head of the queue %q, which has %d messages ready and %d consumers", t.Queue.Name, state.Messages, state.Consumers), nil
}

// consumeAsStream succeeds only on a stream, where reading takes nothing away.
func (q *Queue) consumeAsStream(channel *amqp.Channel) error {
	if err := channel.Qos(1, 0, false); err != nil {
		return err
	}
	_, err := channel.Consume(q.Name, "", false, false, false, false, amqp.Table{"x-stream-offset": "next"})
	return err
}

func (c *Config) withOwnConnection(ctx context.Context, sub drivers.Subscription, call func(*link) error) error {
	l, err := c.Connection.dial(ctx, sub.Env, sub.ReplicaName()+"-probe", nil)
	if err != nil {
		return err
	}
	defer func() { _ = l.close(ctx) }()
	defer l.breakWhenDone(ctx)()
	return call(l)
}
