package mqtt

import (
	"bufio"
	"context"
	"slices"

	"subfleet/drivers"
)

// Legs implements drivers.Relayer.
func (c *Config3) Legs(drivers.Subscription) []drivers.Leg { return legsOf(c.subscriber) }

// Legs implements drivers.Relayer.
func (c *Config5) Legs(drivers.Subscription) []drivers.Leg { return legsOf(c.subscriber) }

// legsOf goes by way of a stand-in, since a broker ends a client's connection as soon
// as another has its id. Neither leg takes the retained messages again.
func legsOf(subscriberOf func(drivers.Subscription) *subscriber) []drivers.Leg {
	leg := func(subscribe func(*subscriber, context.Context) (drivers.Consumer, error)) drivers.Leg {
		return func(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
			s := subscriberOf(sub)
			s.topics = new(*s.topics)
			s.topics.Retained = retainedNever
			return subscribe(s, ctx)
		}
	}
	return []drivers.Leg{leg((*subscriber).standIn), leg((*subscriber).subscribe)}
}

// standIn subscribes under a client id of its own, which leaves nothing at the broker.
func (s *subscriber) standIn(ctx context.Context) (drivers.Consumer, error) {
	wanted, _ := s.topics.filters(s.Subscription)
	if s.Ordered {
		// Two members of a group would divide the messages, and nothing tells their order.
		for i, filter := range wanted {
			_, wanted[i] = splitFilter(filter)
		}
	}
	c := s.newConsumer()
	if err := s.visit(ctx, c, s.topics, filterChange{subscribe: wanted}); err != nil {
		return nil, err
	}
	return c, nil
}

// Shares implements drivers.Runner.
func (c *consumer) Shares() bool {
	return slices.ContainsFunc(c.sessions[0].change.subscribe, isShared)
}

// Withdraw implements drivers.Withdrawer. It leaves a session that keeps messages as it is.
// Otherwise it waits as long as it may, since what the broker has queued exists nowhere else.
func (c *consumer) Withdraw(ctx context.Context) error {
	s := c.sessions[0]
	if s.sub.topics.traits().Lossy == "" {
		return nil
	}
	if err := s.send(func(w *bufio.Writer) error { return s.writeUnsubscribe(w, s.change.subscribe) }); err != nil {
		return err
	}
	return c.AwaitNoBacklog(ctx)
}

// AwaitNoBacklog implements drivers.Backlogger. The broker sends what it has queued only as
// earlier messages are acknowledged. It has none left once it answers a ping, sent
// with all acknowledged, ahead of any message. With QoS 0 the answer comes after them all.
func (c *consumer) AwaitNoBacklog(ctx context.Context) error {
	s := c.sessions[0]
	for {
		if err := c.AwaitEmpty(ctx, s.acks.noneOwed); err != nil {
			return err
		}
		before, finished := s.acks.progress()
		answers := s.answers.Load()
		if err := s.send(s.writePing); err != nil {
			return err
		}
		if err := c.AwaitEmpty(ctx, func() bool { return s.answers.Load() > answers }); err != nil {
			return err
		}
		if after, _ := s.acks.progress(); s.sub.topics.QoS == 0 || finished == before && after == before {
			return nil
		}
	}
}

// progress counts the messages that have come, and those of them that wait for no acknowledgement.
func (a *pendingAcks) progress() (received, finished int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sequence, a.sequence - int64(len(a.queue))
}

func (a *pendingAcks) noneOwed() bool {
	received, finished := a.progress()
	return received == finished
}
