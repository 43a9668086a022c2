package drivers

import "context"

// PartitionCounter is a Config whose topics may have partitions, with no order between them.
type PartitionCounter interface {
	// CountPartitions asks the broker how many a topic has now.
	CountPartitions(ctx context.Context, sub Subscription, topic string) (int, error)
}
