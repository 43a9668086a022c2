package mqtt

import (
	"context"
	"errors"
	"fmt"
	"reflect"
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

func (s *subscriber) ownClientID() string { return s.topics.clientID(s.Subscription, s.Replica) }

func (s *subscriber) subscribe(ctx context.Context) (drivers.Consumer, error) {
	former, loaded, err := s.loadNote(ctx)
	if err != nil {
		return nil, err
	}
	wanted, switched := s.topics.filters(s.Subscription)
	if loaded && !slices.Equal(wanted, former.Filters) {
		if err := s.checkSharing(ctx, wanted); err != nil {
			return nil, err
		}
	}
	if loaded && (former.ClientID == "" || s.Replica == 0) {
		if err := s.enlist(ctx, s.Replicas); err != nil {
			return nil, err
		}
	}
	link, err := s.connect(ctx, s.ownClientID(), s.topics.CleanSession)
	if err != nil {
		return nil, err
	}
	s.reportLosses(former, link)
	next := s.nextNote(former, link.connectReply, wanted)
	// The note comes first, so that the session holds no filter that it lacks.
	if loaded && !reflect.DeepEqual(former, next) {
		if err := s.Notes.Save(ctx, noteName(s.Replica), next); err != nil {
			link.close()
			return nil, err
		}
	}
	change := filterChange{subscribe: wanted, unsubscribe: next.Removed, removed: next.Removed}
	if loaded && former.ClientID == next.ClientID {
		change.added = slices.DeleteFunc(slices.Clone(wanted), func(filter string) bool { return contains(former.Filters, filter) })
	} else if link.resumed {
		change.unsubscribe = switched
	}
	if !loaded {
		// Nothing may overwrite the note that could not be read.
		next = note{}
	}

	c := s.newConsumer()
	err = c.open(ctx, s, link, next, change)
	everShared := s.topics.sharesAll() || slices.ContainsFunc(next.Removed, isShared)
	if err == nil && s.Replica == 0 && everShared && !s.topics.CleanSession {
		err = s.adoptRemovedReplicas(ctx, c, filterChange{unsubscribe: slices.Concat(wanted, change.removed), removed: change.removed})
	}
	if err != nil {
		c.abandon()
		return nil, err
	}
	if loaded && s.Replica == 0 && slices.ContainsFunc(wanted, isShared) && s.topics.traits().Lossy == "" {
		if err := s.noticeRestart(ctx, link.resumed && slices.ContainsFunc(former.Filters, isShared)); err != nil {
			s.Log.Warn("cannot record when the broker started", "error", err)
		}
	}
	return c, nil
}

// visit opens c with a client id of its own, which evicts nobody, and a clean session, which leaves nothing.
func (s *subscriber) visit(ctx context.Context, c *consumer, topics *Topics, change filterChange) error {
	link, err := s.connect(ctx, randomClientID(), true)
	if err != nil {
		return err
	}
	visitor := *s
	visitor.topics = topics
	if err = c.open(ctx, &visitor, link, note{}, change); err != nil {
		c.abandon()
	}
	return err
}

func (s *subscriber) newConsumer() *consumer {
	// The inbox is generous, because brokers drop what they cannot send.
	const leastInbox = 8192
	return &consumer{Inbox: drivers.NewRationedInbox(max(s.Window, leastInbox), s.Buffer)}
}

// checkSharing refuses shared filters on a broker that has none. RabbitMQ would
// accept them as plain filters, which nothing ever matches. Only MQTT 5 can ask.
func (s *subscriber) checkSharing(ctx context.Context, filters []string) error {
	if !slices.ContainsFunc(filters, isShared) {
		return nil
	}
	link, err := s.connection.connect(ctx, s.Env, version5{}, randomClientID(), true)
	if err != nil {
		// Either the broker cannot say, or the real connection will fail too.
		s.Log.Debug("cannot ask the broker whether it has shared subscriptions", "error", err)
		return nil
	}
	_ = link.leave(ctx, func() {})
	if link.noSharing {
		return drivers.Fatalf(drivers.CodeInvalidTopic, "the broker at %s has no shared subscriptions; "+
			"remove subscribeTopic.shared and any $share filter, and run one replica", link.address)
	}
	return nil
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
	known, err := s.loadRoster(ctx)
	if err != nil {
		return err
	}
	end := max(s.Replicas, known.highest()+1)
	for more := true; more; end++ {
		link, err := s.askFor(ctx, end)
		if err != nil {
			return err
		}
		if link == nil {
			break
		}
		link.close()
		more = link.resumed
	}
	// From the top down, so that after a failure the rest can still be found.
	for replica := end - 1; replica >= 0; replica-- {
		if err := s.erase(ctx, s.topics.clientID(s.Subscription, replica)); err != nil {
			return err
		}
		if err := s.Notes.Erase(ctx, noteName(replica)); err != nil {
			return err
		}
	}
	return errors.Join(s.Notes.Erase(ctx, brokerStartNote), s.Notes.Erase(ctx, replicasNote))
}

// probe uses a client id of its own, since asking for the stored session would
// evict a running replica. It leaves out shared filters, which would take messages.
func (s *subscriber) probe(ctx context.Context) (string, error) {
	wanted, _ := s.topics.filters(s.Subscription)
	if err := s.checkSharing(ctx, wanted); err != nil {
		return "", err
	}
	topics := *s.topics
	topics.Retained = retainedNever
	// It unsubscribes before it leaves. RabbitMQ may never confirm a message that it
	// routes to a session that is being removed.
	plain := slices.DeleteFunc(wanted, isShared)
	c := &consumer{Inbox: drivers.NewInbox(1, 1)}
	if err := s.visit(ctx, c, &topics, filterChange{subscribe: plain, unsubscribe: plain}); err != nil {
		return "", err
	}
	position := "new messages"
	if !s.topics.CleanSession {
		position = fmt.Sprintf("the stored session of client %s if there is one, else new messages", s.ownClientID())
	}
	return position, c.Close(ctx, drivers.Leaving)
}
