package delivery

import (
	"math"
	"slices"

	"subfleet/message"
)

// ackLog lists one partition's unacknowledged messages, in the order received.
type ackLog struct {
	feed *Feed
	// lane is where its messages are parked, if anywhere.
	lane *lane
	// entries[first:] are in use. Those before have been acknowledged.
	entries []entry
	first   int
	// removed counts the entries that were cut from the front.
	removed int
	// finished counts the entries that wait to be acknowledged.
	finished         int
	unfinished, busy int
	// Of the unfinished, a drain has taken setAside out of their queues, and
	// storing are being parked.
	setAside, storing int
	// started and handled are the highest sequences that a call was made for,
	// and that must not be delivered again.
	started, handled int64
	// limit is the highest sequence that may still start. A drain lowers it.
	limit int64
	// retired means that it takes no new messages, and lost that it is
	// acknowledged no further.
	retired, lost bool
}

type entry struct {
	receipt  message.Receipt
	sequence int64
	// item is nil once the message is finished or dropped.
	item     *item
	finished bool
	// overdue means that it was finished already at the last timed settling.
	overdue bool
	// folded counts the finished messages before it that have no entry any more.
	folded int32
}

func newAckLog(f *Feed) *ackLog { return &ackLog{feed: f, limit: math.MaxInt64} }

func (l *ackLog) append(it *item) {
	if len(l.entries) == cap(l.entries) && l.first > len(l.entries)/2 {
		l.entries = slices.Delete(l.entries, 0, l.first)
		l.removed, l.first = l.removed+l.first, 0
	}
	if len(l.entries) == cap(l.entries) && l.worthFolding() {
		l.fold()
	}
	it.log, it.place = l, l.removed+len(l.entries)
	l.entries = append(l.entries, entry{receipt: it.Receipt, sequence: it.sequence, item: it})
	l.unfinished++
	l.feed.unacked++
}

func (l *ackLog) worthFolding() bool {
	return l.feed.folds && l.finished >= l.feed.engine.Window && l.finished > 3*l.unfinished
}

// fold keeps only the last entry of each run of finished ones. A fast subscriber
// finishes a hundred thousand messages while one waits for a retry.
func (l *ackLog) fold() {
	kept := l.entries[:0]
	for _, e := range l.entries[l.first:] {
		if last := len(kept) - 1; last >= 0 && e.finished && kept[last].finished {
			e.folded += 1 + kept[last].folded
			kept = kept[:last]
			l.finished--
		}
		if e.item != nil {
			e.item.place = l.removed + len(kept)
		}
		kept = append(kept, e)
	}
	clear(l.entries[len(kept):])
	l.entries, l.first = kept, 0
}

// unacked counts messages, which may be more than entries.
func (l *ackLog) unacked() (count int) {
	for _, e := range l.entries[l.first:] {
		count += 1 + int(e.folded)
	}
	return count
}

// hasFinished reports whether the message at an offset waits only to be acknowledged.
func (l *ackLog) hasFinished(offset int64) bool {
	previous := int64(-1)
	for _, e := range l.entries[l.first:] {
		if e.finished && (e.receipt.Offset == offset || e.folded > 0 && previous < offset && offset < e.receipt.Offset) {
			return true
		}
		previous = e.receipt.Offset
	}
	return false
}

func (l *ackLog) entryOf(it *item) *entry { return &l.entries[it.place-l.removed] }

func (l *ackLog) finish(it *item) {
	l.forget(it)
	l.feed.newlyFinished++
	if !it.filtered {
		l.handled = max(l.handled, it.sequence)
	}
}

// forget lets an item's entry be popped.
func (l *ackLog) forget(it *item) {
	e := l.entryOf(it)
	e.item, e.finished = nil, true
	l.finished++
}

// popPrefix moves the finished entries at the front to receipts.
func (l *ackLog) popPrefix(receipts []message.Receipt) []message.Receipt {
	for ; l.first < len(l.entries) && l.entries[l.first].finished; l.first++ {
		receipts = append(receipts, l.entries[l.first].receipt)
		l.finished--
		l.feed.unacked -= 1 + int(l.entries[l.first].folded)
	}
	if l.first == len(l.entries) {
		clear(l.entries)
		l.entries, l.first = l.entries[:0], 0
	}
	return receipts
}

// popAhead moves finished entries from behind unfinished ones to receipts.
// Unless all is set, an entry is passed over once, since the prefix will
// mostly reach it by then, at less cost to the broker.
func (l *ackLog) popAhead(receipts []message.Receipt, all bool) []message.Receipt {
	if l.finished == 0 {
		return receipts
	}
	kept := l.entries[:l.first]
	for _, e := range l.entries[l.first:] {
		if e.finished && (all || e.overdue) {
			receipts = append(receipts, e.receipt)
			l.finished--
			l.feed.unacked--
			continue
		}
		e.overdue = e.finished
		if e.item != nil {
			e.item.place = l.removed + len(kept)
		}
		kept = append(kept, e)
	}
	clear(l.entries[len(kept):])
	l.entries = kept
	return receipts
}

// freeIfOver lets go of a lost log's entries once no item needs them.
func (l *ackLog) freeIfOver() {
	if l.lost && l.unfinished == 0 {
		l.entries, l.first = nil, 0
	}
}

// abandoned reports whether a drain has given the item up.
func (it *item) abandoned() bool { return it.sequence > it.log.limit }
