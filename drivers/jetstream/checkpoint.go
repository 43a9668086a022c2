package jetstream

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/internal/wait"
)

// checkpoint is the note of how far a durable had come. The server cannot tell:
// a purge moves every consumer on as if it had acknowledged what was removed.
type checkpoint struct {
	// Stream and Consumer are when they were created, in nanoseconds.
	Stream   int64 `json:"stream"`
	Consumer int64 `json:"consumer"`
	// Next is the first sequence that was not finished. Each delivery that the
	// consumer has counted beyond Deliveries may have finished one more.
	Next       uint64 `json:"next"`
	Deliveries int64  `json:"deliveries"`
	// Counted is the sequence below which losses have been reported.
	Counted uint64 `json:"counted"`
	// Waiting is how many messages a sole reader left unfinished.
	Waiting int64 `json:"waiting"`
	// End followed the stream's last sequence when a sole reader without a filter left.
	End uint64 `json:"end,omitempty"`
	// LeftAt is the same for one with a filter, if it left no pull request open.
	LeftAt uint64 `json:"leftAt,omitempty"`
	// Unseen is zero without a filter.
	Unseen unseen `json:"unseen,omitzero"`
}

const (
	removedCause   = "the stream removed them before they were handled, by its limits or by a purge"
	madeAgainCause = "the stream was deleted and made again, and whatever was unread went with it"
)

func (d *durable) noteName() string { return "jetstream/" + d.topic.Stream + "/" + d.name }

// loadCheckpoint can do without PostgreSQL, unless the position depends on it.
func (d *durable) loadCheckpoint(ctx context.Context) error {
	_, err := d.sub.Notes.Load(ctx, d.noteName(), &d.checkpoint)
	if err != nil && d.info != nil {
		d.sub.Log.Warn("a purge since the last subscription cannot be seen", "error", err)
		return nil
	}
	return err
}

func (d *durable) saveCheckpoint(ctx context.Context, now checkpoint) {
	if now == d.checkpoint || d.sub.Replica > 0 {
		return
	}
	if err := d.sub.Notes.Save(ctx, d.noteName(), now); err != nil && ctx.Err() == nil {
		d.sub.Log.Warn("a purge before the next subscription may be counted too low", "error", err)
	}
	d.checkpoint = now
}

func (d *durable) sameConsumer() bool {
	return d.info != nil && d.info.Created.UnixNano() == d.checkpoint.Consumer
}

func (d *durable) streamMadeAgain() bool {
	return d.checkpoint.Stream != 0 && d.checkpoint.Stream != d.stream.CachedInfo().Created.UnixNano() && !d.sameConsumer()
}

func (d *durable) firstSequence() uint64 { return max(d.stream.CachedInfo().State.FirstSeq, 1) }

func waiting(info *jetstream.ConsumerInfo) int64 {
	return int64(info.NumPending) + int64(info.NumAckPending)
}

// untouched means that the durable has delivered nothing since the checkpoint.
func (d *durable) untouched() bool {
	return d.sameConsumer() && int64(d.info.Delivered.Consumer) == d.checkpoint.Deliveries
}

// firstNewSequence is the first from which the durable has been owed every
// message that it matches, and been given none. It is 0 if that is not known.
func (d *durable) firstNewSequence() uint64 {
	switch {
	case d.untouched() && d.checkpoint.End != 0:
		return d.checkpoint.End
	case d.info == nil && d.retention() == jetstream.InterestPolicy:
		// The stream keeps nothing until the durable is made.
		return 0
	}
	return d.stream.CachedInfo().State.LastSeq + 1
}

// lostWhileAway tells what the stream removed while nobody read it. Its cause is
// empty if nothing is known to be lost.
func (d *durable) lostWhileAway() (count int64, cause string) {
	if d.sub.Replica > 0 {
		return 0, ""
	}
	if d.streamMadeAgain() {
		return 0, madeAgainCause
	}
	last := d.checkpoint
	if d.info == nil {
		// A work queue keeps what nobody has acknowledged, with or without a consumer.
		if d.bookmark == nil && d.retention() != jetstream.WorkQueuePolicy && last.Next != 0 && max(last.Next, last.Counted) < d.firstSequence() {
			return 0, "the consumer was deleted, and the stream has removed messages since the last one that is known to be finished"
		}
		return 0, ""
	}
	next, deliveredSince := resumeAt(d.info), int64(d.info.Delivered.Consumer)-last.Deliveries
	known := d.sameConsumer() && deliveredSince >= 0
	switch {
	case !d.readsAll(&d.info.Config):
		if !d.untouched() {
			break
		}
		// Sequences are missing for other reasons too, so only a shorter backlog tells.
		count = last.Waiting - waiting(d.info)
		if last.End != 0 && last.End <= d.firstSequence() && d.unfiltered(&d.info.Config) {
			// All that waited has gone, and so have later messages.
			count = last.Waiting + int64(d.firstSequence()-last.End)
		}
	case known:
		count = int64(d.firstSequence()) - int64(max(last.Next, last.Counted, min(next, last.Next+uint64(deliveredSince))))
	// An adopted durable that has never been read has no position to lose.
	case next > 1 || !d.adopted():
		count = int64(d.firstSequence()) - int64(next)
	}
	if count <= 0 {
		return 0, ""
	}
	return count, removedCause
}

// openingCheckpoint describes a durable that has just been taken over.
func (d *durable) openingCheckpoint() checkpoint {
	next := max(resumeAt(d.info), d.firstSequence())
	// Other replicas may finish what they hold without a further delivery.
	held := max(int64(d.info.Delivered.Stream+1)-int64(next), 0)
	return checkpoint{
		Stream: d.stream.CachedInfo().Created.UnixNano(), Consumer: d.info.Created.UnixNano(),
		Next: next, Deliveries: int64(d.info.Delivered.Consumer) - held,
	}
}

// closingCheckpoint is exact, and so only a sole reader has one.
func (c *consumer) closingCheckpoint(ctx context.Context, confirmed bool) checkpoint {
	c.mu.Lock()
	now, progress, settled := c.durable.checkpoint, c.progress, c.acks.lastInPrefix
	c.mu.Unlock()
	now.Counted = progress.counted
	if c.cumulative && progress.readsAll {
		now.Next, now.Deliveries = max(now.Next, settled+1), int64(progress.deliveries)
		return now
	}
	if !confirmed {
		return now
	}
	if info, err := c.durable.lookUpLeft(ctx); err == nil && info != nil && info.Created.UnixNano() == now.Consumer {
		now.Next, now.Deliveries, now.Waiting = max(now.Next, resumeAt(info)), int64(info.Delivered.Consumer), waiting(info)
		if progress.unfiltered && !progress.readsAll {
			now.End = c.durable.streamEnd(ctx)
		} else if !progress.unfiltered && info.NumWaiting == 0 {
			now.LeftAt = c.durable.streamEnd(ctx)
		}
	}
	return now
}

// lookUpLeft describes a durable whose last reader has gone. In a cluster, its leader
// hears of that a moment later, and until then counts the reader's pull request.
func (d *durable) lookUpLeft(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	for began := time.Now(); ; {
		info, err := d.lookUp(ctx, d.name)
		if err != nil || info == nil || info.NumWaiting == 0 || !d.conn.Clustered() {
			return info, err
		}
		patience := clusterPull
		if !d.owns(info) {
			// The request may well be that of a reader that stays.
			patience /= 10
		}
		if time.Since(began) > patience || !wait.Sleep(ctx, 5*time.Millisecond) {
			return info, nil
		}
	}
}

// streamEnd is the sequence that the next message will get, or 0 if the server does not say.
func (d *durable) streamEnd(ctx context.Context) uint64 {
	stream, err := d.js.Stream(ctx, d.topic.Stream)
	if err != nil {
		return 0
	}
	return stream.CachedInfo().State.LastSeq + 1
}
