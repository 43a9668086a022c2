package mqtt

import (
	"context"
	"errors"
	"strconv"
)

const replicasNote = "mqtt-replicas"

// roster says which sessions the replicas may have. Asking the broker for one after
// another would stop at a replica that never connected.
type roster map[string]string

// spareKey marks a session that only asking for it has made.
func spareKey(replica int) string { return "spare-" + strconv.Itoa(replica) }

func (r roster) highest() (highest int) {
	for key := range r {
		replica, _ := strconv.Atoi(key)
		highest = max(highest, replica)
	}
	return highest
}

func (r roster) endsAt(replica int) bool {
	_, isSpare := r[spareKey(replica)]
	return isSpare && replica > r.highest()
}

func (s *subscriber) loadRoster(ctx context.Context) (known roster, err error) {
	_, err = s.Notes.Load(ctx, replicasNote, &known)
	return known, err
}

func (s *subscriber) addToRoster(ctx context.Context, key string) error {
	_, err := s.Notes.Extend(ctx, replicasNote, roster{key: ""})
	return err
}

// enlist comes before a replica makes its session. It speaks for all the replicas,
// since those on a worker of the first release do not enlist.
func (s *subscriber) enlist(ctx context.Context, replicas int) error {
	last := max(s.Replica, replicas-1)
	if last == 0 || s.topics.CleanSession {
		return nil
	}
	return s.addToRoster(ctx, strconv.Itoa(last))
}

// adoptRemovedReplicas resumes the sessions that a higher replica count left
// behind. The broker would go on queueing their share of the messages for nobody.
func (s *subscriber) adoptRemovedReplicas(ctx context.Context, c *consumer, change filterChange) error {
	c.adoptsFrom = max(s.Replicas, 1)
	known, err := s.loadRoster(ctx)
	if err != nil {
		s.Log.Warn("looking for removed replicas' sessions without the record of them", "error", err)
	}
	for replica := c.adoptsFrom; !known.endsAt(replica); replica++ {
		link, err := s.askFor(ctx, replica)
		if err != nil {
			return err
		}
		if link != nil && link.resumed {
			if err := s.adopt(ctx, c, replica, link, change); err != nil {
				return err
			}
			continue
		}
		if link != nil {
			s.leaveSpare(ctx, replica, link)
		}
		if replica >= known.highest() {
			break
		}
	}
	return nil
}

func (s *subscriber) adopt(ctx context.Context, c *consumer, replica int, link *link, change filterChange) error {
	// The numbering in its note would look like a loss if the replica came back.
	if err := s.Notes.Erase(ctx, noteName(replica)); err != nil {
		s.Log.Warn("cannot remove the record of an adopted session", "error", err)
	}
	return c.open(ctx, s, link, note{}, change)
}

// leaveSpare keeps the empty session that asking has made. Erasing it takes another
// connection, by which time a new replica may have messages in it.
func (s *subscriber) leaveSpare(ctx context.Context, replica int, link *link) {
	link.close()
	if err := s.addToRoster(ctx, spareKey(replica)); err != nil {
		s.Log.Warn("cannot record an empty session, which the next start will adopt", "error", err)
	}
}

// askFor connects as a replica, which makes a session if it had none. The link is nil if it can have none.
func (s *subscriber) askFor(ctx context.Context, replica int) (*link, error) {
	link, err := s.connect(ctx, s.topics.clientID(s.Subscription, replica), false)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.aboutClient {
		// A broker that admits only listed client ids has no session for this one.
		return nil, nil
	}
	return link, err
}
