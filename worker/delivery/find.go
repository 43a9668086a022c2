package delivery

import (
	"slices"
	"time"

	"subfleet/api/wire"
	"subfleet/message"
)

// Held is a message of the broker that the engine has not finished.
type Held struct {
	Message           message.Message
	Key               string
	Received, RetryAt time.Time
	Calling, Blocking bool
	Cause, Detail     string
	Attempts          int
	AttemptLog        []wire.Attempt
}

// Find returns the unfinished message in memory whose id matches. It leaves out
// parked messages and dead letters, which their stores know of.
func (e *Engine) Find(matches func(id string) bool) (held Held, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for f := range e.feeds {
		if f.Redrive || f.owner != nil {
			continue
		}
		for _, log := range f.logs {
			for _, entry := range log.entries[log.first:] {
				if it := entry.item; it != nil && matches(it.ID) {
					return e.describe(it), true
				}
			}
		}
	}
	return held, false
}

func (e *Engine) describe(it *item) Held {
	held := Held{Message: it.Message, Key: it.log.feed.keyName(it), Received: it.received}
	for c := range e.callers.working {
		held.Calling = held.Calling || c.calling && slices.Contains(c.items, it)
	}
	if t := it.trouble; t != nil {
		held.RetryAt, held.Blocking = t.retryAt, it.blocks()
		held.Cause, held.Detail, held.Attempts, held.AttemptLog = t.last.Cause, t.last.Detail, t.attempts, slices.Clone(t.attemptLog)
	}
	return held
}

// AwaitsAcknowledgement reports whether the message at an offset of a partition
// is finished, although its broker cannot be told yet.
func (e *Engine) AwaitsAcknowledgement(lane string, offset int64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for f := range e.feeds {
		for _, log := range f.logs {
			if log.lane != nil && log.lane.name == lane && f.owner == nil && !log.lost && log.hasFinished(offset) {
				return true
			}
		}
	}
	return false
}
