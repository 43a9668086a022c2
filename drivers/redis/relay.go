package redis

import (
	"cmp"
	"context"

	"subfleet/drivers"
)

// Legs implements drivers.Relayer.
func (c *PubSubConfig) Legs(drivers.Subscription) []drivers.Leg { return []drivers.Leg{c.Subscribe} }

// Shares implements drivers.Runner.
func (*listener) Shares() bool { return false }

// Withdraw implements drivers.Withdrawer. The server confirms the end of the last
// subscription after all its messages.
func (l *listener) Withdraw(ctx context.Context) error {
	if err := cmp.Or(l.pubsub.Unsubscribe(ctx), l.pubsub.PUnsubscribe(ctx)); err != nil {
		return err
	}
	return l.AwaitEmpty(ctx, l.unsubscribed.Load)
}
