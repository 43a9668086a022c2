package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

// SettlesAhead implements drivers.Consumer: an offset commits all below it.
func (c *consumer) SettlesAhead() bool { return false }

// CommitsOffsets implements drivers.OffsetCommitter.
func (c *consumer) CommitsOffsets() bool { return true }

// Window implements drivers.Windowed: fetching never waits for commits.
func (c *consumer) Window() int { return math.MaxInt }

// Settle implements drivers.Consumer. It leaves the commit to keepCommitting.
func (c *consumer) Settle(_ context.Context, acks drivers.Acks) error {
	if c.membership.Err() != nil {
		return context.Cause(c.membership)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, receipt := range acks.Prefix {
		if i+1 < len(acks.Prefix) && acks.Prefix[i+1].Partition == receipt.Partition {
			continue
		}
		if p := c.numbered[receipt.Partition]; p != nil {
			// take wrote the number.
			epoch, _ := strconv.Atoi(receipt.Ref)
			p.settled = place{receipt.Offset + 1, int32(epoch)}
		}
	}
	c.wakeCommitter()
	return nil
}

func (c *consumer) wakeCommitter() { c.moved.Send() }

// keepCommitting commits at once after a quiet spell, and at intervals under load.
func (c *consumer) keepCommitting() {
	defer drivers.Recover(c.log, c.endMembership)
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
				c.endMembership(err)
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
	for p, finished := range due {
		put(offsets, p.partitionID, kgo.EpochOffset{Epoch: finished.epoch, Offset: finished.offset})
	}
	signed := kgo.PreCommitFnContext(ctx, c.signer(offsets))
	c.group.client.CommitOffsetsSync(signed, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failed error) {
		defer drivers.Recover(c.log, func(panicked error) { err = panicked })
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
	for p, finished := range due {
		p.committed = finished
	}
	return nil
}

// signer takes what it needs beforehand, as the client calls it under locks of its own.
func (c *consumer) signer(offsets map[string]map[int32]kgo.EpochOffset) func(*kmsg.OffsetCommitRequest) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	firstIDs := make(map[string]string, len(offsets))
	for topic := range offsets {
		firstIDs[topic] = c.idsNote[topic]
	}
	return func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			metadata := signature{c.group.sub.Fleet.ID, request.MemberID, firstIDs[topic.Topic]}.String()
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = &metadata
			}
		}
		return nil
	}
}

func (c *consumer) uncommitted() map[*partition]place {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := map[*partition]place{}
	for _, p := range c.numbered {
		if finished := p.finished(); finished != p.committed && finished.offset != unknown {
			due[p] = finished
		}
	}
	return due
}
