package mqtt

import (
	"bufio"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"
)

// ledger holds the acknowledgements that are owed, in the order of arrival.
// Packet identifiers are 16 bits wide, which bounds it.
type ledger struct {
	mu       sync.Mutex
	sequence int64
	debts    []debt
	open     map[uint16]struct{}
	// paying is reused by pay, whose callers take turns at the writer.
	paying []debt
}

type debt struct {
	// sequence is 0 for a message that is not delivered, and waits only for its turn.
	sequence int64
	id       uint16
	kind     byte
}

// add numbers a message. It is not new if the broker has sent it again while it
// is held, as some MQTT 3.1.1 brokers do on a timer.
func (l *ledger) add(pub publication, wanted bool) (sequence int64, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wanted {
		l.sequence++
		sequence = l.sequence
	}
	if pub.qos == 0 {
		return sequence, true
	}
	if _, held := l.open[pub.id]; held && pub.repeat {
		return 0, false
	}
	if l.open == nil {
		l.open = map[uint16]struct{}{}
	}
	l.open[pub.id] = struct{}{}
	kind := packets.PUBACK
	if pub.qos == 2 {
		kind = packets.PUBREC
	}
	l.debts = append(l.debts, debt{sequence, pub.id, kind})
	return sequence, true
}

func (l *ledger) isOpen(id uint16) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, open := l.open[id]
	return open
}

// pay writes the acknowledgements before the first message numbered above sequence.
func (l *ledger) pay(w *bufio.Writer, sequence int64) {
	l.mu.Lock()
	due := slices.IndexFunc(l.debts, func(d debt) bool { return d.sequence > sequence })
	if due < 0 {
		due = len(l.debts)
	}
	l.paying = append(l.paying[:0], l.debts[:due]...)
	l.debts = l.debts[due:]
	for _, d := range l.paying {
		delete(l.open, d.id)
	}
	l.mu.Unlock()
	for _, d := range l.paying {
		writeAck(w, d.kind, d.id)
	}
}
