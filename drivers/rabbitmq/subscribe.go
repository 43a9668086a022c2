package rabbitmq

import (
	"context"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

// Subscribe implements drivers.Config. Each replica has a connection of its
// own, since back-pressure stops the reading of it.
func (c *Config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	inbox := drivers.NewInbox(math.MaxInt, math.MaxInt)
	reader := &consumer{
		config: c, sub: sub, inbox: inbox, prefetch: c.prefetch(sub),
		gate: &gate{inbox: inbox, limit: max(sub.BufferBytes, 1), room: wait.NewSignal()},
	}
	var err error
	if reader.link, err = c.Connection.dial(ctx, sub.Env, sub.ReplicaName(), reader.gate); err != nil {
		return nil, err
	}
	defer reader.link.breakWhenDone(ctx)()
	if err = c.Topic.declare(reader.link); err == nil {
		err = reader.join(ctx)
	}
	if err != nil {
		_ = reader.link.close(ctx)
		return nil, err
	}
	return reader, nil
}

// join starts to consume. With order on, it is the queue's only consumer.
func (c *consumer) join(ctx context.Context) error {
	if !c.sub.Ordered {
		return c.consume(false)
	}
	// The count is what protects a quorum queue, which ignores "exclusive".
	if err := c.awaitNoConsumer(ctx); err != nil {
		return err
	}
	if err := c.consume(true); !hasReplyCode(err, amqp.AccessRefused) {
		return err
	}
	// A queue with a single active consumer refuses "exclusive" even when unused.
	if err := c.awaitNoConsumer(ctx); err != nil {
		return err
	}
	return c.consume(false)
}

// awaitNoConsumer outwaits a frozen owner, whose prefetched messages return to
// the queue only when the broker misses its heartbeats.
func (c *consumer) awaitNoConsumer(ctx context.Context) error {
	const pause, margin = 50 * time.Millisecond, time.Second
	giveUp := time.Now().Add(4*c.config.Connection.Heartbeat.Std() + margin)
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-margin).Before(giveUp) {
		giveUp = deadline.Add(-margin)
	}
	return c.link.try(func(channel *amqp.Channel) error {
		for ; ; time.Sleep(pause) {
			state, err := c.config.Topic.Queue.inspect(channel)
			if err != nil || state.Consumers == 0 {
				return err
			}
			if time.Now().After(giveUp) {
				return drivers.Errorf(codeConsume, "the queue %q has %d other consumers, so order cannot be kept: "+
					"stop them, or set delivery.ordering to none", state.Name, state.Consumers)
			}
		}
	})
}

func (c *consumer) consume(exclusive bool) error {
	channel, err := c.link.channel()
	if err != nil {
		return err
	}
	closed, cancelled := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.NotifyCancel(make(chan string, 1))
	if err := channel.Qos(c.prefetch, 0, false); err != nil {
		return drivers.Errorf(codePrefetch, "setting the prefetch count: %w", err)
	}
	// AMQP's own automatic mode ignores the prefetch, so that one lost
	// connection could take a whole backlog with it. autoAck is done in Receive.
	queue := c.config.Topic.Queue.Name
	deliveries, err := channel.Consume(queue, c.sub.ReplicaName(), false, exclusive, false, false, nil)
	if err != nil {
		return drivers.Errorf(codeConsume, "consuming from the queue %q: %w", queue, err)
	}
	c.acks.channel, c.acks.gate = channel, c.gate
	c.running.Go(func() { c.pump(deliveries, closed, cancelled) })
	c.running.Go(func() { c.acks.shieldUntil(c.link.socket.closed, c.config.Topic.ConsumerTimeout.Std()) })
	return nil
}

func (c *Config) prefetch(sub drivers.Subscription) int {
	count := c.Topic.Prefetch
	if count == 0 {
		count = min(max(sub.Window, 1), math.MaxUint16)
	}
	if fitting, ok := fittingPrefetch.Load(sub.ReplicaName()); ok {
		return min(count, fitting.(int))
	}
	return count
}

// Probe implements drivers.Config.
func (c *Config) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	queue, exchange := &c.Topic.Queue, c.Topic.Exchange
	var state amqp.Queue
	err := c.visit(ctx, sub, func(channel *amqp.Channel) (err error) {
		if exchange != nil && exchange.Passive {
			if err := exchange.find(channel); err != nil {
				return err
			}
		}
		state, err = queue.inspect(channel)
		return err
	})
	if code, _ := drivers.Classify(err); code == codeFindQueue && !queue.Passive && hasReplyCode(err, amqp.NotFound) {
		return fmt.Sprintf("the queue %q, which will be created", queue.Name), nil
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("the head of the queue %q, which has %d messages ready and %d consumers", queue.Name, state.Messages, state.Consumers), nil
}

// visit runs a call on a connection of its own.
func (c *Config) visit(ctx context.Context, sub drivers.Subscription, call func(*amqp.Channel) error) error {
	l, err := c.Connection.dial(ctx, sub.Env, sub.ReplicaName()+"-probe", nil)
	if err != nil {
		return err
	}
	defer func() { _ = l.close(ctx) }()
	defer l.breakWhenDone(ctx)()
	return l.try(call)
}
