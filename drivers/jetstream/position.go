package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
)

// sequence turns a position into the stream sequence to start at.
func (d *durable) sequence(ctx context.Context, position drivers.Position) (uint64, error) {
	first, end := d.firstSequence(), d.stream.CachedInfo().State.LastSeq+1
	if at, ok := position.Time(); ok {
		return d.search(ctx, at, first, end)
	}
	switch position {
	case drivers.Earliest:
		return first, nil
	case drivers.Latest:
		return end, nil
	}
	sequence, err := parseSequence(string(position))
	return min(max(sequence, first), end), err
}

// search finds the first sequence stored at or after a time.
func (d *durable) search(ctx context.Context, at time.Time, low, high uint64) (uint64, error) {
	for low < high {
		middle := low + (high-low)/2
		// With a subject, the server skips deleted messages.
		next, err := d.stream.GetMsg(ctx, middle, jetstream.WithGetMsgSubject(">"))
		switch {
		case err == nil && next.Time.Before(at):
			low = next.Sequence + 1
		case err == nil, errors.Is(err, jetstream.ErrMsgNotFound):
			high = middle
		default:
			return 0, fmt.Errorf("searching the stream %q by time: %w", d.topic.Stream, err)
		}
	}
	return low, nil
}

func parseSequence(text string) (uint64, error) {
	sequence, err := strconv.ParseUint(text, 10, 63)
	if err != nil || sequence == 0 {
		return 0, fmt.Errorf("%q is not a stream sequence, a number from 1", text)
	}
	return sequence, nil
}

// CheckPosition implements drivers.Seeker.
func (*Config) CheckPosition(text string) error {
	_, err := parseSequence(text)
	return err
}

// Seek implements drivers.Seeker.
func (c *Config) Seek(ctx context.Context, sub drivers.Subscription, to drivers.Position) error {
	return c.visit(ctx, sub, func(d *durable) error {
		if d.retention() == jetstream.WorkQueuePolicy {
			return drivers.Fatalf(codeConsumerOptions, "the work queue %q has no position to move", c.Topic.Stream)
		}
		start, err := d.sequence(ctx, to)
		if err == nil {
			err = d.eraseNotes(ctx)
		}
		switch {
		case err != nil:
			return err
		case !d.adopted():
			return d.replace(ctx, start)
		case !d.canReset():
			return drivers.Fatalf(codeConsumerOptions, "moving the existing consumer %q needs NATS 2.14 or later", d.name)
		}
		if err = d.reset(ctx, start); errors.Is(err, jetstream.ErrConsumerInvalidReset) {
			return drivers.Fatalf(codeConsumerOptions, "%w; its deliver policy does not allow that position", err)
		}
		return err
	})
}

// Forget implements drivers.Forgetter.
func (c *Config) Forget(ctx context.Context, sub drivers.Subscription) error {
	err := c.visit(ctx, sub, func(d *durable) error {
		if d.adopted() {
			return nil
		}
		return errors.Join(d.remove(ctx, &d.bookmark), d.remove(ctx, &d.info))
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = nil
	}
	if err != nil {
		return err
	}
	return c.durable(sub).eraseNotes(ctx)
}

func (d *durable) eraseNotes(ctx context.Context) error {
	return errors.Join(d.sub.Notes.Erase(ctx, d.noteName()), d.sub.Notes.Erase(ctx, d.departureNote()))
}

// Probe implements drivers.Config.
func (c *Config) Probe(ctx context.Context, sub drivers.Subscription) (position string, err error) {
	err = c.visit(ctx, sub, func(d *durable) error {
		if err := d.checkSubjects(ctx); err != nil {
			return err
		}
		if d.adopted() {
			if err := d.checkAdopted(); err != nil {
				return err
			}
		}
		start, err := d.start(ctx)
		which := "the stored position of the"
		if d.info == nil && d.bookmark == nil {
			which = "the start of the new"
		}
		position = fmt.Sprintf("sequence %d of the stream %q, which ends at %d: %s consumer %q",
			start, c.Topic.Stream, d.stream.CachedInfo().State.LastSeq, which, d.name)
		return err
	})
	return position, err
}
