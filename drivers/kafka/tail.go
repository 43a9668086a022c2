package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// tailPage is how many bytes of a tail are looked at in one fetch.
const tailPage = 1 << 20

// tail is what Lag knows of the offsets after the last record that a partition
// has given. The client passes over aborted records and emptied batches without a
// word, so they would count as a backlog until a further record came.
type tail struct {
	fetched int64
	// emptyUntil is the offset below which nothing is left to deliver.
	emptyUntil int64
	// hasRecords means that something after emptyUntil is.
	hasRecords bool
}

// standingTails returns the partitions that have given nothing since the last
// call, though they end later, each with the offset to look from. c.mu is held.
func (c *consumer) standingTails(endOf func(*partition) int64) map[*partition]int64 {
	tails, standing := make(map[*partition]*tail, len(c.owned)), map[*partition]int64{}
	for _, p := range c.owned {
		t := c.tails[p]
		if t == nil || t.fetched != p.fetched.offset {
			t = &tail{fetched: p.fetched.offset, emptyUntil: p.fetched.offset}
		} else if t.fetched != unknown && !t.hasRecords && t.emptyUntil < endOf(p) {
			standing[p] = t.emptyUntil
		}
		tails[p] = t
	}
	c.tails = tails
	return standing
}

// lookAtTail reads on from an offset until it finds a record or the end. After a
// failure the offsets simply count as a backlog.
func (c *consumer) lookAtTail(ctx context.Context, p *partition, from, end int64) {
	hasRecords := false
	for from < end && !hasRecords {
		found, next, err := c.fetchOnce(ctx, p, from)
		if err != nil || next <= from {
			break
		}
		if hasRecords = len(found) > 0; hasRecords {
			next = found[0].Offset
		}
		from = next
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tails[p]; t != nil {
		t.emptyUntil, t.hasRecords = from, hasRecords
	}
}

// fetchOnce returns the records to deliver in one page of a partition, and the offset after that page.
func (c *consumer) fetchOnce(ctx context.Context, p *partition, from int64) ([]*kgo.Record, int64, error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: from, Topic: p.topic, Partition: p.index}
	request, page := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	if c.group.settings.readCommitted() {
		options.IsolationLevel, request.IsolationLevel = kgo.ReadCommitted(), 1
	}
	page.Partition, page.FetchOffset, page.PartitionMaxBytes = p.index, from, tailPage
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.FetchRequestTopicPartition{page}}}
	leader, _, err := c.group.client.PartitionLeader(p.topic, p.index)
	if err != nil {
		return nil, 0, err
	}
	response, err := request.RequestWith(ctx, c.group.client.Broker(int(leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, errors.New("the broker left the partition out of its answer")
	}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], &fetchBound{inflater: c.fetchBound.inflater}, nil)
	return fetched.Records, next, fetched.Err
}
