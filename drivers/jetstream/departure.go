package jetstream

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/nats-io/nats.go/jetstream"
)

// Replicas that share a durable cannot each know what waits for it. The last to
// leave notes that, and the first to come back compares it with what is there.

// departure describes a shared durable at a moment when nobody was reading it.
type departure struct {
	// Consumer is when it was created, in nanoseconds.
	Consumer   int64  `json:"consumer"`
	Deliveries uint64 `json:"deliveries"`
	Waiting    int64  `json:"waiting"`
	// Next is the first sequence that was not finished, and End the one that the stream's next message would get.
	Next uint64 `json:"next"`
	End  uint64 `json:"end"`
	// Removed counts the messages that the stream had ever removed.
	Removed uint64 `json:"removed"`
}

// The note is one of texts, so that Extend can give it to exactly one replica.
const (
	departureKey = "departure"
	takenByKey   = "takenBy"
)

func (d *durable) departureNote() string { return d.noteName() + "/departure" }

func (d *durable) notesDepartures() bool {
	return d.info != nil && (d.adopted() || d.info.Config.AckWait < endlessAckWait)
}

// noteDeparture follows the end of this replica's presence, and of its acknowledgements.
func (d *durable) noteDeparture(ctx context.Context) {
	if d.conn.Present(ctx, d.readerName(d.sub.Fleet.ID)) {
		return
	}
	info, err := d.lookUpLeft(ctx)
	if err != nil || info == nil || info.NumWaiting > 0 {
		return
	}
	// In this order, a message that comes between the two looks is not owed twice.
	stream, err := d.js.Stream(ctx, d.topic.Stream)
	if err != nil {
		return
	}
	state := &stream.CachedInfo().State
	left := departure{
		Consumer: info.Created.UnixNano(), Deliveries: info.Delivered.Consumer, Waiting: waiting(info),
		Next: resumeAt(info), End: state.LastSeq + 1, Removed: state.LastSeq - state.Msgs,
	}
	if !d.owns(info) {
		// Readers that are not ours may still acknowledge what they hold.
		left.Waiting = int64(info.NumPending)
	}
	text, _ := json.Marshal(left)
	if err := d.sub.Notes.Save(ctx, d.departureNote(), map[string]string{departureKey: string(text)}); err != nil {
		d.sub.Log.Warn("a purge before the next subscription will not be counted", "error", err)
	}
}

// reportSinceDeparture must come before this replica's first pull request.
func (d *durable) reportSinceDeparture(ctx context.Context) {
	if !d.notesDepartures() {
		return
	}
	token := rand.Text()
	note, err := d.sub.Notes.Extend(ctx, d.departureNote(), map[string]string{takenByKey: token})
	if err != nil {
		d.sub.Log.Warn("a purge since the last subscription cannot be seen", "error", err)
	}
	var left departure
	if note[takenByKey] != token || json.Unmarshal([]byte(note[departureKey]), &left) != nil ||
		left.Consumer != d.info.Created.UnixNano() || left.Deliveries != d.info.Delivered.Consumer || d.info.NumWaiting > 0 {
		return
	}
	if count := d.countLostSince(left); count > 0 {
		d.sub.Events.Gap(count, removedCause)
	} else if d.retention() != jetstream.LimitsPolicy && d.info.Delivered.Stream >= left.End {
		// Only a purge moves on a consumer that nobody reads.
		d.sub.Events.Gap(0, unseenCause)
	}
}

func (d *durable) countLostSince(left departure) int64 {
	state, config := &d.stream.CachedInfo().State, &d.info.Config
	missing := left.Waiting - waiting(d.info)
	if d.unfiltered(config) {
		missing += int64(state.LastSeq+1) - int64(left.End)
	}
	// A consumer's count may trail the stream's, so the stream must have removed as many.
	removed := int64(state.LastSeq-state.Msgs) - int64(left.Removed)
	if d.readsAll(config) {
		// The first replica counts those before the stream's first message, by their sequences.
		missing -= max(0, int64(d.firstSequence())-int64(left.Next))
		removed = min(removed, int64(state.LastSeq+1-d.firstSequence()-state.Msgs))
	}
	return min(missing, removed)
}
