package jetstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

// Find implements drivers.Finder.
func (c *Config) Find(ctx context.Context, sub drivers.Subscription, id string) (found drivers.Finding, err error) {
	numbers, ofStream := strings.CutPrefix(id, c.Topic.Stream+":")
	number, _, hasTime := strings.Cut(numbers, ":")
	sequence, _ := parseSequence(number)
	if sequence == 0 || !ofStream || !hasTime {
		return drivers.Absent.Because("an id is the stream, a sequence and a time in nanoseconds, such as %s:1500:1767225600000000000", c.Topic.Stream), nil
	}
	err = c.visit(ctx, sub, func(d *durable) (err error) {
		found, err = d.findMessage(ctx, id, sequence)
		return err
	})
	return found, err
}

func (d *durable) findMessage(ctx context.Context, id string, sequence uint64) (drivers.Finding, error) {
	start, err := d.start(ctx)
	if err != nil {
		return drivers.Finding{}, err
	}
	consumer := cmp.Or(d.info, d.bookmark)
	stored, err := d.stream.GetMsg(ctx, sequence)
	switch missing := errors.Is(err, jetstream.ErrMsgNotFound); {
	case missing && sequence > d.stream.CachedInfo().State.LastSeq:
		return drivers.Absent.Because("the stream ends at sequence %d", d.stream.CachedInfo().State.LastSeq), nil
	case missing:
		return drivers.Untold.Because("the stream has removed sequence %d, and keeps no record of whether it was acknowledged", sequence), nil
	case err != nil:
		return drivers.Finding{}, err
	case (delivery{streamSequence: sequence, storedAt: uint64(stored.Time.UnixNano())}).id(d.topic.Stream) != id:
		return drivers.Absent.Because("sequence %d of the stream is a message of another time", sequence), nil
	case !d.reads(stored.Subject):
		return drivers.Absent.Because("the subscriber does not read its subject, %s", stored.Subject), nil
	case sequence < start && consumer == nil:
		return drivers.Absent.Because("it lies before sequence %d, at which the subscriber will start", start), nil
	case sequence < start:
		return drivers.Passed.Because("the consumer %q has acknowledged all before sequence %d", d.name, start), nil
	case consumer != nil && sequence <= consumer.Delivered.Stream && sequence > start:
		return drivers.Untold.Because("it was delivered after a message that is unfinished, and JetStream does not say which of those are acknowledged"), nil
	}
	return drivers.Unacknowledged.Because("the consumer %q is at sequence %d", d.name, start), nil
}

// subjectsRead are those of an adopted consumer, or else of the settings. There is at least one.
func (d *durable) subjectsRead() []string {
	subjects := d.topic.Subjects
	if d.adopted() && d.info != nil {
		subjects = filters(&d.info.Config)
	}
	if len(subjects) == 0 {
		return []string{">"}
	}
	return subjects
}

func (d *durable) reads(subject string) bool {
	return slices.ContainsFunc(d.subjectsRead(), func(filter string) bool { return natsconn.Overlap(filter, subject) })
}
