package mqtt

import (
	"bufio"
	"errors"
	"slices"

	"subfleet/drivers"
)

// filtersPerPacket is what the strictest brokers take in one request.
const filtersPerPacket = 8

// filterChange is what a connection does about its session's filters.
type filterChange struct {
	// subscribe comes before unsubscribe, so that no wanted message falls between.
	subscribe, unsubscribe []string
	// added and removed are the filters that edits are known to have added and removed.
	added, removed []string
}

func (s *session) nextID() uint16 {
	s.lastID = max(s.lastID+1, 1)
	return s.lastID
}

func (s *session) subscribe(filters []string) error {
	if len(filters) == 0 {
		return s.finishSubscribing()
	}
	return s.send(func(w *bufio.Writer) error {
		for chunk := range slices.Chunk(filters, filtersPerPacket) {
			id := s.nextID()
			s.unconfirmed[id] = chunk
			if err := s.sub.version.writeSubscribe(w, id, chunk, s.sub.topics); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *session) confirm(suback packet) error {
	s.pastHead = true
	filters := s.unconfirmed[suback.id()]
	codes, err := s.sub.version.readSuback(suback)
	if err != nil || len(codes) != len(filters) {
		return errMalformed
	}
	for i, code := range codes {
		if code >= firstFailure {
			return drivers.Errorf(codeSubscribe, "the broker at %s refused the subscription to %q: %s; check the user's rights", s.address, filters[i], reason(code))
		}
		if code == 0 && s.sub.topics.QoS > 0 {
			return drivers.Errorf(codeSubscribe, "the broker at %s grants %q only QoS 0, which can lose messages; set subscribeTopic.qos to 0 to accept that", s.address, filters[i])
		}
	}
	if delete(s.unconfirmed, suback.id()); len(s.unconfirmed) > 0 {
		return nil
	}
	return s.finishSubscribing()
}

// finishSubscribing ends with a ping. By its answer the broker has removed the
// filters, and has sent the first of any retained messages.
func (s *session) finishSubscribing() error {
	return s.send(func(w *bufio.Writer) error {
		return errors.Join(s.writeUnsubscribe(w, s.change.unsubscribe), s.writePing(w))
	})
}

func (s *session) writeUnsubscribe(w *bufio.Writer, filters []string) error {
	for chunk := range slices.Chunk(filters, filtersPerPacket) {
		if err := s.sub.version.writeUnsubscribe(w, s.nextID(), chunk); err != nil {
			return err
		}
	}
	return nil
}
