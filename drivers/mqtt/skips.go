package mqtt

import (
	"errors"
	"math"
	"time"
)

const raiseQueueLimit = "raise its queue limit (max_queued_messages in Mosquitto)"

var errSkipped = errors.New("the broker skipped messages, and sends those that it has kept at the next connection; " + raiseQueueLimit)

const (
	// steadyRun is how many consecutive packet identifiers show that a broker
	// counts up. It is half of the queue that comes before a skip by default.
	steadyRun = 500
	// Under back-pressure a ping follows so many messages, and each longer hold.
	pingEveryHeld = 128
	longHold      = 50 * time.Millisecond
)

// idRange is the packet identifiers from First up to, but not including, End.
// They wrap round, and leave out 0.
type idRange struct {
	First uint16 `json:"first"`
	End   uint16 `json:"end"`
}

// reaches reports whether id is in the range, or is its End.
func (r idRange) reaches(id uint16) bool {
	return r.First != 0 && id != 0 && id-r.First <= r.End-r.First
}

// holds reports whether any identifier of the range is wanted.
func (r idRange) holds(wanted func(uint16) bool) bool {
	for id := r.First; id != r.End; id++ {
		if id != 0 && wanted(id) {
			return true
		}
	}
	return false
}

func (r idRange) count() int {
	if r.End < r.First {
		return int(r.End-r.First) - 1
	}
	return int(r.End - r.First)
}

// skipWatch notices messages that Mosquitto has numbered and not sent. That has
// two causes. It discards packets that a slow reader has let pile up, and sends
// their messages only at the next connection, after later ones. And it drops
// messages for good when the client's queue is full. Only the next connection
// can tell which it was.
type skipWatch struct {
	lastID uint16
	run    int
	// missed is what the last connection missed. Once it is reached, it becomes
	// resent, within which every jump is a skip.
	missed, resent idRange
	// due is the identifier that the last connection expected next, until it is reached.
	due uint16

	answered   int64
	lastAnswer time.Time
	// quiet counts the answers in a row that came alone, with others still missing.
	quiet int
}

// reachMissed reports whether id is the first to reach what the last connection
// missed, and how many of those messages have not come before it.
func (w *skipWatch) reachMissed(id uint16) (lost int, reached bool) {
	if w.due != 0 {
		return w.reachDue(id)
	}
	if !w.missed.reaches(id) {
		return 0, false
	}
	lost = idRange{w.missed.First, id}.count()
	w.missed, w.resent, w.lastID = idRange{}, w.missed, id-1
	return lost, true
}

// reachDue does the same for the identifier that is due. Those before it are
// unacknowledged messages, which come again.
func (w *skipWatch) reachDue(id uint16) (lost int, reached bool) {
	switch {
	case id == 1 && w.due != 1:
		// Some brokers number each connection's messages anew.
	case id == 0 || id-w.due > math.MaxInt16:
		return 0, false
	default:
		lost = idRange{w.due, id}.count()
		w.lastID, w.run = id-1, max(w.run, steadyRun)
	}
	w.due = 0
	return lost, true
}

func (w *skipWatch) nextID() uint16 { return max(w.lastID+1, 1) }

// message returns the identifiers that were skipped before this one. isOpen is
// for those that a broker passes over because they are in use.
func (w *skipWatch) message(id uint16, isOpen func(uint16) bool) (skipped idRange, found bool) {
	w.quiet = 0
	if id == 0 {
		return idRange{}, false
	}
	expected, countsUp := w.nextID(), w.run >= steadyRun || w.resent.reaches(id)
	if w.lastID = id; id == w.resent.End {
		w.resent = idRange{}
	}
	if id == expected {
		w.run++
		return idRange{}, false
	}
	run := w.run
	w.run, skipped = 0, idRange{expected, id}
	if id-expected <= math.MaxInt16 {
		return skipped, countsUp && !isOpen(expected)
	}
	// A longer jump is also a step back, as when a broker starts again or reuses an identifier.
	stepsBack := id == 1 || int(expected-id) <= run+1
	return skipped, run >= steadyRun && !stepsBack && !skipped.holds(isOpen)
}

// answer takes a PINGRESP, and reports whether earlier ones were discarded. That
// is the only sign of a skip that no message follows. Answers that were merely
// late come in a burst, or among messages.
func (w *skipWatch) answer(pings int64, interval time.Duration) bool {
	w.answered++
	alone := time.Since(w.lastAnswer) > interval/2
	w.lastAnswer = time.Now()
	if w.quiet++; !alone || w.answered >= pings {
		w.quiet = 0
	}
	return w.quiet >= 2
}
