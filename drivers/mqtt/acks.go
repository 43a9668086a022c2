package mqtt

import (
	"bufio"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"
)

// pendingAcks holds the acknowledgements that are owed, in the order of arrival.
// Packet identifiers are 16 bits wide, which bounds it.
type pendingAcks struct {
	mu       sync.Mutex
	sequence int64
	queue    []pendingAck
	open     map[uint16]struct{}
	// writing is reused by writeUpTo, whose callers take turns at the writer.
	writing []pendingAck
}

type pendingAck struct {
	// sequence is 0 for a message that is not delivered, and waits only for its turn.
	sequence int64
	id       uint16
	kind     byte
}

// add numbers a message. It is not new if the broker has sent it again while it
// is held, as some MQTT 3.1.1 brokers do on a timer.
func (a *pendingAcks) add(pub publication, wanted bool) (sequence int64, isNew bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if wanted {
		a.sequence++
		sequence = a.sequence
	}
	if pub.qos == 0 {
		return sequence, true
	}
	if _, held := a.open[pub.id]; held && pub.repeat {
		return 0, false
	}
	if a.open == nil {
		a.open = map[uint16]struct{}{}
	}
	a.open[pub.id] = struct{}{}
	kind := packets.PUBACK
	if pub.qos == 2 {
		kind = packets.PUBREC
	}
	a.queue = append(a.queue, pendingAck{sequence, pub.id, kind})
	return sequence, true
}

func (a *pendingAcks) isOpen(id uint16) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, open := a.open[id]
	return open
}

// writeUpTo writes the acknowledgements before the first message numbered above sequence.
func (a *pendingAcks) writeUpTo(w *bufio.Writer, sequence int64) {
	a.mu.Lock()
	due := slices.IndexFunc(a.queue, func(ack pendingAck) bool { return ack.sequence > sequence })
	if due < 0 {
		due = len(a.queue)
	}
	a.writing = append(a.writing[:0], a.queue[:due]...)
	a.queue = a.queue[due:]
	for _, ack := range a.writing {
		delete(a.open, ack.id)
	}
	a.mu.Unlock()
	for _, ack := range a.writing {
		writeAck(w, ack.kind, ack.id)
	}
}
