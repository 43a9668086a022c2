package mqtt

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"subfleet/drivers"
)

// note is what subfleet knows about a replica's session. MQTT has no way to ask
// a broker whether there ever was one, or which filters it holds.
type note struct {
	// ClientID is empty if no session is known.
	ClientID string   `json:"clientId,omitempty"`
	Filters  []string `json:"filters,omitempty"`
	// Removed lists the filters that edits have removed, the latest last. Their
	// messages may still wait in the session.
	Removed []string `json:"removed,omitempty"`
	// ShortenedExpiry is how long the broker keeps the session, if that is less than was asked.
	ShortenedExpiry *time.Duration `json:"shortenedExpiry,omitempty"`
	// Skipped is what the last connection missed.
	Skipped idRange `json:"skipped,omitzero"`
	// NextID is the packet identifier that was due when the last connection was closed.
	NextID uint16 `json:"nextId,omitempty"`
	// SawQoS0 means that the last connection got a message at QoS 0, though it asked for more.
	SawQoS0 bool `json:"sawQos0,omitempty"`
}

const maxRemovedFilters = 1024

func noteName(replica int) string { return fmt.Sprintf("mqtt-r%d", replica) }

// nextNote is the note for a connection that has just been accepted.
func (s *subscriber) nextNote(former note, reply connectReply, wanted []string) note {
	if s.topics.CleanSession {
		return note{}
	}
	next := note{ClientID: s.ownClientID(), Filters: wanted, ShortenedExpiry: reply.shortenedExpiry}
	if !reply.resumed || former.ClientID != next.ClientID {
		return next
	}
	next.Skipped, next.NextID = former.Skipped, former.NextID
	for _, filter := range slices.Concat(former.Removed, former.Filters) {
		// RabbitMQ takes * for +, so removing the one would remove the other.
		if !contains(wanted, filter) && !contains(wanted, strings.ReplaceAll(filter, "*", "+")) {
			next.Removed = append(next.Removed, filter)
		}
	}
	next.Removed = next.Removed[max(0, len(next.Removed)-maxRemovedFilters):]
	return next
}

func contains(sorted []string, filter string) bool {
	_, found := slices.BinarySearch(sorted, filter)
	return found
}

// reportLosses counts a session that is gone or may not have kept everything, and
// warns once of one that will expire early.
func (s *subscriber) reportLosses(former note, link *link) {
	if s.topics.traits().Lossy != "" {
		// The worker counts the gaps of settings that are known to lose messages.
		return
	}
	if former.ClientID == s.ownClientID() && !link.resumed {
		s.Events.Gap(0, fmt.Sprintf("the broker at %s no longer has the session of the client %s, nor any messages that waited in it; "+
			"the session has expired, or the broker restarted without persistence", link.address, former.ClientID))
	} else if former.SawQoS0 {
		s.Events.Gap(0, qos0Gap)
	}
	if expiry := link.shortenedExpiry; expiry != nil && (former.ShortenedExpiry == nil || *expiry < *former.ShortenedExpiry) {
		s.Events.Gap(0, fmt.Sprintf("the broker at %s keeps the session for only %s, so a longer stop will lose messages; "+
			"raise its limit, or set subscribeTopic.sessionExpiry to accept it", link.address, *expiry))
	}
}

// saveNumbering does not fail the connection. Without the note, the next one only
// cannot count what the broker has dropped.
func (s *session) saveNumbering(ctx context.Context, skipped idRange, nextID uint16) {
	if s.note.ClientID == "" || s.note.Skipped == skipped && s.note.NextID == nextID {
		return
	}
	s.note.Skipped, s.note.NextID = skipped, nextID
	if err := s.sub.Notes.Save(ctx, noteName(s.sub.Replica), s.note); err != nil {
		s.sub.Log.Warn("cannot record which messages the broker skipped", "error", err)
	}
}

// loadNote goes on without PostgreSQL only for replicas that share their
// filters, as the worker lets no others subscribe then. It takes their session
// to have existed, since a first start needs PostgreSQL.
func (s *subscriber) loadNote(ctx context.Context) (former note, loaded bool, err error) {
	_, err = s.Notes.Load(ctx, noteName(s.Replica), &former)
	if err != nil && s.topics.traits().Sharing == drivers.ByMessage {
		s.Log.Warn("subscribing without the record of the session", "error", err)
		return note{ClientID: s.ownClientID(), ShortenedExpiry: new(time.Duration)}, false, nil
	}
	return former, err == nil, err
}
