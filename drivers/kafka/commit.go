package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

// SettlesAhead implements drivers.Consumer: an offset commits all below it.
func (c *consumer) SettlesAhead() bool { return false }

// Window implements drivers.Windowed: fetching never waits for commits.
func (c *consumer) Window() int { return math.MaxInt }

// Settle implements drivers.Consumer. It leaves the commit to keepCommitting.
func (c *consumer) Settle(_ context.Context, acks drivers.Acks) error {
	if c.membership.Err() != nil {
		return context.Cause(c.membership)
	}
	c.mu.Lock()
	for _, receipt := range acks.Prefix {
		if p := c.numbered[receipt.Partition]; p != nil {
			p.settled = receipt.Offset + 1
		}
	}
	c.mu.Unlock()
	c.wakeCommitter()
	return nil
}

func (c *consumer) wakeCommitter() { c.moved.Send() }

// keepCommitting commits at once after a quiet spell, and at intervals under load.
func (c *consumer) keepCommitting() {
	for {
		select {
		case <-c.moved:
		case <-c.reading.Done():
			return
		}
		// Not on reading: a commit cut short by Close might land after Close's own.
		if err := c.flush(c.membership); err != nil {
			c.fail(err)
			return
		}
		if !wait.Sleep(c.reading, c.group.settings.CommitInterval.Std()) {
			return
		}
	}
}

// flush commits all that is finished, and waits out a rebalance to do so.
func (c *consumer) flush(ctx context.Context) error {
	for {
		err := c.commit(ctx)
		if err == nil {
			return nil
		}
		if !errors.Is(err, kerr.RebalanceInProgress) && !errors.Is(err, kerr.IllegalGeneration) {
			err = c.groupFailure(err, "committing to")
			if errors.Is(err, drivers.ErrTakenOver) || errors.Is(err, kerr.UnknownMemberID) {
				c.resign(err)
			}
			return cmp.Or(context.Cause(c.membership), err)
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) {
			return c.groupFailure(err, "committing to")
		}
	}
}

func (c *consumer) commit(ctx context.Context) (err error) {
	select {
	case c.committing <- struct{}{}:
		defer func() { <-c.committing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(c.uncommitted()) == 0 {
		return nil
	}
	// A commit before the join would count as one from outside the group.
	if err := c.await(ctx, c.joined); err != nil {
		return err
	}
	due := c.uncommitted()
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for p, offset := range due {
		put(offsets, p.partitionID, kgo.EpochOffset{Epoch: -1, Offset: offset})
	}
	c.group.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failed error) {
		if err = failed; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, offset := range due {
		p.committed = offset
	}
	return nil
}

func (c *consumer) uncommitted() map[*partition]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := map[*partition]int64{}
	for _, p := range c.numbered {
		if offset := p.finished(); offset != p.committed && offset != unknown {
			due[p] = offset
		}
	}
	return due
}
