package kafka

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/message"
)

const (
	// contentTypeHeader is where the CloudEvents binding for Kafka puts the type.
	contentTypeHeader     = "content-type"
	contentEncodingHeader = "content-encoding"
)

// poll is a wait for records that is under way.
type poll struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// Receive implements drivers.Consumer. The client heartbeats by itself and stops
// fetching when it is not polled, so not calling Receive disturbs nothing.
func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	for {
		if c.reading.Err() != nil {
			return 0, context.Cause(c.reading)
		}
		if n := c.take(into); n > 0 {
			return n, nil
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		c.refill(ctx)
	}
}

// take deals a record from each partition in turn, so that the engine's window
// holds keys of all of them.
func (c *consumer) take(into []message.Message) (n int) {
	c.ids, c.idEnds = c.ids[:0], c.idEnds[:0]
	c.mu.Lock()
	defer c.mu.Unlock()
	for n < len(into) && len(c.waiting) > 0 {
		if c.turn >= len(c.waiting) {
			c.turn = 0
		}
		p := c.waiting[c.turn]
		record := p.queue[0]
		if p.queue = p.queue[1:]; len(p.queue) == 0 {
			p.queue = nil
			c.waiting = slices.Delete(c.waiting, c.turn, c.turn+1)
		} else {
			c.turn++
		}
		p.passed = after(record)
		if record.Attrs.IsControl() {
			c.wakeCommitter()
			continue
		}
		if p.given.epoch != record.LeaderEpoch || p.markedTopic == "" {
			c.enterEpoch(p, record.LeaderEpoch)
		}
		p.given = p.passed
		fill(&into[n], record, p)
		c.ids = appendID(c.ids, p.markedTopic, p.index, record.Offset)
		c.idEnds = append(c.idEnds, len(c.ids))
		n++
	}

	// One allocation holds the ids of the whole call.
	ids, from := string(c.ids), 0
	for i, to := range c.idEnds {
		into[i].ID, from = ids[from:to], to
	}
	return n
}

func fill(msg *message.Message, record *kgo.Record, p *partition) {
	*msg = message.Message{
		Topic: record.Topic, Key: record.Key, Body: record.Value,
		Position: message.Position{Partition: p.index, Offset: record.Offset, Known: true},
		Receipt:  message.Receipt{Partition: p.number, Offset: record.Offset, Ref: p.epochText},
	}
	// The client wraps a time past the year 2262 round, as when a producer wrote
	// microseconds. What it gives then is no whole millisecond.
	if record.Timestamp.UnixMilli() >= 0 && record.Timestamp.Nanosecond()%1e6 == 0 {
		msg.Time = record.Timestamp
	}
	if len(record.Headers) == 0 {
		return
	}
	msg.Headers = make([]message.Header, len(record.Headers))
	for i, header := range record.Headers {
		msg.Headers[i] = message.Header{Name: header.Key, Value: header.Value}
		if strings.EqualFold(header.Key, contentTypeHeader) {
			msg.ContentType = string(header.Value)
		} else if strings.EqualFold(header.Key, contentEncodingHeader) {
			msg.ContentEncoding = string(header.Value)
		}
	}
}

// refill waits for fetched records and queues them, unless it is interrupted.
func (c *consumer) refill(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.reading, cancel)()
	current := &poll{cancel, make(chan struct{})}
	defer close(current.done)
	c.mu.Lock()
	source := c.source
	c.poll = current
	c.mu.Unlock()

	fetches := c.fetchBound.poll(ctx, source)
	fetches.EachError(c.fetchFailed)
	c.report(c.enqueue(fetches))
}

func (c *consumer) enqueue(fetches kgo.Fetches) (gaps []gap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.poll = nil
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				fetched := &topic.Partitions[i]
				p := c.owned[partitionID{topic.Topic, fetched.Partition}]
				if p == nil || len(fetched.Records) == 0 {
					continue
				}
				if id := kadm.TopicID(topic.TopicID); id != p.topicID && id != (kadm.TopicID{}) {
					// It was made again between the survey and the join.
					c.fail(topicDeleted(p.topic))
					return nil
				}
				gaps = append(gaps, p.gapBefore(fetched)...)
				p.fetched = after(fetched.Records[len(fetched.Records)-1])
				if p.fetched.offset >= fetched.HighWatermark {
					p.caughtUp = time.Now()
				}
				if len(p.queue) == 0 {
					p.queue, c.waiting = fetched.Records, append(c.waiting, p)
				} else {
					p.queue = append(p.queue, fetched.Records...)
				}
			}
		}
	}
	return gaps
}

func (p *partition) gapBefore(fetched *kgo.FetchPartition) []gap {
	expected, first := p.fetched.offset, fetched.Records[0].Offset
	if first < expected {
		return []gap{{p.partitionID, expected, first}}
	}
	// Offsets that are missing above the log's start were compacted or aborted.
	if resumed := min(first, fetched.LogStartOffset); expected != unknown && resumed > expected {
		return []gap{{p.partitionID, expected, resumed}}
	}
	return nil
}

// truncated follows the client back to where the broker's log parted from what was read.
func (c *consumer) truncated(loss *kgo.ErrDataLoss) {
	c.mu.Lock()
	p := c.owned[partitionID{loss.Topic, loss.Partition}]
	c.mu.Unlock()
	if p == nil {
		return
	}
	if loss.ConsumedToEpoch != unknown {
		if err := c.noteTruncation(p, loss.ConsumedToEpoch); err != nil {
			c.fail(failure(err, "reading on after the truncation of %s/%d", p.topic, p.index))
			return
		}
	}
	c.group.sub.Events.Gap(0, loss.Error())
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.fetched = (place{loss.ResetTo, loss.ResetToEpoch}); len(p.queue) == 0 {
		// Once that is committed, the next owner does not count the gap again.
		p.passed = p.fetched
		c.wakeCommitter()
	}
}

func (c *consumer) fetchFailed(topic string, index int32, err error) {
	loss, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	tooLarge, inflates := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	switch {
	case topic == "":
		// The poll was interrupted, or OnGroupManageError has the cause.
	case errors.Is(err, errFetchFull):
		// It comes with the next fetch.
	case truncated:
		c.truncated(loss)
	case inflates:
		c.fail(drivers.Errorf(drivers.CodeInvalidTopic,
			"the batch at %s takes more memory than subscribeTopic.maxBatchBytes; raise that, or seek to %s",
			appendID(nil, topic, index, tooLarge.Offset), appendID(nil, topic, index, tooLarge.NextOffset)))
	default:
		c.fail(failure(err, "fetching from %s/%d", topic, index))
	}
}

// interruptPoll returns once no poll that began earlier can queue anything.
func (c *consumer) interruptPoll() {
	c.mu.Lock()
	current := c.poll
	c.mu.Unlock()
	if current != nil {
		current.cancel()
		<-current.done
	}
}
