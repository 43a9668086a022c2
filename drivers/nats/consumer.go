package nats

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/message"
)

const (
	// leastSize is what a message is taken to weigh, for bounding their number.
	leastSize = 128
	// reportAfter turns a flood of dropped messages into a few reports.
	reportAfter = 250 * time.Millisecond

	headerReplyTo = "Nats-Reply-To"
)

type consumer struct {
	subjects         []string
	events           drivers.Events
	log              *slog.Logger
	inbox            *drivers.Inbox
	release, unwatch func()
	conn             *natsconn.Conn
	bufferBytes      int
	// group is the queue group that it reads in, if any, and ownGroup the one that replicas form.
	group, ownGroup string

	mu            sync.Mutex
	subscriptions []*nats.Subscription
	// dropped counts what the inbox had no room for, and reported what Events
	// has heard of, the library's own drops included.
	dropped, reported int64
	report            *time.Timer
	closed            bool
}

// Subscribe implements drivers.Config.
func (c *Config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	return c.subscribeIn(ctx, sub, c.groupOf(sub))
}

// groupOf is the queue group that a replica reads in, if any.
func (c *Config) groupOf(sub drivers.Subscription) string {
	if c.Topic.QueueGroup == "" && max(sub.Replicas, sub.MaxReplicas) > 1 {
		return sub.DurableName()
	}
	return c.Topic.QueueGroup
}

func (c *Config) subscribeIn(ctx context.Context, sub drivers.Subscription, group string) (drivers.Consumer, error) {
	conn, release, err := c.Connection.Acquire(ctx, sub.Env)
	if err != nil {
		return nil, err
	}
	reader := &consumer{
		subjects: c.Topic.Subjects, events: sub.Events, log: sub.Log, release: release,
		conn: conn, bufferBytes: sub.BufferBytes, group: group, ownGroup: sub.DurableName(),
		inbox: drivers.NewInbox(max(sub.Window, sub.BufferBytes/leastSize), sub.BufferBytes),
	}
	reader.unwatch = conn.Watch(reader)
	if err := reader.subscribe(ctx, nil); err != nil {
		_ = reader.Close(ctx, drivers.Leaving)
		return nil, drivers.Errorf(natsconn.CodeSubscribe, "subscribing: %w", err)
	}
	return reader, nil
}

// subscribe ends each subscription in replaced just after its successor has begun.
func (c *consumer) subscribe(ctx context.Context, replaced []*nats.Subscription) error {
	conn := c.conn
	earlier := conn.LastError()
	for i, subject := range c.subjects {
		subscription, err := conn.QueueSubscribe(subject, c.group, c.accept)
		if err == nil && replaced != nil {
			err = replaced[i].Drain()
		}
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.subscriptions = append(c.subscriptions, subscription)
		c.mu.Unlock()
		// accept never blocks, so this only matters when the CPU is short.
		if err := subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, max(c.bufferBytes, int(conn.MaxPayload()))); err != nil {
			return err
		}
	}
	if err := conn.Sync(ctx); err != nil {
		return err
	}
	// The server does not say whose subscription was one too many, so all that
	// are in doubt try again, on a new connection.
	if err := conn.LastError(); errors.Is(err, nats.ErrMaxSubscriptionsExceeded) || !errors.Is(err, earlier) && c.isDenied(err) {
		return err
	}
	return nil
}

func (c *consumer) isDenied(err error) bool {
	return slices.ContainsFunc(c.subjects, func(subject string) bool { return natsconn.Denies(err, subject, false) })
}

// accept drops what there is no room for: waiting would only move the backlog
// into the library, or hold up the others on the connection.
func (c *consumer) accept(msg *nats.Msg) {
	defer drivers.Recover(c.log, c.inbox.End)
	received := natsconn.ToMessage(msg)
	if msg.Reply != "" {
		received.Headers = append(received.Headers, message.Header{Name: headerReplyTo, Value: []byte(msg.Reply)})
	}
	if !c.inbox.Offer(received) {
		c.drop(1)
	}
}

func (c *consumer) drop(count int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropped += count
	if c.report == nil && !c.closed {
		c.report = time.AfterFunc(reportAfter, func() {
			defer drivers.Recover(c.log, c.inbox.End)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reportDrops()
		})
	}
}

func (c *consumer) reportDrops() {
	total := c.dropped
	for _, subscription := range c.subscriptions {
		count, _ := subscription.Dropped()
		total += int64(count)
	}
	if total > c.reported && !c.closed {
		c.events.Gap(total-c.reported, "messages came faster than they were handled, and the buffer was full")
		c.reported = total
	}
	c.report = nil
}

func (c *consumer) Lost(err error) {
	c.events.Gap(0, "the connection was lost, and with it what is published until it is back")
	c.inbox.End(err)
}

func (c *consumer) Trouble(err error) {
	switch {
	case errors.Is(err, nats.ErrSlowConsumer):
		c.drop(0)
	case c.isDenied(err):
		c.inbox.End(drivers.Errorf(natsconn.CodeSubscribe, "subscribing: %w", err))
	}
}

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	return c.inbox.Receive(ctx, into)
}

func (*consumer) Settle(context.Context, drivers.Acks) error { return nil }

// Window implements drivers.Windowed: the server waits for nothing.
func (*consumer) Window() int { return math.MaxInt }

func (*consumer) SettlesAhead() bool { return true }

func (c *consumer) Lag(context.Context) (int64, error) {
	held, _ := c.inbox.Held()
	return int64(held), nil
}

func (c *consumer) Close(context.Context, drivers.Departure) error {
	c.unwatch()
	defer c.release()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.report != nil {
		c.report.Stop()
	}
	c.reportDrops()
	c.closed = true
	for _, subscription := range c.subscriptions {
		// This fails only if the connection has gone, and the subscription with it.
		_ = subscription.Unsubscribe()
	}
	if held, _ := c.inbox.Held(); held > 0 {
		c.events.Gap(int64(held), "the subscriber stopped or moved before it had handled them")
	}
	c.inbox.Fail(drivers.ErrClosed)
	return nil
}
