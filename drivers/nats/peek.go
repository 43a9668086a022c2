package nats

import (
	"context"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

// Peek implements drivers.Peeker. It listens outside any queue group, so it takes
// nothing from others, and on a connection of its own, which a flood may cost.
func (c *Config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	if err := peek.CheckLive("core NATS keeps nothing"); err != nil {
		return err
	}
	conn, err := c.Connection.Dial(ctx, sub.Env)
	if err != nil {
		return err
	}
	reader := &consumer{
		subjects: c.Topic.Subjects, events: sub.Events, log: sub.Log, release: conn.Close,
		conn: conn, bufferBytes: sub.BufferBytes, inbox: drivers.NewInbox(peek.Limit, peek.MaxBytes),
	}
	reader.unwatch = conn.Watch(reader)
	defer reader.Close(ctx, drivers.Leaving)
	if err := reader.subscribe(ctx, nil); err != nil {
		return drivers.Errorf(natsconn.CodeSubscribe, "subscribing: %w", err)
	}
	return peek.Listen(ctx, reader.Receive)
}
