package mqtt

import (
	"bufio"
	"errors"
	"slices"

	"subfleet/drivers"
)

const (
	// filtersPerPacket is what the strictest brokers take in one request.
	filtersPerPacket = 8
	// maxGuesses bounds the filters that one connection unsubscribes from on suspicion.
	maxGuesses = 4096
)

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
		return errors.Join(s.writeUnsubscribe(w, s.toRemove), s.writePing(w))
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

// dropStaleFilter unsubscribes from a filter that an edit has removed. MQTT cannot
// list a session's filters, so it names all that match the message that came.
// None of those is wanted, or the message would have matched.
func (s *session) dropStaleFilter() error {
	if !s.resumed {
		return drivers.Fatalf(drivers.CodeInvalidTopic, "the broker at %s sent the topic %q, which matches none of subscribeTopic.topics; set subscribeTopic.deliverUnmatched if it rewrites topics", s.address, s.topic)
	}
	if len(s.guessed) >= maxGuesses || s.guessed[s.filters.shares[0]+s.topic] {
		return nil
	}
	if len(s.guessed) == 0 {
		s.sub.Log.Warn("dropping messages of a topic that the subscriber no longer lists", "topic", s.topic)
	}
	var guesses []string
	for _, plain := range filtersMatching(s.topic) {
		for _, share := range s.filters.shares {
			if filter := share + plain; !s.guessed[filter] {
				s.guessed[filter] = true
				guesses = append(guesses, filter)
			}
		}
	}
	return s.send(func(w *bufio.Writer) error { return s.writeUnsubscribe(w, guesses) })
}
