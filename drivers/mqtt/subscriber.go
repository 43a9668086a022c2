package mqtt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"subfleet/drivers"
)

// subscriber is one replica's settings, whichever the version.
type subscriber struct {
	drivers.Subscription
	version    version
	connection *Connection
	topics     *Topics
}

func (s *subscriber) connect(ctx context.Context, clientID string, clean bool) (*link, error) {
	return s.connection.connect(ctx, s.Env, s.version, clientID, clean)
}

func (s *subscriber) subscribe(ctx context.Context) (drivers.Consumer, error) {
	link, err := s.connect(ctx, s.topics.clientID(s.Subscription, s.Replica), s.topics.CleanSession)
	if err != nil {
		return nil, err
	}
	wanted, switched := s.topics.filters(s.Subscription)
	if !link.resumed {
		switched = nil
	}
	// The inbox is generous, because brokers drop what they cannot send.
	const leastInbox = 8192
	c := &consumer{Inbox: drivers.NewInbox(max(s.Window, leastInbox), s.BufferBytes)}
	err = c.open(ctx, s, link, wanted, switched)
	if err == nil && s.Replica == 0 && s.topics.sharesAll() && !s.topics.CleanSession {
		err = s.adoptRemovedReplicas(ctx, c, wanted)
	}
	if err != nil {
		c.abandon()
		return nil, err
	}
	return c, nil
}

// adoptRemovedReplicas resumes the sessions that a higher replica count left
// behind. The broker would go on queueing their share of the messages for nobody.
func (s *subscriber) adoptRemovedReplicas(ctx context.Context, c *consumer, filters []string) error {
	for replica := max(s.Replicas, 1); ; replica++ {
		link, err := s.resume(ctx, replica)
		if link == nil {
			return err
		}
		if err := c.open(ctx, s, link, nil, filters); err != nil {
			return err
		}
	}
}

// resume returns a link to the replica's stored session, or nil if it has none.
func (s *subscriber) resume(ctx context.Context, replica int) (*link, error) {
	clientID := s.topics.clientID(s.Subscription, replica)
	link, err := s.connect(ctx, clientID, false)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.personal {
		// A broker that admits only listed client ids has no session for this one.
		return nil, nil
	}
	if err != nil || link.resumed {
		return link, err
	}
	// Asking has made a session.
	link.close()
	return nil, s.erase(ctx, clientID)
}

func (s *subscriber) erase(ctx context.Context, clientID string) error {
	link, err := s.connect(ctx, clientID, true)
	if err != nil {
		return err
	}
	return link.leave(ctx, func() {})
}

func (s *subscriber) forget(ctx context.Context) error {
	if s.topics.ClientID != "" {
		return nil
	}
	end := max(s.Replicas, 1)
	for ; ; end++ {
		link, err := s.resume(ctx, end)
		if err != nil {
			return err
		}
		if link == nil {
			break
		}
		link.close()
	}
	// From the top down, so that after a failure the rest can still be found.
	for replica := end - 1; replica >= 0; replica-- {
		if err := s.erase(ctx, s.topics.clientID(s.Subscription, replica)); err != nil {
			return err
		}
	}
	return nil
}

// probe uses a client id of its own, since asking for the stored session would
// evict a running replica. It leaves out shared filters, which would take messages.
func (s *subscriber) probe(ctx context.Context) (string, error) {
	link, err := s.connect(ctx, throwawayID(), true)
	if err != nil {
		return "", err
	}
	trial, topics := *s, *s.topics
	trial.topics, topics.Retained, topics.DeliverUnmatched = &topics, retainedNever, true
	wanted, _ := s.topics.filters(s.Subscription)
	c := &consumer{Inbox: drivers.NewInbox(1, 1)}
	if err := c.open(ctx, &trial, link, slices.DeleteFunc(wanted, isShared), nil); err != nil {
		c.abandon()
		return "", err
	}
	position := "new messages"
	if !s.topics.CleanSession {
		position = fmt.Sprintf("the stored session of client %s if there is one, else new messages", s.topics.clientID(s.Subscription, s.Replica))
	}
	return position, c.Close(ctx, drivers.Leaving)
}
