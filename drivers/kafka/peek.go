package kafka

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/message"
)

// widening is how many times as far back each further search for the latest messages begins.
const widening = 16

// peekedPartition is a partition that has offsets to read.
type peekedPartition struct {
	partition
	span *peekSpan
}

// peekSpan is the offsets of a partition that a peek reads, and how many messages they held.
type peekSpan struct {
	start, end int64
	// first is where the partition begins.
	first    int64
	messages int
}

type peekSpans map[partitionID]*peekSpan

// widen begins earlier in each partition that had too few messages, and reports whether any has more to read.
func (spans peekSpans) widen(limit int) (widened bool) {
	for _, span := range spans {
		if span.messages < limit && span.start > span.first {
			span.start, widened = max(span.first, span.end-widening*(span.end-span.start)), true
		}
		span.messages = 0
	}
	return widened
}

// Peek implements drivers.Peeker. It reads partitions directly, as no member of any group.
func (c *config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	asked, deadline := *peek, time.Now().Add(peek.Patience)
	spans, err := c.read(ctx, sub, peek, nil)
	// Kafka reads only forward, and any number of offsets may be aborted or compacted away.
	for err == nil && peek.From == drivers.Latest && !peek.OutOfTime() && spans.widen(peek.Limit) {
		wider := asked
		if len(peek.Messages) == 0 {
			_, err = c.read(ctx, sub, &wider, spans)
		} else {
			reading, cancel := context.WithDeadline(ctx, deadline)
			_, err = c.read(reading, sub, &wider, spans)
			cancel()
			if !time.Now().Before(deadline) {
				// What it has read so far is older than what was found already.
				peek.Remark("the search for older messages was cut short, since it took too long")
				return nil
			}
		}
		*peek = wider
	}
	return err
}

// read adds the messages of spans to peek. If spans is nil, they follow from peek.From.
func (c *config) read(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek, spans peekSpans) (peekSpans, error) {
	inflater, err := newInflater(int(c.Topic.MaxBatchBytes))
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// This consumer never joins. It lends its limits on memory, and its way of making ids.
	con := &consumer{
		fetchBound: &fetchBound{inflater: inflater}, sizer: &fetchSizer{bufferBytes: sub.Buffer, log: sub.Log, fail: fail}, membership: ctx,
		idsNote: map[string]string{}, topicIDs: map[string]kadm.TopicID{},
	}
	if con.group, err = c.openGroup(ctx, sub, con.fetchOptions(&c.Topic)...); err != nil {
		return nil, err
	}
	defer con.group.client.Close()
	// Only the group's own position needs the right to describe the group.
	if peek.From == "" {
		con.found, err = con.group.survey(ctx)
	} else {
		con.found.topics, err = con.group.topics(ctx)
	}
	if err == nil {
		err = con.identify(ctx, con.found.topics)
	}
	if err == nil && spans == nil {
		spans, err = con.peekSpans(ctx, peek)
	}
	if err != nil {
		return nil, err
	}
	if len(con.found.topics) == 0 {
		peek.Remark("no topic matches topicPattern")
	}
	return spans, con.peekRecords(ctx, peek, spans)
}

// peekSpans returns a span for each partition that is to be read.
func (c *consumer) peekSpans(ctx context.Context, peek *drivers.Peek) (peekSpans, error) {
	g, topics := c.group, c.found.topics.Names()
	firsts, ends, err := g.firstsAndEnds(ctx, topics)
	if err != nil {
		return nil, err
	}
	starts := firsts
	if _, isTime := peek.From.Time(); isTime {
		starts, err = g.offsetsAt(ctx, peek.From, topics)
	} else if peek.From != "" && !peek.From.Portable() {
		starts, err = namedStarts(peek.From, firsts, ends)
	}
	spans := peekSpans{}
	starts.Each(func(start kadm.Offset) {
		id := partitionID{start.Topic, start.Partition}
		first, _ := firsts.Lookup(id.topic, id.index)
		end, _ := ends.Lookup(id.topic, id.index)
		switch peek.From {
		case drivers.Latest:
			// In a transactional topic, every other offset may be a marker.
			start.At = max(start.At, end.At-2*int64(peek.Limit))
		case "":
			start.At = max(start.At, c.found.start(id).offset)
		}
		spans[id] = &peekSpan{start: start.At, end: end.At, first: first.At}
	})
	return spans, err
}

func namedStarts(from drivers.Position, firsts, ends kadm.Offsets) (kadm.Offsets, error) {
	named, err := parsePosition(string(from))
	if err != nil {
		return nil, drivers.BadPosition("%w", err)
	}
	for _, start := range named.Sorted() {
		first, _ := firsts.Lookup(start.Topic, start.Partition)
		end, exists := ends.Lookup(start.Topic, start.Partition)
		if !exists {
			return nil, drivers.BadPosition("the subscriber's topics have no partition %s/%d", start.Topic, start.Partition)
		}
		if start.At < first.At || start.At > end.At {
			return nil, drivers.BadPosition("%s/%d begins at offset %d and ends before %d", start.Topic, start.Partition, first.At, end.At)
		}
	}
	return named, nil
}

func (c *consumer) peekRecords(ctx context.Context, peek *drivers.Peek, spans peekSpans) error {
	open := map[partitionID]*peekedPartition{}
	offsets := map[string]map[int32]kgo.Offset{}
	for id, span := range spans {
		if span.start < span.end {
			open[id] = &peekedPartition{partition{partitionID: id, topicID: c.topicIDs[id.topic]}, span}
			put(offsets, id, kgo.NewOffset().At(span.start))
		}
	}
	client := c.group.client
	c.sizer.setBrokers(c.found.leaders())
	c.sizer.setPartitions(len(open))
	client.AddConsumePartitions(offsets)
	for len(open) > 0 && !peek.OutOfTime() {
		// A partition's last offsets may hold nothing that a fetch returns, so no poll is endless.
		polling, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		fetches := c.fetchBound.poll(polling, client)
		cancel()
		if ctx.Err() != nil {
			return failure(context.Cause(ctx), "fetching")
		}
		for _, failed := range fetches.Errors() {
			if !errors.Is(failed.Err, context.DeadlineExceeded) && !errors.Is(failed.Err, errFetchFull) {
				return failure(failed.Err, "fetching from %s/%d", failed.Topic, failed.Partition)
			}
		}
		for record := range fetches.RecordsAll() {
			id := partitionID{record.Topic, record.Partition}
			if p := open[id]; p != nil && !c.peekRecord(peek, p, record) {
				delete(open, id)
				client.PauseFetchPartitions(map[string][]int32{id.topic: {id.index}})
			}
		}
	}
	return nil
}

// peekRecord reports whether more of the partition is wanted.
func (c *consumer) peekRecord(peek *drivers.Peek, p *peekedPartition, record *kgo.Record) (more bool) {
	if more = record.Offset+1 < p.span.end; record.Attrs.IsControl() || record.Offset >= p.span.end {
		return more
	}
	p.span.messages++
	c.enterEpoch(&p.partition, record.LeaderEpoch)
	var msg message.Message
	fill(&msg, record, &p.partition)
	msg.ID = string(appendID(nil, p.markedTopic, p.index, record.Offset))
	return peek.Merge(p.topic+"/"+strconv.Itoa(int(p.index)), detached(msg)) && more
}

// detached copies what points into a fetched batch, which one small message would otherwise keep whole.
func detached(msg message.Message) message.Message {
	msg.Key, msg.Body = bytes.Clone(msg.Key), bytes.Clone(msg.Body)
	for i, header := range msg.Headers {
		msg.Headers[i] = message.Header{Name: strings.Clone(header.Name), Value: bytes.Clone(header.Value)}
	}
	return msg
}
