package mqtt

import (
	"bufio"
	"errors"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
)

const (
	// filtersPerPacket is what the strictest brokers take in one request.
	filtersPerPacket = 8
	// maxGuesses bounds the filters that one connection unsubscribes from on suspicion.
	maxGuesses = 4096
)

// session reads the messages of one client id into an inbox. A full inbox stops
// the reading, and TCP then holds the broker back.
type session struct {
	*link
	sub       *subscriber
	inbox     *drivers.Inbox
	partition int32
	filters   filterSet
	owed      ledger

	reading sync.WaitGroup
	// ready is closed once Subscribe may return, and failed after failure is set.
	ready, failed chan struct{}
	markReady     func()
	failure       error

	// The rest belongs to the reading goroutine.
	lastID      uint16
	unconfirmed map[uint16][]string
	toRemove    []string
	guessed     map[string]bool
	// pastHead means that a message or a SUBACK has come.
	pastHead     bool
	wantRetained bool
	// topic is the last message's, which saves allocating and matching it again.
	topic        string
	topicMatches bool
}

func newSession(sub *subscriber, link *link, inbox *drivers.Inbox, partition int32) *session {
	wanted, _ := sub.topics.filters(sub.Subscription)
	s := &session{
		link: link, sub: sub, inbox: inbox, partition: partition, filters: newFilterSet(wanted),
		ready: make(chan struct{}), failed: make(chan struct{}),
		unconfirmed: map[uint16][]string{}, guessed: map[string]bool{},
	}
	s.markReady = sync.OnceFunc(func() { close(s.ready) })
	s.wantRetained = !sub.version.resendsRetained() || sub.topics.Retained == retainedAlways ||
		sub.topics.Retained == retainedFirst && !link.resumed
	return s
}

// start returns once the broker has confirmed the subscription, or has filled
// the inbox from a stored one. In that case a refusal reaches Receive.
func (s *session) start(add, remove []string) error {
	s.toRemove = remove
	s.reading.Go(func() {
		err := s.read(add)
		if s.inbox.Err() != nil {
			s.markReady()
			return
		}
		if code, _ := drivers.Classify(err); code == 0 {
			err = s.lost(err)
		}
		s.failure = err
		close(s.failed)
		if s.sub.topics.traits().Lossy != "" {
			s.inbox.End(err)
		} else {
			s.inbox.Fail(err)
		}
	})
	select {
	case <-s.ready:
		return nil
	case <-s.failed:
		return s.failure
	}
}

func (s *session) read(add []string) error {
	err := s.subscribe(add)
	for err == nil {
		var p packet
		if p, err = s.next(); err != nil {
			break
		}
		switch p.kind() {
		case packets.PUBLISH:
			err = s.receive(p)
		case packets.PUBREL:
			// The message was finished before its PUBREC left, perhaps under a former owner.
			err = s.send(func(w *bufio.Writer) error { writeAck(w, packets.PUBCOMP, p.id()); return nil })
		case packets.SUBACK:
			err = s.confirm(p)
		case packets.PINGRESP:
			if len(s.unconfirmed) == 0 {
				s.markReady()
			}
		}
	}
	return err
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
		return errors.Join(s.writeUnsubscribe(w, s.toRemove), writeBare(w, packets.PINGREQ))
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

func (s *session) receive(p packet) error {
	pub, err := p.publication()
	if err != nil {
		return err
	}
	if string(pub.topic) != s.topic {
		s.topic = string(pub.topic)
		s.topicMatches = s.sub.topics.DeliverUnmatched || s.filters.matches(s.topic)
	}
	// Retained messages that a former owner did not finish head the session's
	// queue. They look like those that are sent anew, so all have to pass.
	if !s.pastHead && pub.retained && s.sub.topics.Retained == retainedFirst {
		s.wantRetained = true
	}
	s.pastHead = true
	if !s.topicMatches {
		if err := s.dropStaleFilter(); err != nil {
			return err
		}
	}
	wanted := s.topicMatches && (!pub.retained || s.wantRetained)
	sequence, isNew := s.owed.add(pub, wanted)
	if !isNew {
		return nil
	}
	if !wanted {
		return s.settle(0)
	}
	message := drivers.Message{Topic: s.topic, Receipt: drivers.Receipt{Partition: s.partition, Offset: sequence}}
	if err := s.sub.version.readContent(pub, &message); err != nil {
		return err
	}
	if pub.retained {
		message.Headers = append(message.Headers, drivers.Header{Name: headerRetained, Value: []byte("true")})
	}
	if s.inbox.Offer(message) {
		return nil
	}
	s.markReady()
	if !s.inbox.Put(message) {
		return drivers.ErrClosed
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

// settle acknowledges the messages up to sequence, and the unwanted ones that follow.
func (s *session) settle(sequence int64) error {
	if err := s.send(func(w *bufio.Writer) error { s.owed.pay(w, sequence); return nil }); err != nil {
		return s.lost(err)
	}
	return nil
}
