package redis

import (
	"context"

	"subfleet/drivers"
)

// Lag implements drivers.Lagger. An entry is pending from the moment that Redis
// sends it, whether it is in the inbox, on its way there, or in a reply that was
// given up.
func (c *consumer) Lag(ctx context.Context) (int64, error) {
	var unread, pending int64
	received := c.received.Load()
	for _, r := range c.readers {
		left, err := r.countUnread(ctx)
		if err != nil {
			return 0, failure("measuring the lag of "+r.String(), err)
		} else if left == unknown {
			return 0, drivers.ErrLagUnknown
		}
		consumers, err := r.consumers(ctx)
		if err != nil {
			return 0, failure("measuring the lag of "+r.String(), err)
		}
		unread, pending = unread+left, pending+consumers[r.sub.ReplicaName()].pending
	}
	// What was received or settled meanwhile must not count as waiting.
	return unread + max(pending-max(received, c.received.Load()), 0), nil
}

// Held implements drivers.Holder. The bytes are only those in the inbox.
func (c *consumer) Held() (messages, bytes int) {
	messages, bytes = c.Inbox.Held()
	for _, r := range c.readers {
		messages += int(r.unqueued.Load())
	}
	return messages, bytes
}

// countUnread counts the entries that no consumer of the group has fetched.
func (g group) countUnread(ctx context.Context) (int64, error) {
	state, err := g.state(ctx)
	if err != nil || state.lag == 0 {
		return 0, err
	}
	if more, err := g.hasEntry(ctx, "("+state.lastDelivered.String(), "+"); !more {
		return 0, err
	}
	// Redis 7.0 leaves trimmed entries in the lag.
	length, err := g.master.XLen(ctx, g.stream).Result()
	return min(state.lag, length), err
}
