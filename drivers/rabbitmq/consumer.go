package rabbitmq

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

type consumer struct {
	config   *Config
	sub      drivers.Subscription
	link     *link
	inbox    *drivers.Inbox
	acks     acknowledger
	backlog  backlog
	prefetch int
	note     note
	running  sync.WaitGroup
	// asking is set while a question about the lag is unanswered.
	asking atomic.Bool
	// heldWhenFull is how many unacknowledged messages have filled the memory,
	// or 0 while the inbox has room.
	heldWhenFull atomic.Int64
	// unblocked is set once a closed socket has lifted the inbox's limit.
	unblocked atomic.Bool
	gate      gate
}

// start runs a goroutine that Close waits for.
func (c *consumer) start(run func()) {
	c.running.Go(func() {
		defer drivers.Recover(c.sub.Log, c.inbox.Fail)
		run()
	})
}

// deliver waits for room in the inbox. Nothing reads the socket meanwhile.
func (c *consumer) deliver(msg message.Message) {
	if !c.gate.admits() {
		return
	}
	held := c.acks.outstanding()
	c.acks.delivered.Store(msg.Receipt.Offset)
	if c.inbox.Offer(msg) || c.inbox.Err() != nil {
		return
	}
	c.heldWhenFull.Store(max(held, 1))
	if c.inbox.Put(msg) && !c.unblocked.Load() {
		c.heldWhenFull.Store(0)
	}
}

// unblockWhenClosed lets the library's reader go on, so that it notices a
// closed socket and ends the calls that wait for the broker.
func (c *consumer) unblockWhenClosed() {
	context.AfterFunc(c.link.socket.open, func() {
		c.unblocked.Store(true)
		c.inbox.Grow(math.MaxInt32)
	})
}

// awaitEnd tells Receive why the subscription has ended.
func (c *consumer) awaitEnd(closed <-chan *amqp.Error, cancelled <-chan string) {
	queue := c.config.Topic.Queue.Name
	if _, byBroker := <-cancelled; byBroker {
		c.inbox.Fail(drivers.Errorf(codeCancelled, "the broker cancelled the subscription: the queue %q was deleted or is unavailable", queue))
	} else {
		c.inbox.Fail(drivers.Errorf(codeLost, "the subscription to the queue %q was lost: %w", queue, cmp.Or(<-closed, amqp.ErrClosed)))
	}
}

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	n, err := c.inbox.Receive(ctx, into)
	if n > 0 && c.config.Topic.AutoAck {
		receipts := make([]message.Receipt, n)
		for i := range receipts {
			receipts[i] = into[i].Receipt
		}
		// ctx only ends the wait for messages; these are already in hand.
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		if err := c.acknowledge(bounded, drivers.Acks{Prefix: receipts}); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (c *consumer) SettlesAhead() bool { return true }

// Window implements drivers.Windowed.
func (c *consumer) Window() int { return c.prefetch }

func (c *consumer) Settle(ctx context.Context, acks drivers.Acks) error {
	if c.config.Topic.AutoAck {
		return nil
	}
	return c.acknowledge(ctx, acks)
}

func (c *consumer) acknowledge(ctx context.Context, acks drivers.Acks) error {
	defer c.link.breakWhenDone(ctx)()
	if err := c.acks.settle(acks); err != nil {
		return cmp.Or(c.inbox.Err(), drivers.Errorf(codeLost, "acknowledging: %w", err))
	}
	return nil
}

// Close never cancels the consumer first: the next owner takes a count of zero
// consumers to mean that every message is back in the queue.
func (c *consumer) Close(ctx context.Context, _ drivers.Departure) error {
	defer c.running.Wait()
	next := note{Queue: c.note.Queue, Prefetch: c.nextPrefetch(), Waiting: c.leftWaiting(), lastConsumer: c.afterClose(false)}
	defer func() { c.saveNote(context.WithoutCancel(ctx), next) }()
	c.inbox.Fail(drivers.ErrClosed)
	defer c.link.breakWhenDone(ctx)()
	if c.acks.channel == nil {
		// It has failed to take over.
		return c.link.close(ctx)
	}
	wasOpen := !c.acks.channel.IsClosed()
	// The broker answers this after it has taken the acknowledgements before it.
	if err := c.acks.channel.Close(); err != nil {
		c.link.abort()
		return drivers.Errorf(codeCloseChannel, "closing the channel: %w", err)
	}
	if wasOpen {
		next.lastConsumer = c.afterClose(true)
	}
	return c.link.close(ctx)
}
