package delivery

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"time"

	"subfleet/message"
)

// item is a message that was received and is not finished.
type item struct {
	message.Decoded
	// key is what delivery.key gave, if that is set.
	key      string
	keyHash  keyHash
	size     int
	received time.Time
	// sequence is its place among all that the engine has received.
	sequence int64
	log      *ackLog
	// place is its index in the log's entries, counting those removed in front.
	place      int
	queue      *queue
	prev, next *item
	// parkedKey is nil unless the message is stored, at parkedPlace.
	parkedKey   *parkedKey
	parkedPlace int64
	// busy means that a caller or a store is reading it.
	busy     bool
	filtered bool
	detached bool
	// barrier means that later messages are admitted only when it is finished.
	// It is never parked, since a later owner would not know to wait for it.
	barrier bool
	// formerKeys is from the handler's Place.
	formerKeys []string
	// trouble is nil until something goes wrong with it.
	trouble *trouble
}

// detach gives the item bytes of its own. A driver may cut many messages from
// one buffer, all of which a message that outstays the others would keep alive.
func (it *item) detach() {
	if it.detached {
		return
	}
	it.detached = true
	undecoded := len(it.Body) > 0 && len(it.Payload) > 0 && &it.Body[0] == &it.Payload[0] && len(it.Body) == len(it.Payload)
	it.Body, it.Key, it.Headers = bytes.Clone(it.Body), bytes.Clone(it.Key), slices.Clone(it.Headers)
	for i, header := range it.Headers {
		it.Headers[i] = message.Header{Name: strings.Clone(header.Name), Value: bytes.Clone(header.Value), Typed: strings.Clone(header.Typed)}
	}
	if undecoded {
		it.Payload = it.Body
	} else {
		it.Payload = bytes.Clone(it.Payload)
	}
}

// spareItems holds chains of cleared items, linked by next. A pool operation
// for each item would wait each time for the clearing to reach memory.
var spareItems sync.Pool

// spares is a chain of cleared items.
type spares struct{ first *item }

func (s *spares) get() *item {
	if s.first == nil {
		if s.first, _ = spareItems.Get().(*item); s.first == nil {
			return new(item)
		}
	}
	it := s.first
	s.first, it.next = it.next, nil
	return it
}

func (s *spares) put(it *item) {
	*it = item{next: s.first}
	s.first = it
}

// share passes the chain to other subscribers, so that an idle one keeps none.
func (s *spares) share() {
	if s.first != nil {
		spareItems.Put(s.first)
		s.first = nil
	}
}
