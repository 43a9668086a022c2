package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
)

// sole means that every delivery of the durable must come to this replica.
func (d *durable) sole() bool {
	// Without order, an adopted durable may have readers that are not ours.
	return d.sub.Replicas <= 1 && (!d.adopted() || d.sub.Ordered || d.info.Config.AckPolicy == jetstream.AckAllPolicy)
}

// stayShared leaves a shared durable as it is while it has unacknowledged messages.
// A sole reader would begin at the first of them, and repeat what was finished after it.
func (d *durable) stayShared() {
	if d.info != nil && !d.adopted() && !d.sub.Ordered && d.info.Config.AckWait < endlessAckWait && d.info.NumAckPending > 0 {
		d.sub.Replicas = max(d.sub.Replicas, 2)
	}
}

// Rescale implements drivers.Rescaler. A sole reader's durable cannot be shared.
func (c *consumer) Rescale(_ context.Context, replicas int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.sole && replicas > 1 {
		return drivers.ErrResubscribe
	}
	return nil
}

// takeOver leaves a durable that has the right settings and, for a sole reader,
// will deliver the unacknowledged messages first and to nobody else.
func (d *durable) takeOver(ctx context.Context) error {
	if d.adopted() {
		if err := d.checkAdopted(); err != nil || !d.sole() {
			return err
		}
		return d.takeOverAdopted(ctx)
	}
	if d.sub.Replica > 0 {
		return d.join(ctx)
	}
	start, err := d.start(ctx)
	if err != nil {
		return err
	}
	switch {
	case d.info == nil, !d.current(), d.sole() && d.info.NumWaiting > 0:
		return d.replace(ctx, start)
	case d.sole() && d.info.NumAckPending > 0:
		if !d.canReset() {
			return d.replace(ctx, start)
		}
		if err := d.reset(ctx, start); err != nil {
			return err
		}
	}
	return d.remove(ctx, &d.bookmark)
}

// join leaves all changes to the first replica, as two that replaced the
// durable at once could delete each other's bookmark.
func (d *durable) join(ctx context.Context) (err error) {
	ready := func() bool { return d.info != nil && d.current() }
	if d.info == nil && d.bookmark == nil {
		start, err := d.start(ctx)
		if err != nil {
			return err
		}
		if d.info, err = d.create(ctx, d.wanted(start)); !errors.Is(err, jetstream.ErrConsumerExists) {
			return err
		}
	}
	if err = d.await(ctx, ready); err == nil && !ready() {
		err = fmt.Errorf("waiting for the first replica to apply new settings to the consumer %q", d.name)
	}
	return err
}

// await looks the durable up until done, or until a former owner's pull
// requests would have expired.
func (d *durable) await(ctx context.Context, done func() bool) (err error) {
	for giveUp := time.Now().Add(shortPull + time.Second); err == nil && !done() && time.Now().Before(giveUp); {
		time.Sleep(50 * time.Millisecond)
		d.info, err = d.lookUp(ctx, d.name)
	}
	return err
}

// canReset is true from NATS 2.14.
func (d *durable) canReset() bool {
	const resetLevel = 4
	level, _ := strconv.Atoi(d.info.Config.Metadata["_nats.level"])
	return level >= resetLevel
}

func (d *durable) reset(ctx context.Context, start uint64) error {
	ctx, cancel := context.WithTimeout(ctx, changeWithin)
	defer cancel()
	reply, err := d.js.ResetConsumerToSequence(ctx, d.topic.Stream, d.name, start)
	if err != nil {
		return fmt.Errorf("moving the consumer %q to sequence %d: %w", d.name, start, err)
	}
	d.info = reply.ConsumerInfo
	return nil
}

func (d *durable) checkAdopted() error {
	config, want := &d.info.Config, d.wanted(0)
	var fault string
	switch explicit := config.AckPolicy == jetstream.AckExplicitPolicy; {
	case !explicit && config.AckPolicy != jetstream.AckAllPolicy:
		fault = "takes no acknowledgements, so it could lose messages"
	case config.MaxDeliver == 1:
		fault = "delivers a message only once (max_deliver), so a stop or crash would lose the unfinished ones"
	case !explicit && d.sub.Replicas > 1:
		fault = "acknowledges cumulatively, which allows only one replica"
	case config.HeadersOnly:
		fault = "delivers no bodies"
	case len(config.PriorityGroups) > 0:
		fault = "has priority groups"
	case len(d.topic.Subjects) > 0 && !slices.Equal(filters(config), filters(&want)):
		fault = fmt.Sprintf("has the filter %q, which differs from subscribeTopic.subjects", strings.Join(filters(config), ", "))
	default:
		return nil
	}
	return drivers.Fatalf(codeConsumerOptions, "the existing consumer %q %s; change it, or name another in subscribeTopic.durable", d.name, fault)
}

// mostRefusals keeps a takeover to a few seconds.
const mostRefusals = 1 << 20

// takeOverAdopted refuses each unacknowledged message in the former owner's
// name. Unlike a reset, that keeps what was acknowledged out of order.
func (d *durable) takeOverAdopted(ctx context.Context) error {
	if err := d.await(ctx, func() bool { return d.info == nil || d.info.NumWaiting == 0 }); err != nil {
		return err
	}
	switch {
	case d.info == nil:
		return fmt.Errorf("the consumer %q was deleted", d.name)
	case d.info.NumWaiting > 0:
		return fmt.Errorf("another client is reading the consumer %q, so order cannot be kept: stop it, or set delivery.ordering to none", d.name)
	case d.info.NumAckPending == 0:
		return nil
	}
	first, last := max(resumeAt(d.info), d.firstSequence()), d.info.Delivered.Stream
	// A narrow filter can spread a few messages over a vast range.
	tooWide := last > first+mostRefusals
	// A reset spends none of a message's deliveries, so none is dropped for it.
	if (tooWide || d.info.Config.MaxDeliver > 0) && d.canReset() {
		return d.reset(ctx, first)
	}
	if tooWide {
		return fmt.Errorf("the unacknowledged messages of the consumer %q lie more than %d sequences apart, and taking them back in order needs NATS 2.14: upgrade it, or set delivery.ordering to none until they are handled", d.name, mostRefusals)
	}
	// The server does not say which sequences are pending, and ignores the others.
	// The first pass clears its queue of redeliveries, which may be in any order.
	for _, refusal := range []string{`-NAK {"delay":60000000000}`, "-NAK"} {
		for sequence := first; sequence <= last; sequence++ {
			subject := fmt.Sprintf("$JS.ACK.%s.%s.1.%d.%d.0.0", d.topic.Stream, d.name, sequence, d.info.Delivered.Consumer)
			var err error
			if sequence == last || sequence%4096 == 0 {
				_, err = d.conn.RequestWithContext(ctx, subject, []byte(refusal))
			} else {
				err = d.conn.Publish(subject, []byte(refusal))
			}
			if err != nil {
				return fmt.Errorf("taking back the unacknowledged messages of the consumer %q: %w", d.name, err)
			}
		}
	}
	return nil
}
