package kafka

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"subfleet/drivers"
)

// uncompactedFor is how long new records are taken to be safe from compaction.
// It is the pause of Kafka's cleaner, which also spares the segment being written.
const uncompactedFor = 15 * time.Second

// Lag implements drivers.Lagger. It counts offsets. Kafka cannot say how many of
// them compaction has emptied, so an older backlog of a compacted topic is unknown.
func (c *consumer) Lag(ctx context.Context) (lag int64, err error) {
	partitions := kadm.TopicsSet{}
	c.mu.Lock()
	for id := range c.owned {
		partitions.Add(id.topic, id.index)
	}
	c.mu.Unlock()
	ends, err := c.lookups.offsetsAt(ctx, drivers.Latest, partitions.Topics())
	if err != nil {
		return 0, err
	}
	endOf := func(p *partition) int64 {
		end, _ := ends.Lookup(p.topic, p.index)
		return end.At
	}
	c.mu.Lock()
	standing := c.standingTails(endOf)
	c.mu.Unlock()
	for p, from := range standing {
		c.lookAtTail(ctx, p, from, endOf(p))
	}
	if lag, _ = c.backlog(nil, ends); lag == 0 {
		return 0, nil
	}
	firsts, err := c.lookups.offsetsAt(ctx, drivers.Earliest, partitions.Topics())
	if err != nil {
		return 0, err
	}
	lag, longBehind := c.backlog(firsts, ends)
	for _, topic := range longBehind.Topics() {
		if compacted, err := c.isCompacted(ctx, topic); compacted || err != nil {
			return 0, errors.Join(drivers.ErrLagUnknown, err)
		}
	}
	return lag, nil
}

// backlog also lists the partitions whose unfetched records may have been compacted.
func (c *consumer) backlog(firsts, ends kadm.Offsets) (count int64, longBehind kadm.TopicsSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.owned {
		first, _ := firsts.Lookup(id.topic, id.index)
		end, _ := ends.Lookup(id.topic, id.index)
		from := max(p.fetched.offset, first.At)
		if t := c.tails[p]; t != nil && t.fetched == p.fetched.offset {
			from = max(from, t.emptyUntil)
		}
		unfetched := max(end.At-from, 0)
		if unfetched == 0 {
			p.caughtUp = time.Now()
		} else if time.Since(p.caughtUp) > uncompactedFor {
			longBehind.Add(id.topic, id.index)
		}
		count += unfetched
		for _, record := range p.queue {
			if !record.Attrs.IsControl() {
				count++
			}
		}
	}
	return count, longBehind
}

// isCompacted asks once for each topic. Without the right to ask, the answer is no.
func (c *consumer) isCompacted(ctx context.Context, topic string) (bool, error) {
	c.mu.Lock()
	compacted, known := c.compacted[topic]
	c.mu.Unlock()
	if known {
		return compacted, nil
	}
	described, err := c.lookups.admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		err = errors.Join(err, resource.Err)
		for _, config := range resource.Configs {
			compacted = compacted || config.Key == "cleanup.policy" && strings.Contains(config.MaybeValue(), "compact")
		}
	}
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return false, failure(err, "asking whether %s is compacted", topic)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compacted[topic] = compacted
	return compacted, nil
}
