package redis

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
	"subfleet/message"
)

// consumer has a reader for each stream, whose index is its messages' partition.
// Only the readers block, so all else goes over the shared connections.
type consumer struct {
	*drivers.Inbox
	server  *server
	release func()
	readers []*reader
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Subscribe implements drivers.Config.
func (c *StreamsConfig) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	server, release, err := c.Connection.acquire(ctx, sub.Env)
	if err != nil {
		return nil, err
	}
	background, stop := context.WithCancel(context.Background())
	// Half of the memory is for the inbox, and half for the fetches on their way to it.
	consumer := &consumer{Inbox: drivers.NewInbox(sub.Window, sub.BufferBytes/2), server: server, release: release, stop: stop}
	for i, stream := range c.Topic.Streams {
		r := &reader{
			group: c.group(server, sub, stream), sub: sub, topic: &c.Topic, inbox: consumer.Inbox,
			partition: int32(i), budget: sub.BufferBytes / 2 / len(c.Topic.Streams),
		}
		if err := r.open(ctx); err != nil {
			_ = consumer.Close(ctx, drivers.Leaving)
			return nil, r.setupFailure("joining", err)
		}
		consumer.readers = append(consumer.readers, r)
	}
	for _, r := range consumer.readers {
		consumer.running.Go(func() {
			if err := r.run(background); background.Err() == nil {
				consumer.Fail(failure("reading "+r.String(), server.failed(err)))
			}
		})
	}
	consumer.running.Go(func() {
		every(background, c.Topic.ClaimAfter.Std()/4, func() { consumer.keepHeld(background) })
	})
	return consumer, nil
}

// keepHeld may fail, as the next turn goes on where it stopped. Its time is short
// because Close waits for it, and cannot interrupt a shared connection.
func (c *consumer) keepHeld(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, r := range c.readers {
		if err := r.keepHeld(ctx); err != nil && c.Err() == nil {
			r.sub.Log.Warn("could not mark pending entries as in use", "stream", r.stream, "error", err)
		}
	}
}

func (c *consumer) SettlesAhead() bool { return true }

// Window implements drivers.Windowed: Redis sets no limit on pending entries.
func (c *consumer) Window() int { return math.MaxInt }

func (c *consumer) Settle(ctx context.Context, acks drivers.Acks) error {
	commands := make([][]any, len(c.readers))
	for _, receipts := range [][]message.Receipt{acks.Prefix, acks.Ahead} {
		for _, receipt := range receipts {
			command := &commands[receipt.Partition]
			if *command == nil {
				r := c.readers[receipt.Partition]
				*command = append(make([]any, 0, 3+len(receipts)), "xack", r.stream, r.name)
			}
			*command = append(*command, receipt.Ref)
		}
	}
	_, err := c.server.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
		for i, command := range commands {
			if command != nil {
				pipeline.Do(ctx, command...)
				c.readers[i].unsettled.Add(int64(3 - len(command)))
			}
		}
		return nil
	})
	if err != nil {
		return failure("acknowledging entries", c.server.failed(err))
	}
	return nil
}

// Lag implements drivers.Lagger.
func (c *consumer) Lag(ctx context.Context) (int64, error) {
	held, _ := c.Held()
	lag := int64(held)
	for _, r := range c.readers {
		behind, err := r.lag(ctx)
		if err != nil {
			return 0, failure("measuring the lag of "+r.String(), err)
		}
		lag += behind
	}
	return lag, nil
}

// Close has nothing to flush, as Settle waits for its answer. The consumer stays
// in the group: deleting it would drop its pending entries.
func (c *consumer) Close(context.Context, drivers.Departure) error {
	c.stop()
	c.Fail(drivers.ErrClosed)
	for _, r := range c.readers {
		_ = r.client.Close()
	}
	c.running.Wait()
	c.release()
	return nil
}
