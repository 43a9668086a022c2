package kafka

import (
	"cmp"
	"context"

	"subfleet/drivers"
)

// CountPartitions implements drivers.PartitionCounter.
func (c *config) CountPartitions(ctx context.Context, sub drivers.Subscription, topic string) (int, error) {
	g, err := c.openGroup(ctx, sub)
	if err != nil {
		return 0, err
	}
	defer g.client.Close()
	topics, err := g.admin.ListTopics(ctx, topic)
	if err = cmp.Or(err, topics.Error()); err != nil {
		return 0, failure(err, "looking up topic %s", topic)
	}
	return len(topics[topic].Partitions), nil
}
