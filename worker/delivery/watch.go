package delivery

import (
	"fmt"
	"slices"
	"time"

	"subfleet/api/wire"
	"subfleet/handlers"
	"subfleet/message"
)

const (
	maxWatches = 8
	// maxWatchedBytes bounds the messages that one watch keeps alive.
	maxWatchedBytes = 4 << 20
)

// outcome is something that happens to a message. It indexes outcomeNames.
type outcome uint8

const (
	outcomeDelivered outcome = iota
	outcomeFiltered
	outcomeFailed
	outcomeParked
	outcomeDeadLetter
)

var outcomeNames = [...]wire.Outcome{wire.OutcomeDelivered, wire.OutcomeFiltered, wire.OutcomeFailed, wire.OutcomeParked, wire.OutcomeDeadLetter}

// watchers is who watches an engine.
type watchers struct {
	watches []*Watch
	// outcomes counts all since the engine was made, for a watch that comes late.
	outcomes [len(outcomeNames)]int64
}

// Event is something that happened to a message. The message's bytes must not be changed.
type Event struct {
	Time     time.Time
	Outcome  wire.Outcome
	Message  message.Decoded
	Key      string
	Attempts int
	Answer   string
}

// Watch collects an engine's events until its buffer is full, and then only
// counts them. So its cost depends on how often it is emptied, and not on the traffic.
type Watch struct {
	engine *Engine
	wanted [len(outcomeNames)]bool
	most   int

	events []Event
	bytes  int
	missed int64
}

// Watch starts to collect the events with these outcomes, or with any, up to most
// at a time. If the engine was made after since, those so far count as missed.
func (e *Engine) Watch(outcomes []wire.Outcome, most int, since time.Time) (*Watch, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.watchers.watches) >= maxWatches {
		return nil, fmt.Errorf("the subscriber has %d tails already; end one of them", maxWatches)
	}
	w := &Watch{engine: e, most: most}
	for i, name := range outcomeNames {
		if w.wanted[i] = len(outcomes) == 0 || slices.Contains(outcomes, name); w.wanted[i] && e.began.After(since) {
			w.missed += e.watchers.outcomes[i]
		}
	}
	e.watchers.watches = append(e.watchers.watches, w)
	return w, nil
}

// Take returns what was collected, and how much was missed since the last call.
// The watch goes on in spare, which may be nil or the events of an earlier call.
func (w *Watch) Take(spare []Event) (events []Event, missed int64) {
	clear(spare)
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	events, missed = w.events, w.missed
	w.events, w.bytes, w.missed = spare[:0], 0, 0
	return events, missed
}

// Close ends the collecting. Take still returns what is left.
func (w *Watch) Close() {
	e := w.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.watchers.watches = slices.DeleteFunc(e.watchers.watches, func(other *Watch) bool { return other == w })
}

// Watches is how many watches are open.
func (e *Engine) Watches() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.watchers.watches)
}

// announce tells the watches what happened to an item.
func (e *Engine) announce(it *item, what outcome, now time.Time) {
	e.watchers.outcomes[what]++
	for _, w := range e.watchers.watches {
		w.collect(it, what, now)
	}
}

func (w *Watch) collect(it *item, what outcome, now time.Time) {
	if !w.wanted[what] {
		return
	}
	if len(w.events) >= w.most || w.bytes >= maxWatchedBytes {
		w.missed++
		return
	}
	event := Event{Time: now, Outcome: outcomeNames[what], Message: copyInFlight(&it.Decoded), Key: it.log.feed.keyName(it)}
	if t := it.trouble; t != nil {
		event.Attempts = t.attempts
		if what != outcomeDelivered {
			letter := it.deadLetter()
			event.Answer = answer(handlers.Result{Cause: letter.Cause, Detail: letter.Detail})
		}
	}
	w.events, w.bytes = append(w.events, event), w.bytes+it.size
}
