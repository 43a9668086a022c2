package jetstream

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The server cannot say which subjects the messages had that it has removed. So
// a durable with a filter knows only that it may have lost some: the stream has
// removed messages that came after the last moment at which none waited for it.

const (
	unseenCause = "the stream removed messages before the subscriber had reached them, by its limits or by a purge; " +
		"they may have matched its subjects, which the server cannot tell"
	// lookEvery spaces the looks at the stream while it is being read.
	lookEvery = time.Minute
)

// unseen is where the messages begin that a durable with a filter has not reached.
type unseen struct {
	From uint64 `json:"from"`
	// At is when that was so, in nanoseconds.
	At int64 `json:"at"`
}

// firstUnseen takes a stream that was described before the consumer.
func firstUnseen(stream *jetstream.StreamInfo, consumer *jetstream.ConsumerInfo) uint64 {
	if consumer.NumPending == 0 {
		return stream.State.LastSeq + 1
	}
	return consumer.Delivered.Stream + 1
}

// removed reports whether the stream has removed unseen messages. An interest or
// work-queue stream removes those of other consumers all the time, so there only
// a limit that was reached counts.
func (u unseen) removed(stream *jetstream.StreamInfo) bool {
	config, state := &stream.Config, &stream.State
	if u.From == 0 || state.FirstSeq <= u.From {
		return false
	}
	full := config.MaxMsgs > 0 && int64(state.Msgs) >= config.MaxMsgs || config.MaxBytes > 0 && int64(state.Bytes) >= config.MaxBytes/10*9
	aged := config.MaxAge > 0 && time.Since(time.Unix(0, u.At)) > config.MaxAge
	return config.Retention == jetstream.LimitsPolicy || aged || full && config.Discard == jetstream.DiscardOld
}

func nearsMaxAge(stream *jetstream.StreamInfo) bool {
	return stream.State.Msgs > 0 && time.Since(stream.State.FirstTime) > stream.Config.MaxAge/2
}

// removedUnseen is for a durable that has not been taken over yet.
func (d *durable) removedUnseen() bool {
	if d.sub.Replica > 0 || !d.sameConsumer() {
		return false
	}
	if leftAt := d.checkpoint.LeftAt; leftAt != 0 && d.untouched() && d.info.Delivered.Stream >= leftAt {
		// Only a purge moves on a consumer that nobody reads, whatever the stream's retention.
		return true
	}
	noted := d.checkpoint.Unseen
	if noted.From != 0 && !d.untouched() {
		reached := d.info.Delivered.Stream + 1
		if d.sub.Replicas == 1 || d.info.NumAckPending > 0 {
			// The server takes a message that it removes for acknowledged, also one that a
			// dead worker held. So the floor proves something only while its message is kept.
			reached = d.info.AckFloor.Stream
		}
		noted.From = max(noted.From, reached)
		if last := d.info.Delivered.Last; last != nil && !nearsMaxAge(d.stream.CachedInfo()) {
			// It was not far behind, so what it has not reached is no older than about its last delivery.
			noted.At = max(noted.At, last.UnixNano())
		}
	}
	return noted.removed(d.stream.CachedInfo())
}

// unseenWatch follows unseen for the first replica. Only Lag and then Close use it.
type unseenWatch struct {
	unseen
	// These are from the last look.
	lookedAt   time.Time
	backlog    uint64
	deliveries uint64
	// renewAfter is the first sequence of the stream at which the note grows stale.
	renewAfter uint64
}

// newUnseenWatch is for a durable that has just been taken over. It returns nil where none is needed.
func (d *durable) newUnseenWatch() *unseenWatch {
	if d.sub.Replica > 0 || d.unfiltered(&d.info.Config) {
		return nil
	}
	from := max(firstUnseen(d.stream.CachedInfo(), d.info), d.firstSequence())
	return &unseenWatch{unseen: unseen{from, time.Now().UnixNano()}, renewAfter: (d.firstSequence() + from) / 2}
}

// lookAtUnseen reports what the stream has removed ahead of a reader that is
// behind. It also renews the note, so that a crash does not look like a long stop.
func (c *consumer) lookAtUnseen(ctx context.Context, closing bool) {
	w, d := c.unseen, c.durable
	if w == nil || !closing && time.Since(w.lookedAt) < lookEvery {
		return
	}
	w.lookedAt = time.Now()
	found, err := d.js.Stream(ctx, d.topic.Stream)
	if err != nil {
		return
	}
	info, err := d.lookUp(ctx, d.name)
	if err != nil || info == nil {
		return
	}
	stream := found.CachedInfo()
	// A backlog that has gone with no delivery was not reached.
	stuck := w.backlog > 0 && info.Delivered.Consumer == w.deliveries
	if from := firstUnseen(stream, info); from > w.From && !stuck {
		w.unseen = unseen{from, time.Now().UnixNano()}
	}
	lost := w.removed(stream) || stuck && info.NumPending < w.backlog
	w.backlog, w.deliveries = info.NumPending, info.Delivered.Consumer
	if lost {
		d.sub.Events.Gap(0, unseenCause)
	}
	// A sole reader's closing checkpoint counts the messages that wait.
	if lost || closing && c.progress.sole {
		w.unseen = unseen{stream.State.LastSeq + 1, time.Now().UnixNano()}
	}
	if closing || !lost && stream.State.FirstSeq <= w.renewAfter {
		return
	}
	w.renewAfter = (stream.State.FirstSeq + w.From) / 2
	d.saveCheckpoint(ctx, w.notedIn(d.checkpoint))
}

func (w *unseenWatch) notedIn(now checkpoint) checkpoint {
	if w != nil {
		now.Unseen = w.unseen
	}
	return now
}
