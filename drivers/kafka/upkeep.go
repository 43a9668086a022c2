package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

// surplusGrace lets a replica that was scaled away, but is alive, drain and
// commit before it is taken for dead.
const surplusGrace = 2 * time.Second

// tidyGroup mends what former owners left, which Kafka would leave for a
// session time-out or for ever.
func (c *consumer) tidyGroup() {
	defer drivers.Recover(c.log, c.fail)
	g := c.group
	if len(g.replicasFrom(g.sub.Replicas, c.found.described)) > 0 && wait.Sleep(c.reading, surplusGrace) {
		// Looking again spares a replica that has come back under its name.
		now, err := g.describe(c.reading)
		if err == nil {
			err = g.evict(c.reading, g.replicasFrom(int(c.replicas.Load()), survivors(c.found.described, now)))
		}
		if err != nil && c.reading.Err() == nil {
			g.sub.Log.Warn("removed replicas keep their partitions until sessionTimeout", "error", err)
		}
	}
	if c.found.unowned() && c.await(c.reading, c.joined) == nil {
		g.client.ForceRebalance()
	}
}

// Rescale implements drivers.Rescaler. It removes the members of replicas that
// died before they could leave.
func (c *consumer) Rescale(ctx context.Context, replicas int) error {
	former := int(c.replicas.Swap(int32(replicas)))
	if c.group.sub.Replica > 0 || len(c.found.topics) == 0 {
		return nil
	}
	// A head start reads every partition, which is safe only while no other member comes.
	if err := c.await(ctx, c.joined); err != nil || replicas > former {
		return err
	}
	described, err := c.group.describe(ctx)
	if err != nil {
		return err
	}
	return c.group.evict(ctx, c.group.replicasFrom(replicas, described))
}

// survivors keeps the members that were already there before.
func survivors(before, now kadm.DescribedGroup) kadm.DescribedGroup {
	now.Members = slices.DeleteFunc(now.Members, func(member kadm.DescribedGroupMember) bool {
		return !slices.ContainsFunc(before.Members, func(old kadm.DescribedGroupMember) bool { return old.MemberID == member.MemberID })
	})
	return now
}

func topicDeleted(name string) error {
	return drivers.Errorf(drivers.CodeInvalidTopic, "topic %s was deleted", name)
}

// watchTopics ends reading when a topic is deleted, or made anew under the same
// name. The client would wait for the old one in silence. It also has the member
// learn of new topics, partitions and leaders.
func (c *consumer) watchTopics() {
	defer drivers.Recover(c.log, c.fail)
	known := c.found.topics
	for wait.Sleep(c.reading, c.group.settings.MetadataRefresh.Std()) {
		now, err := c.lookups.topics(c.reading)
		if err != nil {
			if code, _ := drivers.Classify(err); code == codeConnection && c.reading.Err() == nil {
				c.shared.failed.Store(true)
			}
			c.fail(err)
			return
		}
		for name, topic := range known {
			if current, exists := now[name]; !exists || current.ID != topic.ID {
				c.fail(topicDeleted(name))
			}
		}
		if known = now; !knowsLeaders(c.group.client, now) {
			c.group.client.ForceMetadataRefresh()
		}
	}
}

func knowsLeaders(client *kgo.Client, topics kadm.TopicDetails) bool {
	for name, topic := range topics {
		for index, partition := range topic.Partitions {
			if leader, epoch, err := client.PartitionLeader(name, index); err != nil || leader != partition.Leader || epoch != partition.LeaderEpoch {
				return false
			}
		}
	}
	return true
}
