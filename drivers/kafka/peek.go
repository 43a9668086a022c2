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

// peekedPartition is a partition that has records to show before end.
type peekedPartition struct {
	partition
	end int64
}

// Peek implements drivers.Peeker. It reads partitions directly, as no member of any group.
func (c *config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	inflater, err := newInflater(int(c.Topic.MaxBatchBytes))
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// This consumer never joins. It lends its limits on memory, and its way of making ids.
	con := &consumer{
		fetchBound: &fetchBound{inflater: inflater}, sizer: &fetchSizer{bufferBytes: sub.Buffer, log: sub.Log, fail: fail}, membership: ctx,
		idsNote: map[string]string{}, topicIDs: map[string]kadm.TopicID{},
	}
	if con.group, err = c.openGroup(ctx, sub, con.fetchOptions(&c.Topic)...); err != nil {
		return err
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
	if err != nil {
		return err
	}
	if len(con.found.topics) == 0 {
		peek.Remark("no topic matches topicPattern")
	}
	starts, ends, err := con.peekRange(ctx, peek)
	if err != nil {
		return err
	}
	return con.peekRecords(ctx, peek, starts, ends)
}

// peekRange returns where to begin in each partition that is to be read, and where each ends.
func (c *consumer) peekRange(ctx context.Context, peek *drivers.Peek) (starts, ends kadm.Offsets, err error) {
	g, topics := c.group, c.found.topics.Names()
	firsts, err := g.offsetsAt(ctx, drivers.Earliest, topics)
	if err != nil {
		return nil, nil, err
	}
	if ends, err = g.offsetsAt(ctx, drivers.Latest, topics); err != nil {
		return nil, nil, err
	}
	if _, isTime := peek.From.Time(); isTime {
		starts, err = g.offsetsAt(ctx, peek.From, topics)
		return starts, ends, err
	}
	if peek.From != "" && !peek.From.Portable() {
		starts, err = namedStarts(peek.From, firsts, ends)
		return starts, ends, err
	}
	starts = kadm.Offsets{}
	firsts.Each(func(start kadm.Offset) {
		if end, _ := ends.Lookup(start.Topic, start.Partition); peek.From == drivers.Latest {
			// In a transactional topic, up to every other offset is a marker.
			start.At = max(start.At, end.At-2*int64(peek.Limit))
		} else if peek.From == "" {
			start.At = max(start.At, c.found.start(partitionID{start.Topic, start.Partition}).offset)
		}
		starts.Add(start)
	})
	return starts, ends, nil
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

func (c *consumer) peekRecords(ctx context.Context, peek *drivers.Peek, starts, ends kadm.Offsets) error {
	open := map[partitionID]*peekedPartition{}
	offsets := map[string]map[int32]kgo.Offset{}
	starts.Each(func(start kadm.Offset) {
		end, _ := ends.Lookup(start.Topic, start.Partition)
		if id := (partitionID{start.Topic, start.Partition}); start.At < end.At {
			open[id] = &peekedPartition{partition{partitionID: id, topicID: c.topicIDs[id.topic]}, end.At}
			put(offsets, id, kgo.NewOffset().At(start.At))
		}
	})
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
	if more = record.Offset+1 < p.end; record.Attrs.IsControl() || record.Offset >= p.end {
		return more
	}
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
