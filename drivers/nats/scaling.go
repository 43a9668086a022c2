package nats

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/internal/wait"
)

// withdrawPoll is how often Withdraw looks whether all has been received.
const withdrawPoll = 5 * time.Millisecond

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
	for wait.Sleep(ctx, withdrawPoll) {
		if slices.ContainsFunc(open, (*nats.Subscription).IsValid) {
			continue
		}
		if held, _ := c.inbox.Held(); held == 0 {
			return nil
		}
	}
	return ctx.Err()
}

func (c *consumer) listSubscriptions() []*nats.Subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.subscriptions)
}
