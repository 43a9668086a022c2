package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"subfleet/api/wire"
	"subfleet/handlers"
)

const (
	// stallAfter is how long failing messages may keep a backlog from moving
	// before that is called a stall.
	stallAfter = 10 * time.Second
	maxBlocked = 20
)

// Counters count messages since the engine was made.
type Counters struct {
	Delivered, Filtered, DeadLetters int64
	// Failures counts attempts that did not succeed.
	Failures int64
	// Gaps counts messages known to be lost, and one for each loss of unknown size.
	Gaps int64
}

// Health is whether messages move.
type Health int

// The states of health, from best to worst.
const (
	Flowing Health = iota
	Retrying
	Stalled
)

// Status is what an engine is doing, and what it waits for.
type Status struct {
	Counters
	Health Health
	// Reason never quotes a handler's answer, which may echo a payload. Detail does.
	Reason, Detail string
	ReasonCode     wire.ReasonCode
	// Held counts the broker's messages that were received and are not finished.
	// The oldest came at Oldest.
	Held   int
	Oldest time.Time
	// Blocked lists the oldest messages that hold their key.
	Blocked []Blocked
}

// Blocked is a message that has failed and holds its key.
type Blocked struct {
	ID, Key    string
	Since      time.Time
	Attempts   int
	LastAnswer string
}

// Status returns the engine's present state.
func (e *Engine) Status() Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	status := Status{Counters: e.counters, Blocked: e.blocked()}
	for f := range e.feeds {
		if f.Redrive || f.consumer == nil || f.held.count == 0 {
			continue
		}
		status.Held += f.held.count
		for _, log := range f.logs {
			if it := log.oldest(); it != nil && (status.Oldest.IsZero() || it.received.Before(status.Oldest)) {
				status.Oldest = it.received
			}
		}
	}
	e.diagnose(&status, time.Since(e.lastProgress))
	return status
}

func (e *Engine) diagnose(s *Status, still time.Duration) {
	for f := range e.feeds {
		switch {
		case f.consumer == nil:
		case f.storeError != nil:
			s.Health, s.ReasonCode, s.Reason = Stalled, wire.ReasonDatabaseError, "a dead letter cannot be stored: "+f.storeError.Error()
			return
		case errors.Is(f.decodeError, errNoPlace):
			s.Health, s.ReasonCode, s.Reason = Retrying, wire.ReasonHandlerUnavailable, f.decodeError.Error()
			return
		case f.decodeError != nil:
			s.Health, s.ReasonCode, s.Reason = Retrying, wire.ReasonDecoderUnavailable, "messages cannot be decoded for now: "+f.decodeError.Error()
			return
		}
	}
	last := e.outage.last
	switch {
	case s.Held == 0 && len(s.Blocked) == 0:
		return
	case e.guarded():
		s.Health, s.ReasonCode, s.Detail = Stalled, wire.ReasonDeadLetterLimit, answer(last)
		s.Reason = fmt.Sprintf("%d dead letters in a row (the last: %s) reached delivery.maxConsecutiveDeadLetters; it goes on when a message succeeds",
			e.outage.deadInARow, last.Cause)
	case e.outage.down || e.outage.streak > 0 && len(s.Blocked) > 0 && still > time.Second/2:
		s.Health, s.ReasonCode = Retrying, wire.ReasonHandlerUnavailable
		s.Reason, s.Detail = "the handler is unavailable: "+last.Cause, answer(last)
	case len(s.Blocked) > 0:
		s.ReasonCode, s.Reason = wire.ReasonKeysBlocked, "messages that failed hold their keys; see blocked"
		s.Detail = s.Blocked[0].LastAnswer
		if still > stallAfter {
			s.Health = Stalled
		}
	case e.callers.inFlight > 0 && still > stallAfter+e.Settings.Timeout.Std() && e.Settings.RateLimit == 0:
		s.Health, s.ReasonCode, s.Reason = Stalled, wire.ReasonHandlerHangs, "the handler does not return from its calls"
	}
	if s.Health == Retrying && still > stallAfter {
		s.Health = Stalled
	}
}

func (e *Engine) blocked() []Blocked {
	var items []*item
	for it := range e.troubled {
		if it.blocks() {
			items = append(items, it)
		}
	}
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.sequence, b.sequence) })
	var blocked []Blocked
	for _, it := range items[:min(len(items), maxBlocked)] {
		blocked = append(blocked, Blocked{
			ID: it.ID, Key: e.keyName(it), Since: it.received,
			Attempts: it.trouble.attempts, LastAnswer: answer(it.trouble.last),
		})
	}
	return blocked
}

// blocks reports whether the item has failed and is first in its queue.
func (it *item) blocks() bool {
	return it.prev == nil && it.trouble.last.Cause != "" && !it.abandoned()
}

func (l *ackLog) oldest() *item {
	if l.unfinished > 0 {
		for i := l.first; i < len(l.entries); i++ {
			if it := l.entries[i].item; it != nil {
				return it
			}
		}
	}
	return nil
}

func answer(result handlers.Result) string {
	if result.Detail == "" {
		return result.Cause
	}
	return result.Cause + ": " + result.Detail
}
