package mqtt

import (
	"errors"
	"math"
	"time"
)

var errSkipped = errors.New("the broker skipped messages, and sends those that it has kept at the next connection; " +
	"raise its queue limit (max_queued_messages in Mosquitto)")

const (
	// steadyRun is how many consecutive packet identifiers show that a broker
	// counts up. It is half of the queue that comes before a skip by default.
	steadyRun = 500
	// Under back-pressure a ping follows so many messages, and each longer hold.
	pingEveryHeld = 128
	longHold      = 50 * time.Millisecond
)

// skipWatch notices when Mosquitto discards packets that a slow reader has let
// pile up. It counts their messages as sent, so they would stay away until the
// next connection, while later ones overtake them.
type skipWatch struct {
	lastID uint16
	run    int

	answered   int64
	lastAnswer time.Time
	// quiet counts the answers in a row that came alone, with others still missing.
	quiet int
}

// message reports whether identifiers were skipped before this one. isOpen is for
// those that a broker passes over because they are in use.
func (w *skipWatch) message(id uint16, isOpen func(uint16) bool) bool {
	w.quiet = 0
	if id == 0 {
		return false
	}
	expected, run := max(w.lastID+1, 1), w.run
	w.lastID, w.run = id, 0
	if id == expected {
		w.run = run + 1
		return false
	}
	return run >= steadyRun && id-expected <= math.MaxInt16 && !isOpen(expected)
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
