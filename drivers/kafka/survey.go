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
	// read is the note that topicsNote names.
	read map[string]string
}

func (g *group) survey(ctx context.Context) (found survey, err error) {
	if found.topics, err = g.topics(ctx); err != nil {
		return found, err
	}
	if found.described, found.committed, err = g.inspect(ctx); err != nil {
		return found, err
	}
	if _, err = g.sub.Notes.Load(ctx, g.topicsNote(), &found.read); err != nil {
		return found, err
	}
	// startFrom is for a first encounter. What appears later (a partition, a
	// match of the pattern, a topic made anew) holds only messages published
	// since then, and is read from its beginning. So is a topic whose offsets
	// have expired, where latest would skip the backlog.
	joined := found.described.JoinTopics()
	if len(g.replicasFrom(0, found.described)) == 0 {
		joined = nil
	}
	var fresh []string
	for topic := range found.topics {
		_, readBefore := found.read[topic]
		if readBefore && g.settings.StartFrom == drivers.Latest {
			continue
		}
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

// topicsNote names the set of topics that the group has read, each under its name
// and under its name and id. Kafka itself forgets a topic's offsets when they
// expire, and when the topic is deleted.
func (g *group) topicsNote() string { return "kafka/topics/" + g.cluster.id + "/" + g.name }

// noteTopics adds to that set, and reports the topics that were made again.
func (g *group) noteTopics(ctx context.Context, found survey) error {
	added := map[string]string{}
	var madeAgain []string
	for name, topic := range found.topics {
		withID := name + "/" + topicIDText(topic.ID)
		if _, known := found.read[withID]; known {
			continue
		}
		_, readBefore := found.read[name]
		// A cluster that was upgraded gives its old topics ids.
		if _, hadNoID := found.read[name+"/"]; readBefore && !hadNoID {
			madeAgain = append(madeAgain, name)
		}
		added[name], added[withID] = "", ""
	}
	if len(added) == 0 {
		return nil
	}
	if _, err := g.sub.Notes.Extend(ctx, g.topicsNote(), added); err != nil {
		return err
	}
	for _, name := range madeAgain {
		g.sub.Events.Gap(0, "topic "+name+" was deleted and made again, and whatever was unread went with it")
	}
	return nil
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

// start returns where reading begins. Its offset is unknown for the start of the log.
func (s survey) start(id partitionID) place {
	for _, offsets := range []kadm.Offsets{s.committed, s.starts} {
		if offset, ok := offsets.Lookup(id.topic, id.index); ok {
			return place{offset.At, offset.LeaderEpoch}
		}
	}
	return place{unknown, unknown}
}
