package rabbitmq

import (
	"cmp"
	"context"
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
	gate     *gate
	acks     acknowledger
	prefetch int
	running  sync.WaitGroup
	// asking is set while a question about the lag is unanswered.
	asking atomic.Bool
	// fitted runs fitPrefetch before the inbox is emptied, by pump or by Close.
	fitted sync.Once
}

// pump empties the library's buffer as it fills, so that the gate sees all
// that is held.
func (c *consumer) pump(deliveries <-chan amqp.Delivery, closed <-chan *amqp.Error, cancelled <-chan string) {
	for delivery := range deliveries {
		c.acks.delivered.Store(int64(delivery.DeliveryTag))
		c.inbox.Put(toMessage(&delivery))
	}
	c.fitted.Do(c.fitPrefetch)
	queue := c.config.Topic.Queue.Name
	if _, byBroker := <-cancelled; byBroker {
		c.inbox.Fail(drivers.Errorf(codeCancelled, "the broker cancelled the subscription: the queue %q was deleted or is unavailable", queue))
	} else {
		c.inbox.Fail(drivers.Errorf(codeLost, "the subscription to the queue %q was lost: %w", queue, cmp.Or(<-closed, amqp.ErrClosed)))
	}
	c.gate.recheck()
}

// fitPrefetch lowers the next connection's prefetch if the broker dropped this
// one for not reading.
func (c *consumer) fitPrefetch() {
	if c.gate.shut.Load() && c.link.IsClosed() {
		fittingPrefetch.Store(c.sub.ReplicaName(), max(int(c.acks.outstanding())-c.gate.excess(), 1))
	}
}

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	n, err := c.inbox.Receive(ctx, into)
	c.gate.recheck()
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
	if c.acks.settled.Load() > 0 && c.inbox.Err() == nil {
		fittingPrefetch.Delete(c.sub.ReplicaName())
	}
	c.fitted.Do(c.fitPrefetch)
	c.inbox.Fail(drivers.ErrClosed)
	c.gate.shut.Store(false)
	c.gate.recheck()
	defer c.link.breakWhenDone(ctx)()
	// The broker answers this after it has taken the acknowledgements before it.
	if err := c.acks.channel.Close(); err != nil {
		c.link.abort()
		return drivers.Errorf(codeCloseChannel, "closing the channel: %w", err)
	}
	return c.link.close(ctx)
}
