package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"subfleet/drivers"
)

// survey is what a replica finds before it joins.
type survey struct {
	topics    kadm.TopicDetails
	described kadm.DescribedGroup
	committed kadm.Offsets
	// starts is startFrom in each partition that it applies to.
	starts kadm.Offsets
}

func (g *group) survey(ctx context.Context) (found survey, err error) {
	if found.topics, err = g.topics(ctx); err != nil {
		return found, err
	}
	if found.described, err = g.describe(ctx); err != nil {
		return found, err
	}
	if found.committed, err = g.committed(ctx); err != nil {
		return found, err
	}
	// startFrom is for a first encounter. What appears later (a partition, a
	// match of the pattern, a topic made anew) holds only messages published
	// since then, and is read from its beginning.
	joined := found.described.JoinTopics()
	if len(g.replicasFrom(0, found.described)) == 0 {
		joined = nil
	}
	var fresh []string
	for topic := range found.topics {
		if len(found.committed[topic]) == 0 && !slices.Contains(joined, topic) {
			fresh = append(fresh, topic)
		}
	}
	if g.settings.TopicPattern != "" && len(fresh) < len(found.topics) && g.settings.StartFrom == drivers.Latest {
		fresh = nil
	}
	found.starts, err = g.offsetsAt(ctx, g.settings.StartFrom, fresh)
	return found, err
}

// unowned reports a settled group in which some partition has no reader. An
// owner that died while handing partitions over leaves that, as does an edit of
// the topics, and a static member's return brings no rebalance to mend it.
func (s survey) unowned() (some bool) {
	if s.described.State != "Stable" {
		return false
	}
	assigned := s.described.AssignedPartitions()
	s.topics.EachPartition(func(partition kadm.PartitionDetail) {
		some = some || !assigned.Lookup(partition.Topic, partition.Partition)
	})
	return some
}

func (s survey) leaders() int {
	leaders := map[int32]bool{}
	s.topics.EachPartition(func(partition kadm.PartitionDetail) { leaders[partition.Leader] = true })
	return len(leaders)
}

// start returns where reading begins, or unknown for the start of the log.
func (s survey) start(id partitionID) int64 {
	for _, offsets := range []kadm.Offsets{s.committed, s.starts} {
		if offset, ok := offsets.Lookup(id.topic, id.index); ok {
			return offset.At
		}
	}
	return unknown
}
