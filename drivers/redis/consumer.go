package redis

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
	"subfleet/message"
)

// errandTimeout bounds a command that Close waits for. It is short because Close
// cannot interrupt a shared connection.
const errandTimeout = time.Second

// consumer has a reader for each stream, whose index is its messages' partition.
// Only the readers block, so all else goes over the shared connections.
type consumer struct {
	*drivers.Inbox
	release func()
	readers []*reader
	// generations is the subscriber's note, and nil unless this consumer keeps it.
	generations map[string]generation
	// received counts the messages that Receive has returned and that are not settled.
	received atomic.Int64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Subscribe implements drivers.Config.
func (c *StreamsConfig) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	server, release, err := c.Connection.acquire(ctx, sub.Env)
	if err != nil {
		return nil, err
	}
	background, stop := context.WithCancel(context.Background())
	// Half of the memory is for the inbox, and half for the fetches on their way to it.
	consumer := &consumer{Inbox: drivers.NewRationedInbox(sub.Window, func() int { return sub.Buffer() / 2 }), release: release, stop: stop}
	groups, err := c.groups(server, sub)
	if err == nil {
		err = consumer.openReaders(ctx, &c.Topic, sub, groups)
	}
	if err != nil {
		_ = consumer.Close(ctx, drivers.Moving)
		return nil, err
	}
	for _, r := range consumer.readers {
		consumer.running.Go(func() {
			defer drivers.Recover(sub.Log, consumer.Fail)
			fail := func(err error) {
				if background.Err() == nil {
					consumer.Fail(r.failure("reading", err))
				}
			}
			// A reader that waits for room in the inbox would not notice a failover.
			defer context.AfterFunc(r.master.mastership.ctx, func() { fail(redis.ErrClosed) })()
			fail(r.run(background))
		})
	}
	consumer.running.Go(func() {
		defer drivers.Recover(sub.Log, consumer.Fail)
		every(background, min(c.Topic.ClaimAfter.Std()/4, markerInterval), func() {
			for _, r := range consumer.readers {
				consumer.showPresence(background, r)
			}
		})
	})
	return consumer, nil
}

// openReaders joins each group. The first replica keeps the note of their generations.
func (c *consumer) openReaders(ctx context.Context, topic *StreamsTopic, sub drivers.Subscription, groups []group) error {
	note, noted := generationsNote(groups[0].name), map[string]generation{}
	_, noteErr := sub.Notes.Load(ctx, note, &noted)
	current := maps.Clone(noted)
	for i, g := range groups {
		r := &reader{group: g, topic: topic, inbox: c.Inbox, partition: int32(i)}
		r.replicas.Store(int32(sub.Replicas))
		var err error
		if current[g.stream], err = r.join(ctx, noted[g.stream], noteErr); err == nil {
			err = r.open(ctx, func() int { return sub.Buffer() / 2 / len(groups) })
		}
		if err != nil {
			return r.setupFailure("joining", err)
		}
		c.readers = append(c.readers, r)
	}
	if sub.Replica > 0 || noteErr != nil {
		return nil
	}
	for _, r := range c.readers {
		former, now := noted[r.stream], current[r.stream]
		if former.Number > 0 && former.Number != now.Number {
			r.reportNewGeneration()
		} else if err := r.checkForRollback(ctx, now.Newest); err != nil {
			return r.setupFailure("joining", err)
		}
		// A loss is reported once.
		now.Newest = ""
		current[r.stream] = now
	}
	c.generations = current
	if maps.Equal(current, noted) {
		return nil
	}
	return sub.Notes.Save(ctx, note, current)
}

// saveNewest lets the next owner tell whether Redis has lost entries meanwhile.
func (c *consumer) saveNewest(ctx context.Context) {
	changed := false
	for _, r := range c.readers {
		if now, newest := c.generations[r.stream], r.newest.Load(); newest != nil && c.generations != nil {
			now.Newest = newest.String()
			c.generations[r.stream], changed = now, true
		}
	}
	if !changed {
		return
	}
	first := c.readers[0]
	if err := first.sub.Notes.Save(ctx, generationsNote(first.name), c.generations); err != nil {
		first.sub.Log.Debug("could not note the newest entries", "error", err)
	}
}

// showPresence tells other consumers and fleets that this one is alive. It may
// fail, as the next turn goes on where it stopped.
func (c *consumer) showPresence(ctx context.Context, r *reader) {
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	// Two fleets get in together only if they start at once, or one was cut off.
	err := r.refuseOtherFleet(ctx)
	if errors.Is(err, drivers.ErrOtherFleet) {
		c.Fail(r.setupFailure("reading", err))
		return
	}
	if err = errors.Join(err, r.touchMarkers(ctx), r.keepHeld(ctx), r.lookAtEnd(ctx)); err != nil && c.Err() == nil {
		r.sub.Log.Warn("could not mark the group and its pending entries as in use", "stream", r.stream, "error", err)
	}
}

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	n, err := c.Inbox.Receive(ctx, into)
	c.received.Add(int64(n))
	return n, err
}

func (c *consumer) SettlesAhead() bool { return true }

// Window implements drivers.Windowed: Redis sets no limit on pending entries.
func (c *consumer) Window() int { return math.MaxInt }

// Settle takes one round trip for each master.
func (c *consumer) Settle(ctx context.Context, acks drivers.Acks) error {
	ids := make([][]string, len(c.readers))
	for _, receipts := range [][]message.Receipt{acks.Prefix, acks.Ahead} {
		for _, receipt := range receipts {
			ids[receipt.Partition] = append(ids[receipt.Partition], receipt.Ref)
		}
	}
	defer c.received.Add(-int64(len(acks.Prefix) + len(acks.Ahead)))
	pipelines := map[*node]redis.Pipeliner{}
	for i, r := range c.readers {
		if len(ids[i]) == 0 {
			continue
		}
		if pipelines[r.master] == nil {
			pipelines[r.master] = r.master.Pipeline()
		}
		pipelines[r.master].XAck(ctx, r.stream, r.name, ids[i]...)
		r.unsettled.Add(-int64(len(ids[i])))
	}
	for master, pipeline := range pipelines {
		if err := runPipeline(ctx, pipeline); err != nil {
			return failure("acknowledging entries", c.readers[0].server.noteFailure(master.explain(err)))
		}
	}
	return nil
}

// Close has nothing to flush, as Settle waits for its answer. The consumer stays
// in the group: deleting it would drop its pending entries.
func (c *consumer) Close(ctx context.Context, why drivers.Departure) error {
	c.stop()
	c.Fail(drivers.ErrClosed)
	for _, r := range c.readers {
		r.conn.close()
	}
	c.running.Wait()
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	c.saveNewest(ctx)
	if why == drivers.Leaving {
		for _, r := range c.readers {
			// A fleet that is restored elsewhere can then start at once. If this fails, it waits.
			_ = r.master.XGroupDelConsumer(ctx, r.stream, r.name, r.fleetMarker()).Err()
		}
	}
	c.release()
	return nil
}
