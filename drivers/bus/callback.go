package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
	"subfleet/message"
)

const (
	// pageLifetime is how long the copies of one fetch are offered. It bounds how late
	// a callback notices a more urgent copy, or one that the client has deleted.
	pageLifetime = 20 * time.Millisecond
	// recheckInterval is how soon a callback that keeps failing is given up,
	// once its copy was deleted or its subscription has ended.
	recheckInterval = 500 * time.Millisecond
)

// callback reads the queues of a client that is called back. It offers the engine
// one copy at a time, so that a more urgent one can overtake those behind it.
// Copies are still fetched and deleted by the page, and a page is soon out of date.
type callback struct {
	*consumer
	// settled has a signal when offered may have changed.
	settled wait.Signal

	// Only Receive uses these.
	pageExpires     time.Time
	offeredFromPage int32

	// The consumer's mu guards these.
	offered  *message.Receipt
	finished []message.Receipt
}

func newCallback(c *consumer) *callback {
	return &callback{consumer: c, settled: wait.NewSignal()}
}

func (c *callback) Receive(ctx context.Context, into []message.Message) (int, error) {
	err := c.awaitSettling(ctx)
	if err == nil && (len(c.fetched) == 0 || time.Now().After(c.pageExpires)) {
		err = c.fetchPage(ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("reading from the bus: %w", err)
	}
	c.offeredFromPage++
	n := c.handOver(into[:1])
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offered = new(into[0].Receipt)
	return n, nil
}

func (c *callback) offeredCopy() *message.Receipt {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offered
}

func (c *callback) awaitSettling(ctx context.Context) error {
	for offered := c.offeredCopy(); offered != nil; offered = c.offeredCopy() {
		select {
		case <-c.settled:
		case <-time.After(recheckInterval):
			if err := errors.Join(c.deleteFinished(ctx), c.withdrawIfStale(ctx, offered.Offset)); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// fetchPage fetches twice what was used of the last page, so that little is read in vain.
func (c *callback) fetchPage(ctx context.Context) error {
	if err := c.deleteFinished(ctx); err != nil {
		return err
	}
	most := min(max(2*c.offeredFromPage, 1), fetchMessages)
	c.mu.Lock()
	clear(c.held)
	c.fetched, c.unsettled, c.offeredFromPage = nil, 0, 0
	c.mu.Unlock()
	c.woken.Send()
	err := c.awaitFetch(ctx, most)
	c.pageExpires = time.Now().Add(pageLifetime)
	return err
}

// withdrawIfStale takes the offered copy back from the engine if it is no longer due.
func (c *callback) withdrawIfStale(ctx context.Context, msg int64) error {
	c.mu.Lock()
	at, held := c.held[msg]
	c.mu.Unlock()
	if !held {
		return nil
	}
	var found []db.BusDelivery
	err := c.watcher.query(ctx, func(ctx context.Context, queries *db.Queries) error {
		due, err := c.dueQueues(ctx, queries)
		if err == nil && slices.Contains(due, at.queue) {
			found, err = queries.FindBusCopy(ctx, db.FindBusCopyParams{QueueID: at.queue, MessageID: msg})
		}
		return err
	})
	if err != nil || len(found) > 0 {
		return err
	}
	c.sub.Events.Revoke([]int32{c.partition}, false)
	c.partition++
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offered = nil
	return nil
}

// Settle leaves the deleting to Receive and Close.
func (c *callback) Settle(_ context.Context, acks drivers.Acks) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offered != nil && (slices.Contains(acks.Prefix, *c.offered) || slices.Contains(acks.Ahead, *c.offered)) {
		c.finished, c.offered = append(c.finished, *c.offered), nil
		c.settled.Send()
	}
	return nil
}

func (c *callback) deleteFinished(ctx context.Context) error {
	c.mu.Lock()
	finished := c.finished
	c.mu.Unlock()
	if len(finished) == 0 {
		return nil
	}
	if err := c.consumer.Settle(ctx, drivers.Acks{Prefix: finished}); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = c.finished[len(finished):]
	return nil
}

func (c *callback) Close(ctx context.Context, why drivers.Departure) error {
	return errors.Join(c.deleteFinished(ctx), c.consumer.Close(ctx, why))
}
