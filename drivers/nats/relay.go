package nats

import (
	"context"

	"subfleet/drivers"
)

// Legs implements drivers.Relayer. Two members of a group would divide the messages,
// and nothing tells their order. So with order on, it goes by way of a stand-in.
func (c *Config) Legs(sub drivers.Subscription) []drivers.Leg {
	if sub.Ordered && c.groupOf(sub) != "" {
		return []drivers.Leg{c.standIn, c.Subscribe}
	}
	return []drivers.Leg{c.Subscribe}
}

// standIn subscribes outside the group, and so gets every message.
func (c *Config) standIn(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	return c.subscribeIn(ctx, sub, "")
}

// Held implements drivers.Holder.
func (c *consumer) Held() (messages, bytes int) { return c.inbox.Held() }

// Shares implements drivers.Runner.
func (c *consumer) Shares() bool { return c.group != "" }
