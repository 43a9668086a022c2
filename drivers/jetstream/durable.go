package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

const (
	// ownerKey in a consumer's metadata names the subscriber that created it.
	ownerKey = "subfleet.subscriber"
	// bookmarkSuffix names the consumer that holds the position while the
	// durable is being replaced.
	bookmarkSuffix = "_bookmark"
	// endlessAckWait is the ack wait of a sole reader. A successor takes its messages
	// back at once, so they need never time out.
	endlessAckWait = 10 * 365 * 24 * time.Hour
)

// durable is a subscriber's consumer at the server.
type durable struct {
	topic  *Topic
	sub    drivers.Subscription
	conn   *natsconn.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
	// info and bookmark are nil for a consumer that does not exist.
	info, bookmark *jetstream.ConsumerInfo
	// checkpoint is zero if there is none.
	checkpoint checkpoint
}

func (c *Config) durable(sub drivers.Subscription) *durable {
	// A durable is either shared or not, so one that may get more readers is shared from the start.
	sub.Replicas = max(sub.Replicas, sub.MaxReplicas)
	return &durable{topic: &c.Topic, sub: sub, name: cmp.Or(c.Topic.Durable, sub.DurableName())}
}

func (c *Config) find(ctx context.Context, conn *natsconn.Conn, sub drivers.Subscription) (*durable, error) {
	d := c.durable(sub)
	d.conn = conn
	var err error
	if d.js, err = c.Connection.api(conn); err != nil {
		return nil, &drivers.Error{Code: codeContext, Err: err}
	}
	d.stream, err = ask(ctx, d, func(ctx context.Context) (jetstream.Stream, error) { return d.js.Stream(ctx, c.Topic.Stream) })
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return nil, drivers.Errorf(codeContext, "JetStream does not answer; check that it is enabled, and brokerConnection.domain: %w", err)
	}
	if err != nil {
		return nil, coded(fmt.Errorf("looking for the stream %q: %w", c.Topic.Stream, errors.Join(err, d.denial())))
	}
	// In this order, a replacement under way shows as at least one of the two,
	// or else has finished, and makes the creating of another fail.
	if d.info, err = d.lookUp(ctx, d.name); err == nil {
		d.bookmark, err = d.lookUp(ctx, d.name+bookmarkSuffix)
	}
	if err == nil {
		d.stayShared()
		err = cmp.Or(d.refuseOtherFleet(ctx), d.loadCheckpoint(ctx))
	}
	return d, coded(err)
}

// denial explains a request that got no answer.
func (d *durable) denial() error {
	if err := d.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return err
	}
	return nil
}

func (d *durable) lookUp(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	consumer, err := ask(ctx, d, func(ctx context.Context) (jetstream.Consumer, error) { return d.js.Consumer(ctx, d.topic.Stream, name) })
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil, nil
	case errors.Is(err, jetstream.ErrNotPullConsumer):
		return nil, drivers.Fatalf(codeConsumerOptions, "the consumer %q is a push consumer; name a pull consumer in subscribeTopic.durable", name)
	case err != nil:
		return nil, fmt.Errorf("looking for the consumer %q: %w", name, err)
	}
	return consumer.CachedInfo(), nil
}

// adopted means that the durable is someone else's work, never to be changed.
func (d *durable) adopted() bool {
	return d.info != nil && !d.owns(d.info)
}

func (d *durable) owns(info *jetstream.ConsumerInfo) bool {
	return info.Config.Metadata[ownerKey] == d.sub.Subscriber
}

// window is one replica's share of the messages that may be unacknowledged.
func (d *durable) window() int {
	if limit := d.info.Config.MaxAckPending; limit > 0 {
		return max(1, limit/max(1, d.sub.Replicas))
	}
	return math.MaxInt
}

func (d *durable) retention() jetstream.RetentionPolicy {
	return d.stream.CachedInfo().Config.Retention
}

// wanted is the configuration of a durable of our own.
func (d *durable) wanted(start uint64) jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{
		Durable:       d.name,
		Metadata:      map[string]string{ownerKey: d.sub.Subscriber, fleetKey: d.sub.Fleet.ID},
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   start,
		AckPolicy:     jetstream.AckAllPolicy,
		AckWait:       endlessAckWait,
		MaxAckPending: cmp.Or(d.topic.MaxAckPending, -1),
	}
	// Permissions can name a single filter, as it is part of the request's subject.
	if len(d.topic.Subjects) == 1 {
		config.FilterSubject = d.topic.Subjects[0]
	} else {
		config.FilterSubjects = d.topic.Subjects
	}
	if d.sub.Replicas > 1 {
		config.AckPolicy, config.AckWait = jetstream.AckExplicitPolicy, d.topic.AckWait.Std()
	}
	if d.retention() == jetstream.WorkQueuePolicy {
		config.AckPolicy, config.DeliverPolicy, config.OptStartSeq = jetstream.AckExplicitPolicy, jetstream.DeliverAllPolicy, 0
	}
	return config
}

func filters(config *jetstream.ConsumerConfig) []string {
	if config.FilterSubject != "" {
		return []string{config.FilterSubject}
	}
	return slices.Sorted(slices.Values(config.FilterSubjects))
}

// checkSubjects refuses filters that nothing can ever match, which the server accepts.
func (d *durable) checkSubjects(ctx context.Context) error {
	stream := &d.stream.CachedInfo().Config
	// Such a stream stores subjects besides those that it lists.
	if len(d.topic.Subjects) == 0 || stream.Mirror != nil || len(stream.Sources) > 0 || stream.SubjectTransform != nil {
		return nil
	}
	for _, filter := range d.topic.Subjects {
		if slices.ContainsFunc(stream.Subjects, func(subject string) bool { return natsconn.Overlap(filter, subject) }) {
			return nil
		}
	}
	// The stream may still hold messages of subjects that it once took.
	for _, filter := range d.topic.Subjects {
		if _, err := d.stream.GetLastMsgForSubject(ctx, filter); !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
	}
	return fmt.Errorf("the stream %q takes only the subjects %s, so nothing can match subscribeTopic.subjects", d.topic.Stream, strings.Join(stream.Subjects, ", "))
}

// current reports whether our own durable still has the subscriber's settings.
func (d *durable) current() bool {
	have, want := &d.info.Config, d.wanted(0)
	return have.AckPolicy == want.AckPolicy && have.AckWait == want.AckWait &&
		have.MaxAckPending == want.MaxAckPending && slices.Equal(filters(have), filters(&want))
}

// resumeAt is the first sequence that a consumer has not had acknowledged.
func resumeAt(info *jetstream.ConsumerInfo) uint64 {
	// The floor is zero until the first acknowledgement.
	return max(info.AckFloor.Stream+1, info.Config.OptStartSeq)
}

// start is where the subscriber would begin to read.
func (d *durable) start(ctx context.Context) (uint64, error) {
	if known := cmp.Or(d.info, d.bookmark); known != nil {
		return resumeAt(known), nil
	}
	if d.retention() == jetstream.WorkQueuePolicy && d.topic.StartFrom != drivers.Earliest {
		return 0, drivers.Fatalf(codeConsumerOptions, "the work queue %q can only be read from its start; remove subscribeTopic.startFrom", d.topic.Stream)
	}
	// startFrom is for a first encounter. After that, latest would skip a backlog.
	if d.streamMadeAgain() {
		return d.firstSequence(), nil
	}
	if next := d.checkpoint.Next; next != 0 {
		return min(next, d.stream.CachedInfo().State.LastSeq+1), nil
	}
	return d.sequence(ctx, d.topic.StartFrom)
}

func (d *durable) create(ctx context.Context, config jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, changeWithin)
	defer cancel()
	consumer, err := d.stream.CreateConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("creating the consumer %q on the stream %q: %w", config.Durable, d.topic.Stream, err)
	}
	return consumer.CachedInfo(), nil
}

// remove deletes a consumer that was found to exist, and forgets it.
func (d *durable) remove(ctx context.Context, info **jetstream.ConsumerInfo) error {
	if *info == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, changeWithin)
	defer cancel()
	if err := d.stream.DeleteConsumer(ctx, (*info).Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return fmt.Errorf("deleting the consumer %q: %w", (*info).Name, err)
	}
	*info = nil
	return nil
}

// replace makes our own durable anew, which also ends every pull request that
// is waiting on it. At each step the durable or else the bookmark holds the
// position, and an interest stream's messages, so a crash loses neither. A work
// queue allows no second consumer and needs none: it is its own position.
func (d *durable) replace(ctx context.Context, start uint64) (err error) {
	config := d.wanted(start)
	if d.info != nil && d.retention() != jetstream.WorkQueuePolicy {
		if err := d.remove(ctx, &d.bookmark); err != nil {
			return err
		}
		bookmark := config
		bookmark.Durable += bookmarkSuffix
		if d.bookmark, err = d.create(ctx, bookmark); err != nil {
			return err
		}
	}
	if err := d.remove(ctx, &d.info); err != nil {
		return err
	}
	if d.info, err = d.create(ctx, config); err != nil {
		return err
	}
	return d.remove(ctx, &d.bookmark)
}
