package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// headStart reads without waiting for the group, if that is safe. A broker holds
// the first join of an empty group for group.initial.rebalance.delay.ms, 3 s by
// default, in case more members come. None will come to the own group of a sole
// replica, so the outcome is known. Only commits wait for the join.
func (c *consumer) headStart(ctx context.Context, outside *group) bool {
	if outside.sub.Replicas > 1 || outside.settings.Group != "" {
		return false
	}
	described, committed, err := outside.inspect(ctx)
	if err != nil || described.State != "PreparingRebalance" || len(described.Members) != 1 {
		return false
	}
	if replica, ours := outside.replicaOf(described.Members[0]); !ours || replica != outside.sub.Replica {
		return false
	}
	// Until our join has replaced it, a former owner's member can still commit.
	if len(survivors(c.found.described, described).Members) > 0 {
		return false
	}
	for topic := range c.found.starts {
		if len(committed[topic]) == 0 {
			return false
		}
	}
	partitions := c.found.topics.TopicsSet()
	firsts := outside.logStarts(ctx, partitions)
	gaps, begun := c.readBeforeJoining(partitions, committed, firsts)
	c.report(gaps)
	return begun
}

func (c *consumer) readBeforeJoining(partitions kadm.TopicsSet, committed, firsts kadm.Offsets) (gaps []gap, begun bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.joined.isOpen() {
		return nil, false
	}
	gaps = c.own(partitions, committed, firsts)
	offsets := map[string]map[int32]kgo.Offset{}
	for id, p := range c.owned {
		put(offsets, id, p.resumeAt())
	}
	c.source = c.surveyClient
	c.surveyClient.AddConsumePartitions(offsets)
	return gaps, true
}
