package mqtt

import (
	"bufio"
	"context"

	"subfleet/drivers"
)

// Peek implements drivers.Peeker.
func (c *Config3) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	return c.subscriber(sub).peek(ctx, peek)
}

// Peek implements drivers.Peeker.
func (c *Config5) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	return c.subscriber(sub).peek(ctx, peek)
}

// peek listens outside any shared subscription, from which it would take messages.
func (s *subscriber) peek(ctx context.Context, peek *drivers.Peek) error {
	if err := peek.CheckLive("only a session's own client can read what an MQTT broker keeps"); err != nil {
		return err
	}
	topics := Topics{Retained: s.topics.Retained, CleanSession: true}
	for _, filter := range s.topics.Filters {
		_, plain := splitFilter(filter)
		topics.Filters = append(topics.Filters, plain)
	}
	filters, _ := topics.filters(s.Subscription)
	c := &consumer{Inbox: drivers.NewInbox(peek.Limit, peek.MaxBytes)}
	if err := s.visit(ctx, c, &topics, filterChange{subscribe: filters}); err != nil {
		return err
	}
	if err := peek.Listen(ctx, c.Receive); err != nil {
		c.abandon()
		return err
	}
	// RabbitMQ may never confirm a message that it routes to a session that is being removed.
	// If this or the leaving fails, the session ends with the connection.
	session := c.sessions[0]
	_ = session.send(func(w *bufio.Writer) error { return session.writeUnsubscribe(w, filters) })
	_ = c.Close(ctx, drivers.Leaving)
	return nil
}
