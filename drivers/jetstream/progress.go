package jetstream

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
)

// delivery is what the subject for acknowledging a message says about it.
type delivery struct {
	attempt, streamSequence, consumerSequence, storedAt uint64
	// pending counts the matching messages after this one.
	pending uint64
}

// parseDelivery reads both $JS.ACK.stream.consumer.NUMBERS and
// $JS.ACK.domain.account.stream.consumer.NUMBERS, which may go on.
func parseDelivery(subject string) (d delivery, err error) {
	const shortDots, shortNames, longNames = 8, 4, 6
	names := longNames
	if strings.Count(subject, ".") == shortDots {
		names = shortNames
	}
	rest := subject
	for range names {
		_, rest, _ = strings.Cut(rest, ".")
	}
	for _, field := range [...]*uint64{&d.attempt, &d.streamSequence, &d.consumerSequence, &d.storedAt, &d.pending} {
		var token string
		token, rest, _ = strings.Cut(rest, ".")
		if *field, err = strconv.ParseUint(token, 10, 64); err != nil {
			return d, fmt.Errorf("a message came with the reply subject %q, which is not JetStream's", subject)
		}
	}
	return d, nil
}

// id includes the time, since a stream that is made anew repeats its sequences.
func (d delivery) id(stream string) string {
	id := append(make([]byte, 0, 96), stream...)
	id = strconv.AppendUint(append(id, ':'), d.streamSequence, 10)
	return string(strconv.AppendUint(append(id, ':'), d.storedAt, 10))
}

// unfiltered means that every new message of the stream is meant for the durable.
func (d *durable) unfiltered(config *jetstream.ConsumerConfig) bool {
	subjects := filters(config)
	return len(subjects) == 0 || slices.Equal(subjects, d.stream.CachedInfo().Config.Subjects)
}

// readsAll means that the old ones are too, and that no sequence is missing in the ordinary course.
func (d *durable) readsAll(config *jetstream.ConsumerConfig) bool {
	stream := &d.stream.CachedInfo().Config
	return stream.Retention == jetstream.LimitsPolicy && stream.MaxMsgsPerSubject <= 0 &&
		config.DeliverPolicy != jetstream.DeliverLastPerSubjectPolicy && d.unfiltered(config)
}

// progress lets a sole reader notice what it has not been given.
type progress struct {
	events         drivers.Events
	sole, readsAll bool
	deliveries     uint64
	// sequence is the highest stream sequence accounted for, and pending what
	// the server said was waiting after it.
	sequence, pending uint64
	// counted is the sequence that followed the last gap.
	counted uint64
	// From the sequence newFrom on, a missing message was never delivered. It is 0 if there is none such.
	newFrom    uint64
	unfiltered bool
}

func newProgress(d *durable, newFrom uint64) progress {
	unfiltered := d.unfiltered(&d.info.Config)
	if !unfiltered {
		newFrom = 0
	}
	return progress{
		newFrom: newFrom, unfiltered: unfiltered,
		events: d.sub.Events, sole: d.sole(), readsAll: d.readsAll(&d.info.Config),
		deliveries: d.info.Delivered.Consumer,
		sequence:   max(d.firstSequence()-1, d.info.Delivered.Stream, resumeAt(d.info)-1),
	}
}

var errDiverted = errors.New("messages went to another client or were lost on the way, and must be fetched again")

func (p *progress) expectDeliveries(count uint64) error {
	if p.sole && count != p.deliveries {
		return errDiverted
	}
	return nil
}

func (p *progress) advance(d delivery) error {
	p.deliveries++
	if err := p.expectDeliveries(d.consumerSequence); err != nil || !p.sole || d.streamSequence <= p.sequence {
		return err
	}
	skipped := d.streamSequence - p.sequence - 1
	if !p.readsAll {
		// Sequences are skipped anyway, but the backlog should shrink by one.
		skipped = min(skipped, p.pending-min(p.pending, d.pending+1))
		if from := max(p.sequence+1, p.newFrom); p.newFrom != 0 && from < d.streamSequence {
			skipped = max(skipped, d.streamSequence-from)
		}
	}
	if skipped > 0 {
		p.events.Gap(int64(skipped), removedCause)
		p.counted = d.streamSequence
	}
	p.sequence, p.pending = d.streamSequence, d.pending
	return nil
}
