package nats

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go"
)

// Rescale implements drivers.Rescaler. A replica that was alone joins the queue
// group on the same connection, since a new subscription would miss messages.
func (c *consumer) Rescale(ctx context.Context, replicas int) error {
	if c.group != "" || replicas == 1 {
		return nil
	}
	c.group = c.ownGroup
	return c.subscribe(ctx, c.listSubscriptions())
}

// Withdraw implements drivers.Withdrawer.
func (c *consumer) Withdraw(ctx context.Context) error {
	open := slices.DeleteFunc(c.listSubscriptions(), func(s *nats.Subscription) bool { return !s.IsValid() })
	for _, subscription := range open {
		if err := subscription.Drain(); err != nil {
			return err
		}
	}
	return c.inbox.AwaitEmpty(ctx, func() bool { return !slices.ContainsFunc(open, (*nats.Subscription).IsValid) })
}

func (c *consumer) listSubscriptions() []*nats.Subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.subscriptions)
}
