package mqtt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
	"subfleet/message"
)

// session reads the messages of one client id into an inbox. A full inbox stops
// the reading, and TCP then holds the broker back.
type session struct {
	*link
	sub       *subscriber
	inbox     *drivers.Inbox
	partition int32
	change    filterChange
	// wanted, added and removed match the topics of the subscriber's filters, and of those in change.
	wanted, added, removed filterSet
	acks                   pendingAcks

	reading sync.WaitGroup
	// ready is closed once Subscribe may return, and failed after failure is set.
	ready, failed chan struct{}
	markReady     func()
	failure       error
	// answers counts the broker's answers to pings.
	answers atomic.Int64
	sawQoS0 atomic.Bool
	// lastID is guarded by the turn at the writer.
	lastID uint16

	// The rest belongs to the reading goroutine.
	skips              skipWatch
	received, pingedAt int64
	unconfirmed        map[uint16][]string
	note               note
	// pastHead means that a message or a SUBACK has come.
	pastHead    bool
	allRetained bool
	// topic is the last message's, which saves allocating and matching it again.
	topic        string
	topicRemoved bool
}

func newSession(sub *subscriber, link *link, inbox *drivers.Inbox, partition int32, known note, change filterChange) *session {
	wanted, _ := sub.topics.filters(sub.Subscription)
	s := &session{
		link: link, sub: sub, inbox: inbox, partition: partition, change: change, note: known,
		wanted: newFilterSet(wanted), added: newFilterSet(change.added), removed: newFilterSet(change.removed),
		ready: make(chan struct{}), failed: make(chan struct{}),
		unconfirmed: map[uint16][]string{}, skips: skipWatch{missed: known.Skipped, due: known.NextID},
	}
	s.markReady = sync.OnceFunc(func() { close(s.ready) })
	s.allRetained = !sub.version.resendsRetained() || sub.topics.Retained == retainedAlways ||
		sub.topics.Retained == retainedFirst && !link.resumed
	return s
}

// start returns once the broker has confirmed the subscription, or has sent
// much from a stored one. In that case a refusal reaches Receive.
func (s *session) start() error {
	s.reading.Go(func() {
		err := s.read()
		if s.inbox.Err() != nil {
			s.markReady()
			return
		}
		if code, _ := drivers.Classify(err); code == 0 {
			err = s.lost(err)
		}
		s.failure = err
		close(s.failed)
		if s.sub.topics.traits().Lossy != "" || errors.Is(err, errSkipped) {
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

func (s *session) read() (err error) {
	defer drivers.Recover(s.sub.Log, func(cause error) { err = cause })
	err = s.subscribe(s.change.subscribe)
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
			s.answers.Add(1)
			if len(s.unconfirmed) == 0 {
				s.markReady()
			}
			if s.skips.answer(s.pings.Load()+int64(len(s.unconfirmed)), s.keepAlive/2) {
				err = s.skipped()
			}
		}
	}
	return err
}

func (s *session) receive(p packet) error {
	pub, err := p.publication()
	if err != nil {
		return err
	}
	if err := s.checkSequence(pub.id); err != nil {
		return err
	}
	if s.received++; s.received == steadyRun {
		// The SUBACK may be far behind, or among what was skipped.
		s.markReady()
	}
	if string(pub.topic) != s.topic {
		s.topic = string(pub.topic)
		// A topic that matches no known filter is delivered: brokers may rewrite topics.
		s.topicRemoved = !s.sub.topics.DeliverUnmatched && s.removed.matches(s.topic) && !s.wanted.matches(s.topic)
	}
	// Retained messages that a former owner did not finish head the session's
	// queue. They look like those that are sent anew, so all have to pass.
	if !s.pastHead && pub.retained && s.sub.topics.Retained == retainedFirst {
		s.allRetained = true
	}
	s.pastHead = true
	wanted := !s.topicRemoved && (!pub.retained || s.wantsRetained())
	sequence, isNew := s.acks.add(pub, wanted)
	if !isNew {
		return nil
	}
	if s.topicRemoved {
		s.sub.Events.Gap(1, fmt.Sprintf("a message on %.200q was dropped, since an edit removed its filter", s.topic))
	}
	if !wanted {
		return s.settle(0)
	}
	if pub.qos == 0 && !pub.retained && s.sub.topics.QoS > 0 {
		s.noticeQoS0()
	}
	msg := message.Message{Topic: s.topic, Receipt: message.Receipt{Partition: s.partition, Offset: sequence}}
	if err := s.sub.version.readContent(pub, &msg); err != nil {
		return err
	}
	if pub.retained {
		msg.Headers = append(msg.Headers, message.Header{Name: headerRetained, Value: []byte("true")})
	}
	if s.inbox.Offer(msg) {
		return nil
	}
	return s.awaitRoom(msg)
}

// wantsRetained says whether to deliver the retained message of the current topic.
func (s *session) wantsRetained() bool {
	return s.allRetained || s.sub.topics.Retained == retainedFirst && s.added.matches(s.topic)
}

// checkSequence ends the connection if the broker has skipped messages. Those
// that do not come at the next connection either are lost.
func (s *session) checkSequence(id uint16) error {
	if lost, reached := s.skips.reachMissed(id); reached {
		if lost > 0 {
			s.sub.Events.Gap(int64(lost), "the broker dropped messages, as they expired or its queue for the subscriber was full; "+raiseQueueLimit)
		}
		s.saveNumbering(context.Background(), idRange{}, 0)
	}
	skipped, found := s.skips.message(id, s.acks.isOpen)
	if !found {
		return nil
	}
	s.saveNumbering(context.Background(), skipped, 0)
	return s.skipped()
}

// handOver lets the next connection notice what the broker has dropped after
// the last message of this one. The reading must have ended.
func (s *session) handOver(ctx context.Context) {
	if s.note.Skipped == (idRange{}) && s.skips.due == 0 && s.skips.run >= steadyRun {
		s.saveNumbering(ctx, idRange{}, s.skips.nextID())
	}
}

// awaitRoom pings while it holds the broker back. If the broker discards packets
// meanwhile, an answer will be missing.
func (s *session) awaitRoom(msg message.Message) error {
	s.markReady()
	since := time.Now()
	if !s.inbox.Put(msg) {
		return drivers.ErrClosed
	}
	longHeld := time.Since(since) > longHold
	if !longHeld && s.received < s.pingedAt+pingEveryHeld {
		return nil
	}
	s.pingedAt = s.received
	err := s.send(s.writePing)
	if longHeld {
		// The ping has to reach the broker before reading makes room there.
		time.Sleep(longHold / 20)
	}
	return err
}

func (s *session) skipped() error {
	return drivers.Errorf(codeLost, "reading from %s: %w", s.address, errSkipped)
}

// settle acknowledges the messages up to sequence, and the unwanted ones that follow.
func (s *session) settle(sequence int64) error {
	if err := s.send(func(w *bufio.Writer) error { s.acks.writeUpTo(w, sequence); return nil }); err != nil {
		return s.lost(err)
	}
	return nil
}

// isBroken means that the broker can no longer be told anything.
func (s *session) isBroken() bool {
	select {
	case <-s.failed:
		return !errors.Is(s.failure, errSkipped)
	default:
		return false
	}
}
