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
	// Parked counts the stored messages of its lanes.
	Parked int
	// BlockedKeys counts the keys that a failing message holds, in memory or parked.
	BlockedKeys int
	// Blocked lists the oldest such messages in memory.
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
	status := Status{Counters: e.counters}
	status.Blocked, status.BlockedKeys = e.blocked()
	for f := range e.feeds {
		if p := f.parking; p != nil {
			status.Parked += p.stored.count
			status.Held -= min(p.storing, f.held.count)
			for _, l := range p.lanes {
				status.BlockedKeys += l.blockedKeys
			}
		}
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
	status.Held = max(0, status.Held)
	e.diagnose(&status, time.Since(e.lastProgress))
	return status
}

func (e *Engine) diagnose(s *Status, still time.Duration) {
	for f := range e.feeds {
		switch {
		case f.ctx.Err() != nil:
		case f.parking != nil && f.parking.err != nil:
			s.Health, s.ReasonCode, s.Reason = Stalled, wire.ReasonDatabaseError, "parked messages cannot be stored or read: "+f.parking.err.Error()
			return
		case f.parking != nil && f.parking.full():
			s.Health, s.ReasonCode = Stalled, wire.ReasonParkingFull
			s.Reason = "it receives nothing, since its parked messages have reached delivery.maxParkedBytes; retry or skip them, or raise the limit"
			return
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
	case s.Held == 0 && s.Parked == 0 && s.BlockedKeys == 0:
		return
	case e.guarded():
		s.Health, s.ReasonCode, s.Detail = Stalled, wire.ReasonDeadLetterLimit, answer(last)
		s.Reason = fmt.Sprintf("%d dead letters in a row (the last: %s) reached delivery.maxConsecutiveDeadLetters; it goes on when a message succeeds",
			e.outage.deadInARow, last.Cause)
	case e.outage.down || e.outage.streak > 0 && len(e.troubled) > 0 && still > time.Second/2:
		s.Health, s.ReasonCode = Retrying, wire.ReasonHandlerUnavailable
		s.Reason, s.Detail = "the handler is unavailable: "+last.Cause, answer(last)+" (last tried: message "+e.outage.lastUnavailable+")"
	case s.BlockedKeys > 0:
		s.ReasonCode, s.Reason = wire.ReasonKeysBlocked, "messages that failed hold their keys; see blocked"
		if s.BlockedKeys >= outageStreak && e.outage.failedInARow >= outageStreak {
			s.ReasonCode, s.Reason = wire.ReasonHandlerFails, "the handler fails one message after another, so the fault is probably its own and not theirs"
		}
		if len(s.Blocked) > 0 {
			s.Detail = s.Blocked[0].LastAnswer
		}
		// Parked messages that wait for their time hold up nothing else.
		if s.Held > 0 && still > stallAfter {
			s.Health = Stalled
		}
	case min(still, e.callers.longestCall()) > stallAfter+e.Settings.Timeout.Std() && e.Settings.RateLimit == 0:
		s.Health, s.ReasonCode, s.Reason = Stalled, wire.ReasonHandlerHangs, "the handler does not return from its calls"
	case e.overload.limit > 0:
		s.ReasonCode, s.Reason = wire.ReasonHandlerOverloaded, "the handler is overloaded, so fewer calls are in flight than delivery.concurrency allows"
	}
	if s.Health == Retrying && still > stallAfter {
		s.Health = Stalled
	}
}

// longestCall is how long the oldest call in flight has lasted.
func (c *callers) longestCall() (longest time.Duration) {
	for working := range c.working {
		if working.calling {
			longest = max(longest, time.Since(working.started))
		}
	}
	return longest
}

func (e *Engine) blocked() (oldest []Blocked, count int) {
	var items []*item
	for it := range e.troubled {
		if it.blocks() {
			items = append(items, it)
		}
	}
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.sequence, b.sequence) })
	for _, it := range items[:min(len(items), maxBlocked)] {
		oldest = append(oldest, Blocked{
			ID: it.ID, Key: it.log.feed.keyName(it), Since: it.received,
			Attempts: it.trouble.attempts, LastAnswer: answer(it.trouble.last),
		})
	}
	return oldest, len(items)
}

// blocks reports whether the item holds its key by a fault of its own.
func (it *item) blocks() bool { return it.leads() && (it.trouble.blamed || it.trouble.undeliverable) }

// leads reports whether the item has failed, is first in its key, and is not parked.
func (it *item) leads() bool {
	q := it.queue
	return q != nil && q.head == it && q.behind == nil && it.parkedKey == nil && it.trouble.last.Cause != "" && !it.abandoned()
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
