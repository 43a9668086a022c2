package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

// Subscribe implements drivers.Config. Each replica has a connection of its
// own, since back-pressure stops the reading of it.
func (c *Config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	reader, err := c.connect(ctx, sub, (*consumer).join)
	switch {
	case err != nil:
		return nil, err
	case sub.Relayed:
		return runner{reader}, nil
	}
	return reader, nil
}

// connect returns a consumer whose queue is declared, and for which begin has succeeded.
func (c *Config) connect(ctx context.Context, sub drivers.Subscription, begin func(*consumer, context.Context) error) (*consumer, error) {
	reader := &consumer{config: c, sub: sub, inbox: drivers.NewRationedInbox(math.MaxInt, sub.Buffer)}
	reader.loadNote(ctx)
	reader.prefetch = cmp.Or(c.Topic.Prefetch, min(max(sub.Window, 1), math.MaxUint16))
	if reader.note.Prefetch > 0 {
		reader.prefetch = min(reader.prefetch, reader.note.Prefetch)
	}
	var err error
	if reader.link, err = c.Connection.dial(ctx, sub.Env, sub.ReplicaName(), reader.deliver); err != nil {
		return nil, err
	}
	reader.unblockWhenClosed()
	defer reader.link.breakWhenDone(ctx)()
	if err = reader.declare(ctx); err == nil {
		err = begin(reader, ctx)
	}
	if err != nil {
		_ = reader.link.close(ctx)
		return nil, err
	}
	return reader, nil
}

// declare makes sure of the exchange, the queue and the bindings.
func (c *consumer) declare(ctx context.Context) error {
	topic := &c.config.Topic
	if topic.Exchange != nil {
		if err := topic.Exchange.ensure(c.link); err != nil {
			return err
		}
	}
	if err := topic.checkWildcards(c.link); err != nil {
		return err
	}
	created, err := topic.Queue.ensure(c.link)
	if err != nil {
		return err
	}
	// The worker counts the gaps of settings that are known to lose messages.
	if created && c.note.Queue == topic.Queue.Name && c.config.Traits().Lossy == "" {
		c.sub.Events.Gap(0, fmt.Sprintf("the queue %q was deleted or has expired, with any messages in it, and is now made anew", topic.Queue.Name))
	}
	if created || c.note.Queue != topic.Queue.Name {
		c.saveNote(ctx, note{Queue: topic.Queue.Name, Prefetch: c.note.Prefetch})
	}
	return topic.bind(c.link)
}

// join starts to consume. With order on, it is the queue's only consumer.
func (c *consumer) join(ctx context.Context) error {
	if !c.sub.Ordered {
		unwatched := c.note
		unwatched.Waiting = 0
		c.saveNote(ctx, unwatched)
		return c.consume(false)
	}
	left := c.note.Waiting
	before, err := c.awaitTurn(ctx)
	if err == nil {
		err = c.consumeAlone()
	}
	if err == nil {
		c.compareBacklog(ctx, left, before)
	}
	return err
}

func (c *consumer) consumeAlone() error {
	if c.sub.Relayed && c.config.Topic.Queue.AutoDelete {
		// The next connection must be able to join before this one leaves.
		return c.consume(false)
	}
	if err := c.consume(true); !hasReplyCode(err, amqp.AccessRefused) {
		return err
	}
	// A queue with a single active consumer refuses "exclusive" even when unused.
	state, err := c.config.Topic.Queue.state(c.link)
	if err == nil && state.Consumers > c.note.Discounted {
		err = drivers.Errorf(codeConsume, "another consumer has just taken the queue %q", state.Name)
	}
	if err != nil {
		return err
	}
	return c.consume(false)
}

// consume asks for arguments that the broker refuses on the wrong type of queue,
// since AMQP has no other way to learn the type.
func (c *consumer) consume(exclusive bool) error {
	if c.link.isAtLeast(4, 3) {
		// Only quorum queues take this, and only they have a time-out in these
		// versions. They keep it themselves, so a provisional acknowledgement
		// does not stop it.
		err := c.consumeWith(exclusive, amqp.Table{"x-consumer-timeout": int64(math.MaxUint32)})
		if !hasReplyCode(err, amqp.PreconditionFailed) {
			return err
		}
	}
	// This is the default priority, which only a stream refuses.
	err := c.consumeWith(exclusive, amqp.Table{"x-priority": 0})
	if hasReplyCode(err, amqp.PreconditionFailed) {
		return c.config.Topic.Queue.refuseStream()
	}
	return err
}

func (c *consumer) consumeWith(exclusive bool, arguments amqp.Table) error {
	return c.openChannel(func(channel *amqp.Channel) error {
		return c.config.Topic.Queue.consume(channel, c.sub.ReplicaName(), c.prefetch, exclusive, arguments)
	})
}

// openChannel makes the channel that messages come through, and on which consume asks for them.
func (c *consumer) openChannel(consume func(*amqp.Channel) error) error {
	channel, err := c.link.channel()
	if err != nil {
		return err
	}
	closed, cancelled := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.NotifyCancel(make(chan string, 1))
	// Receive may be running, and acknowledge the first message before consume returns.
	c.acks.mu.Lock()
	c.acks.channel, c.acks.inbox = channel, c.inbox
	c.acks.mu.Unlock()
	if err := consume(channel); err != nil {
		return err
	}
	c.start(func() { c.awaitEnd(closed, cancelled) })
	c.start(func() { c.acks.preventTimeouts(c.link.socket.open.Done(), c.config.Topic.ConsumerTimeout.Std()) })
	return nil
}

func (q *Queue) consume(channel *amqp.Channel, tag string, prefetch int, exclusive bool, arguments amqp.Table) error {
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return drivers.Errorf(codePrefetch, "setting the prefetch count: %w", err)
	}
	// AMQP's own automatic mode ignores the prefetch, so that one lost
	// connection could take a whole backlog with it. autoAck is done in Receive.
	// The messages come through deliver, and never through the library.
	if _, err := channel.Consume(q.Name, tag, false, exclusive, false, false, arguments); err != nil {
		return drivers.Errorf(codeConsume, "consuming from the queue %q: %w", q.Name, err)
	}
	return nil
}
