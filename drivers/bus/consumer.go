package bus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
	"subfleet/message"
)

const (
	// senderHeader tells a handler which client published a message.
	senderHeader = "bus-sender"
	// fetchMessages is large since each fetch must step over all that is held.
	fetchMessages = 1000
)

// consumer reads a subscriber's queues, one for each topic. A queue holds a copy
// of each message, which is a row that refers to it.
type consumer struct {
	settings subscribeTopic
	sub      drivers.Subscription
	topics   map[int32]string
	watcher  *watcher
	release  func()
	// woken has a signal when there may be something to fetch.
	woken wait.Signal
	// caughtUp means that the last fetch left nothing behind.
	caughtUp atomic.Bool

	// Only Receive uses these.
	fetched   []db.BusDelivery
	partition int32

	mu sync.Mutex
	// held is what was fetched and not yet deleted, by message.
	held map[int64]copyKey
	// unsettled counts those of them that Receive has returned.
	unsettled int64
}

// copyKey is what, with the message, identifies a copy.
type copyKey struct{ queue, priority int32 }

func newConsumer(ctx context.Context, settings subscribeTopic, sub drivers.Subscription, queues []db.BusSubscription) (*consumer, error) {
	c := &consumer{settings: settings, sub: sub, topics: map[int32]string{}, woken: wait.NewSignal(), held: map[int64]copyKey{}}
	for _, queue := range queues {
		c.topics[queue.ID] = queue.Topic
	}
	var err error
	if c.watcher, c.release, err = acquireWatcher(ctx, sub.Env); err != nil {
		return nil, err
	}
	c.watcher.add(c)
	c.woken.Send()
	return c, nil
}

func (c *consumer) isCallback() bool { return c.settings.Client != "" }

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	if err := c.awaitFetch(ctx, fetchMessages); err != nil {
		return 0, fmt.Errorf("reading from the bus: %w", err)
	}
	return c.handOver(into), nil
}

func (c *consumer) handOver(into []message.Message) int {
	n := min(len(into), len(c.fetched))
	for i := range n {
		into[i] = c.message(&c.fetched[i])
	}
	clear(c.fetched[:n])
	c.fetched = c.fetched[n:]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsettled += int64(n)
	return n
}

func (c *consumer) heldMessages() []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.held))
}

// awaitFetch waits until something is fetched.
func (c *consumer) awaitFetch(ctx context.Context, most int32) error {
	for len(c.fetched) == 0 {
		select {
		case <-c.woken:
		case <-c.watcher.ended:
			return cmp.Or(c.watcher.failure, drivers.ErrClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := c.fetch(ctx, most); err != nil {
			c.woken.Send()
			return err
		}
	}
	return nil
}

func (c *consumer) fetch(ctx context.Context, most int32) error {
	wanted := db.FirstBusCopiesParams{Held: c.heldMessages(), Most: most, MostBytes: int64(c.sub.Buffer())}
	c.caughtUp.Store(false)
	err := c.watcher.query(ctx, func(ctx context.Context, queries *db.Queries) (err error) {
		if wanted.Queues, err = c.dueQueues(ctx, queries); err == nil {
			c.fetched, err = queries.FirstBusCopies(ctx, wanted)
		}
		return err
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes := 0
	for i := range c.fetched {
		row := &c.fetched[i]
		c.held[row.MessageID] = copyKey{row.QueueID, row.Priority}
		bytes += len(row.Key) + len(row.Body) + len(row.Attachment) + len(row.ContentType) + len(row.Tags)
	}
	if len(c.fetched) == int(wanted.Most) || int64(bytes) >= wanted.MostBytes {
		c.woken.Send()
	} else {
		c.caughtUp.Store(true)
	}
	return nil
}

// dueQueues leaves out the subscriptions that may not be called back at present.
func (c *consumer) dueQueues(ctx context.Context, queries *db.Queries) (due []int32, err error) {
	if !c.isCallback() {
		return slices.Collect(maps.Keys(c.topics)), nil
	}
	queues, err := queries.ListBusQueuesOfClient(ctx, c.settings.Client)
	for _, queue := range queues {
		if c.topics[queue.ID] != "" && queue.Status == bus.Live {
			due = append(due, queue.ID)
		}
	}
	return due, err
}

func (c *consumer) message(row *db.BusDelivery) message.Message {
	found := bus.NewCopy(row, c.topics[row.QueueID])
	id := found.ID
	if !c.isCallback() {
		id = id.OfMessage()
	}
	msg := message.Message{
		ID: id.String(), Topic: found.Topic, Key: found.Key, Time: found.PublishedAt,
		Receipt: message.Receipt{Partition: c.partition, Offset: row.MessageID},
	}
	msg.Body, msg.ContentType = found.Encode(c.settings.Encoding)
	// The envelopes hold the attachment, and the tags, which might not fit in a request's headers.
	if c.settings.Encoding == bus.AsBody || c.settings.Encoding == bus.AsRembus {
		if len(found.Attachment) > 0 {
			c.sub.Events.Gap(1, fmt.Sprintf("the encoding %s has no place for a message's attachment; choose envelope to get it", c.settings.Encoding))
		}
		msg.Headers = slices.DeleteFunc(found.Tags, func(tag message.Header) bool { return tag.Name == senderHeader })
		if found.Sender != "" {
			msg.Headers = append(msg.Headers, message.Header{Name: senderHeader, Value: []byte(found.Sender)})
		}
	}
	return msg
}

func (*consumer) SettlesAhead() bool { return true }

func (c *consumer) Settle(ctx context.Context, acks drivers.Acks) error {
	var copies db.AcknowledgeBusCopiesParams
	c.mu.Lock()
	for _, receipt := range slices.Concat(acks.Prefix, acks.Ahead) {
		if at, held := c.held[receipt.Offset]; held {
			copies.Queues, copies.Priorities = append(copies.Queues, at.queue), append(copies.Priorities, at.priority)
			copies.Messages = append(copies.Messages, receipt.Offset)
		}
	}
	c.mu.Unlock()
	err := c.watcher.query(ctx, func(ctx context.Context, queries *db.Queries) error { return queries.AcknowledgeBusCopies(ctx, copies) })
	if err != nil {
		return fmt.Errorf("removing copies from the bus: %w", err)
	}
	// Only now, or a fetch under way could return them again.
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, msg := range copies.Messages {
		delete(c.held, msg)
	}
	c.unsettled = max(c.unsettled-int64(len(copies.Messages)), 0)
	return nil
}

// Lag asks nothing of the database while the subscriber keeps up.
func (c *consumer) Lag(ctx context.Context) (lag int64, err error) {
	if c.caughtUp.Load() && len(c.woken) == 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		return int64(len(c.held)) - c.unsettled, nil
	}
	err = c.watcher.query(ctx, func(ctx context.Context, queries *db.Queries) (err error) {
		lag, err = queries.SumBusDepths(ctx, slices.Collect(maps.Keys(c.topics)))
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(lag-c.unsettled, 0), err
}

func (c *consumer) Close(context.Context, drivers.Departure) error {
	c.watcher.remove(c)
	c.release()
	return nil
}
