package rabbitmq

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// gatePoll is how often a question looks whether the gate has shut on its answer.
const gatePoll = 50 * time.Millisecond

func (c *consumer) Lag(ctx context.Context) (int64, error) {
	ready, err := c.countReady(ctx)
	held, _ := c.inbox.Held()
	lag := int64(ready + held)
	if ready > 0 && c.gate.shut.Load() {
		// The broker has used up the prefetch, and the rest of it is unread.
		lag += max(0, int64(c.prefetch)-c.acks.outstanding())
	}
	return lag, err
}

// countReady asks on our own connection, or on a new one if the answer would lie
// behind the shut gate.
func (c *consumer) countReady(ctx context.Context) (int, error) {
	type answer struct {
		state amqp.Queue
		err   error
	}
	ask := func(through func(func(*amqp.Channel) error) error) (a answer) {
		a.err = through(func(channel *amqp.Channel) (err error) {
			a.state, err = c.config.Topic.Queue.inspect(channel)
			return err
		})
		return a
	}
	if !c.gate.shut.Load() && !c.asking.Swap(true) {
		answered := make(chan answer, 1)
		c.running.Go(func() {
			a := ask(c.link.try)
			c.asking.Store(false)
			answered <- a
		})
		for open := true; open; {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			case a := <-answered:
				return a.state.Messages, a.err
			case <-time.After(gatePoll):
				open = !c.gate.shut.Load()
			}
		}
	}
	a := ask(func(call func(*amqp.Channel) error) error { return c.config.visit(ctx, c.sub, call) })
	return a.state.Messages, a.err
}
