package rabbitmq

import (
	"context"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/internal/wait"
)

// RabbitMQ tells no consumer that it has dropped a message. But a queue's only
// consumer knows how many waited for it, and so notices when there are fewer.
// Messages that are published meanwhile hide as many that were dropped.

// firstDeliveries is how long a queue's messages get to reach a new consumer.
const firstDeliveries = 250 * time.Millisecond

// backlog counts the messages that a connection has been delivered or is yet to be.
type backlog struct {
	mu      sync.Mutex
	atLeast int64
}

// watchesBacklog is false where other consumers may take messages, or the worker counts the gaps.
func (c *consumer) watchesBacklog() bool { return c.sub.Ordered && c.config.Traits().Lossy == "" }

func (c *consumer) reportDropped(count int64) {
	if count > 0 {
		c.sub.Events.Gap(count, fmt.Sprintf("messages left the queue %q unread: by its TTL, length or delivery limit, by a purge, "+
			"to another consumer, or in a restart of the broker if they were not persistent", c.config.Topic.Queue.Name))
	}
}

// observeBacklog takes the queue's state, and the count of deliveries from before it was asked for.
func (c *consumer) observeBacklog(state amqp.Queue, deliveredBefore int64) {
	if !c.watchesBacklog() {
		return
	}
	b := &c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if state.Consumers > 1+c.note.Discounted {
		b.atLeast = 0
		return
	}
	// A whole prefetch may be on its way.
	atMost := int64(state.Messages) + c.acks.settled.Load() + int64(c.prefetch)
	c.reportDropped(b.atLeast - atMost)
	b.atLeast = max(min(b.atLeast, atMost), int64(state.Messages)+deliveredBefore)
}

// leftWaiting is the least that the queue should hold once this consumer has gone.
func (c *consumer) leftWaiting() int64 {
	if !c.watchesBacklog() {
		return 0
	}
	c.backlog.mu.Lock()
	defer c.backlog.mu.Unlock()
	return max(c.backlog.atLeast, c.acks.delivered.Load()) - c.acks.settled.Load()
}

// compareBacklog follows the start of consuming. It takes what the last consumer
// left waiting, and the queue's state from just before this one.
func (c *consumer) compareBacklog(ctx context.Context, left int64, before amqp.Queue) {
	if !c.watchesBacklog() || before.Consumers > 0 {
		return
	}
	found := int64(before.Messages)
	if found == 0 && left > 0 {
		// A quorum queue without a leader claims to be empty. By now it has one.
		wait.Sleep(ctx, firstDeliveries)
		state, err := c.queueState(ctx)
		if err != nil || state.Consumers == 0 || c.heldWhenFull.Load() > 0 {
			return
		}
		found = int64(state.Messages) + c.acks.delivered.Load()
	}
	c.reportDropped(left - found)
	c.backlog.atLeast = int64(before.Messages)
}
