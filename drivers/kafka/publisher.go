package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/message"
)

type publisher struct {
	batching *kgo.Client
	// batchable is the size of the largest record that batching takes.
	batchable int
	// single sends one record at a time, while holding alone: those too large
	// for a batch, and those of a refused batch, to find the culprit.
	single *kgo.Client
	alone  chan struct{}
}

// Publish implements drivers.Publisher.
func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	for len(messages) > 0 {
		run := slices.IndexFunc(messages, func(msg drivers.Outgoing) bool { return batchBytes(&msg.Message) > p.batchable })
		if run < 0 {
			run = len(messages)
		}
		if run == 0 {
			errs[0], run = p.sendAlone(ctx, &messages[0]), 1
		} else {
			send(ctx, p.batching, messages[:run], errs)
			var failure error
			for i := range run {
				if refusedBatch(errs[i]) {
					if errs[i] = failure; failure == nil {
						errs[i] = p.sendAlone(ctx, &messages[i])
					}
				}
				if mayPass(errs[i]) {
					failure = errs[i]
				}
			}
		}
		// What follows a failure is held back, so that a retry keeps the order.
		if failed := slices.IndexFunc(errs[:run], mayPass); failed >= 0 {
			for i := run; i < len(messages); i++ {
				errs[i] = errs[failed]
			}
			return
		}
		messages, errs = messages[run:], errs[run:]
	}
}

// KeepsOrder implements drivers.OrderKeeper. When a record fails, the idempotent
// producer fails all that follow it in its partition.
func (*publisher) KeepsOrder() bool { return true }

func mayPass(err error) bool { return err != nil && !errors.Is(err, drivers.ErrRefused) }

// refusedBatch reports an error that one record brings upon its whole batch.
func refusedBatch(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) ||
		errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp)
}

// batchBytes is no less than the size of a batch that holds only the message.
func batchBytes(msg *message.Message) int {
	const framing, headerFraming = 192, 10
	return msg.Size() + len(msg.ContentType) + len(msg.ContentEncoding) + framing + headerFraming*len(msg.Headers)
}

func (p *publisher) sendAlone(ctx context.Context, msg *drivers.Outgoing) error {
	select {
	case p.alone <- struct{}{}:
		defer func() { <-p.alone }()
	case <-ctx.Done():
		return publishFailure(msg, ctx.Err())
	}
	var errs [1]error
	send(ctx, p.single, []drivers.Outgoing{*msg}, errs[:])
	if refusedBatch(errs[0]) {
		return fmt.Errorf("%w: %w", drivers.ErrRefused, errs[0])
	}
	return errs[0]
}

// send returns when ctx ends, though the client waits out a request in flight.
func send(ctx context.Context, client *kgo.Client, messages []drivers.Outgoing, errs []error) {
	type outcome struct {
		index int
		err   error
	}
	outcomes, records := make(chan outcome, len(messages)), make([]kgo.Record, len(messages))
	for i := range messages {
		errs[i] = errUnanswered
		if err := toRecord(&messages[i], &records[i]); err != nil {
			outcomes <- outcome{i, fmt.Errorf("%w: %w", drivers.ErrRefused, err)}
			continue
		}
		client.Produce(ctx, &records[i], func(_ *kgo.Record, err error) { outcomes <- outcome{i, err} })
	}
	for range messages {
		select {
		case done := <-outcomes:
			errs[done.index] = publishFailure(&messages[done.index], done.err)
		case <-ctx.Done():
			for i := range messages {
				if errors.Is(errs[i], errUnanswered) {
					errs[i] = publishFailure(&messages[i], ctx.Err())
				}
			}
			return
		}
	}
}

var errUnanswered = errors.New("no answer yet")

func publishFailure(msg *drivers.Outgoing, err error) error {
	switch {
	case err == nil, errors.Is(err, drivers.ErrRefused):
		return err
	case errors.Is(err, kerr.InvalidTopicException):
		return fmt.Errorf("%w: topic %s: %w", drivers.ErrRefused, msg.Topic, err)
	// The client has no value for this error.
	case msg.Partition != nil && strings.HasPrefix(err.Error(), "invalid record partitioning choice"):
		return fmt.Errorf("%w: topic %s has no partition %d", drivers.ErrRefused, msg.Topic, *msg.Partition)
	}
	return failure(err, "publishing to %s", msg.Topic)
}

const anyPartition = -1

func toRecord(msg *drivers.Outgoing, record *kgo.Record) error {
	*record = kgo.Record{Topic: msg.Topic, Key: msg.Key, Value: msg.Body, Timestamp: msg.Time, Partition: anyPartition}
	if msg.Partition != nil {
		if record.Partition = *msg.Partition; record.Partition < 0 {
			return fmt.Errorf("partition %d is negative", record.Partition)
		}
	}
	if !msg.Time.IsZero() && msg.Time.UnixMilli() < 0 {
		return errors.New("its time is before 1970")
	}
	headers := msg.HeadersWithContent(contentTypeHeader, contentEncodingHeader)
	record.Headers = slices.Grow(record.Headers, len(headers))
	for _, header := range headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
	}
	return checkTopic(msg.Topic)
}

// Close implements drivers.Publisher.
func (p *publisher) Close() error {
	p.batching.Close()
	p.single.Close()
	return nil
}

// partitioner honours a chosen partition, hashes keys as the Java client does
// (murmur2), and deals other records out in turn.
type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic), kgo.RoundRobinPartitioner().ForTopic(topic)}
}

type topicPartitioner struct{ byKey, inTurn kgo.TopicPartitioner }

func (topicPartitioner) RequiresConsistency(record *kgo.Record) bool {
	return record.Partition != anyPartition || record.Key != nil
}

func (t topicPartitioner) Partition(record *kgo.Record, count int) int {
	switch {
	case record.Partition != anyPartition:
		return int(record.Partition)
	case record.Key != nil:
		return t.byKey.Partition(record, count)
	}
	return t.inTurn.Partition(record, count)
}
