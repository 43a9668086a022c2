package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

// Lag implements drivers.Lagger. While the inbox is full, up to the rest of the
// prefetch has left the queue and is unread. The lag is then given only if that
// cannot change it by more than a hundredth.
func (c *consumer) Lag(ctx context.Context) (int64, error) {
	delivered := c.acks.delivered.Load()
	state, err := c.queueState(ctx)
	if err != nil {
		return 0, err
	}
	if state.Consumers == 0 {
		// A quorum queue without a leader claims to be empty, and forgets even this consumer.
		return 0, drivers.ErrLagUnknown
	}
	c.observeBacklog(state, delivered)
	held, _ := c.inbox.Held()
	lag := int64(state.Messages + held)
	if c.heldWhenFull.Load() == 0 {
		return lag, nil
	}
	// One more message is read, and waits for room.
	if lag++; 100*(int64(c.prefetch)-c.acks.outstanding()) > lag {
		return 0, drivers.ErrLagUnknown
	}
	return lag, nil
}

// queueState asks on a new connection if the answer would lie behind unread messages.
func (c *consumer) queueState(ctx context.Context) (state amqp.Queue, err error) {
	queue := &c.config.Topic.Queue
	if c.heldWhenFull.Load() > 0 || c.asking.Swap(true) {
		err = c.config.withOwnConnection(ctx, c.sub, func(l *link) error {
			state, err = queue.state(l)
			return err
		})
		return state, err
	}
	type answer struct {
		state amqp.Queue
		err   error
	}
	// The library cannot give up on a call, other than by closing the connection.
	answered := make(chan answer, 1)
	c.start(func() {
		state, err := queue.state(c.link)
		c.asking.Store(false)
		answered <- answer{state, err}
	})
	select {
	case a := <-answered:
		return a.state, a.err
	case <-ctx.Done():
		return state, ctx.Err()
	}
}

// Held implements drivers.Holder.
func (c *consumer) Held() (messages, bytes int) { return c.inbox.Held() }
