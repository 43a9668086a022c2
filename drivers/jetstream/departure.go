package jetstream

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/nats-io/nats.go/jetstream"
)

// Replicas that share a durable cannot each know what waits for it. The last to
// leave notes that, and the first to come back compares it with what is there.
// A stream that removes only its oldest messages needs no such note, as its sequences tell.

// departure describes a shared durable at a moment when nobody was reading it.
type departure struct {
	// Consumer is when it was created, in nanoseconds.
	Consumer   int64  `json:"consumer"`
	Deliveries uint64 `json:"deliveries"`
	Waiting    int64  `json:"waiting"`
	// End is the sequence that the stream's next message would get.
	End uint64 `json:"end"`
}

// The note is one of texts, so that Extend can give it to exactly one replica.
const (
	departureKey = "departure"
	takenByKey   = "takenBy"
)

func (d *durable) departureNote() string { return d.noteName() + "/departure" }

func (d *durable) notesDepartures() bool {
	hasHoles := d.retention() != jetstream.LimitsPolicy || d.stream.CachedInfo().Config.MaxMsgsPerSubject > 0
	return hasHoles && d.info != nil && (d.adopted() || d.info.Config.AckWait < endlessAckWait)
}

// noteDeparture follows the end of this replica's presence, and of its acknowledgements.
func (d *durable) noteDeparture(ctx context.Context) {
	if d.conn.Present(ctx, d.readerName(d.sub.Fleet.ID)) {
		return
	}
	end := d.streamEnd(ctx)
	info, err := d.lookUp(ctx, d.name)
	if err != nil || info == nil || info.NumWaiting > 0 || end == 0 {
		return
	}
	left := departure{Consumer: info.Created.UnixNano(), Deliveries: info.Delivered.Consumer, Waiting: waiting(info), End: end}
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
	switch first, fewer := d.firstSequence(), left.Waiting-waiting(d.info); {
	case d.unfiltered(&d.info.Config) && first > left.End:
		d.sub.Events.Gap(left.Waiting+int64(first-left.End), removedCause)
	case fewer > 0:
		d.sub.Events.Gap(fewer, removedCause)
	case d.info.Delivered.Stream >= left.End:
		// Only a purge moves on a consumer that nobody reads.
		d.sub.Events.Gap(0, unseenCause)
	}
}
