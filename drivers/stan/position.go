package stan

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/stan.go"
	"github.com/nats-io/stan.go/pb"

	"subfleet/drivers"
)

// parseSequence reads a sequence number, alone or as in a message's id.
func (s *subscribeTopic) parseSequence(text string) (uint64, error) {
	number := text
	if channel, rest, isID := strings.Cut(text, "/"); isID && (channel == s.Channel || strings.HasPrefix(channel, s.Channel+"@")) {
		number = rest
	}
	sequence, err := strconv.ParseUint(number, 10, 64)
	if err != nil || sequence == 0 {
		return 0, fmt.Errorf("%.300q is not a sequence number from 1, such as 1500 or %s/1500", text, s.Channel)
	}
	return sequence, nil
}

func (s *subscribeTopic) startOption(position drivers.Position) (stan.SubscriptionOption, error) {
	switch at, isTime := position.Time(); {
	case isTime && at.Unix() > 0:
		return stan.StartAtTime(at), nil
	case isTime, position == drivers.Earliest:
		return stan.DeliverAllAvailable(), nil
	case position == drivers.Latest:
		return stan.StartAt(pb.StartPosition_NewOnly), nil
	}
	sequence, err := s.parseSequence(string(position))
	return stan.StartAtSequence(sequence), err
}

// attach resumes the durable, or creates it at the position.
func (s *session) attach(
	ctx context.Context, topic *subscribeTopic, sub drivers.Subscription, from drivers.Position, maxInflight int, arrive stan.MsgHandler,
) (stan.Subscription, error) {
	start, err := topic.startOption(from)
	if err != nil {
		return nil, drivers.Fatalf(drivers.CodeInvalidTopic, "%w", err)
	}
	var attached stan.Subscription
	err = s.call(ctx, func() (err error) {
		attached, err = s.stream.QueueSubscribe(topic.Channel, topic.QueueGroup, arrive, start,
			stan.DurableName(topic.durable(sub)), stan.MaxInflight(maxInflight), stan.SetManualAckMode(), stan.AckWait(endlessAckWait))
		return err
	})
	if err != nil {
		return nil, drivers.Errorf(codeSubscribe, "subscribing to channel %s: %w", topic.Channel, err)
	}
	return attached, nil
}

// CheckPosition implements drivers.Seeker.
func (c *config) CheckPosition(text string) error {
	_, err := c.Topic.parseSequence(text)
	return err
}

// Seek implements drivers.Seeker. A durable cannot move, so it is made anew.
func (c *config) Seek(ctx context.Context, sub drivers.Subscription, to drivers.Position) error {
	if _, err := c.Topic.startOption(to); err != nil {
		return drivers.Fatalf(drivers.CodeInvalidTopic, "seeking: %w", err)
	}
	if err := c.Topic.forgetNext(ctx, sub); err != nil {
		return err
	}
	if err := c.deleteDurable(ctx, sub); err != nil {
		return err
	}
	sub.Replica = 0
	return c.visit(ctx, sub, to, stan.Subscription.Close)
}

// Forget implements drivers.Forgetter. It is AMBSS's closeDurable.
func (c *config) Forget(ctx context.Context, sub drivers.Subscription) error {
	if err := c.deleteDurable(ctx, sub); err != nil {
		return err
	}
	return errors.Join(c.Topic.forgetReaches(ctx, sub), sub.Notes.Erase(ctx, c.Topic.noteName(sub)))
}

func (c *config) deleteDurable(ctx context.Context, sub drivers.Subscription) error {
	// A queue group lasts while it has a member, and a dead one stays for minutes
	// unless its client id is taken over.
	for sub.Replica = max(sub.Replicas, 1) - 1; sub.Replica >= 0; sub.Replica-- {
		if err := c.visit(ctx, sub, c.Topic.StartFrom, stan.Subscription.Unsubscribe); err != nil {
			return err
		}
	}
	return nil
}

// visit attaches to the durable as a replica, acknowledges nothing, and leaves.
func (c *config) visit(ctx context.Context, sub drivers.Subscription, from drivers.Position, leave func(stan.Subscription) error) error {
	s, err := c.Connection.open(ctx, sub.Env, c.Topic.clientID(sub), func(error) {})
	if err != nil {
		return err
	}
	attached, err := s.attach(ctx, &c.Topic, sub, from, 1, func(*stan.Msg) {})
	if err != nil {
		s.drop()
		return err
	}
	if err := s.call(ctx, func() error { return leave(attached) }); err != nil {
		s.drop()
		return drivers.Errorf(codeCloseSubscription, "leaving durable %s: %w", c.Topic.durable(sub), err)
	}
	return s.close(ctx)
}

// Probe implements drivers.Config. Only subscribing would reveal a durable's
// position, and that creates it.
func (c *config) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	s, err := c.Connection.open(ctx, sub.Env, temporaryClientID(), func(error) {})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("where durable %s stands in channel %s, or %s if it is new", c.Topic.durable(sub), c.Topic.Channel, c.Topic.StartFrom), s.close(ctx)
}
