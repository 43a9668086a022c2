package delivery

import (
	"maps"
	"slices"
	"time"

	"subfleet/internal/wait"
)

// drainPoll is how often a drain looks whether it is over. Polling keeps drains
// off the path of every message.
const drainPoll = 2 * time.Millisecond

// Extent is how much a drain finishes.
type Extent int

const (
	// NoRepeats finishes what it takes for no handled message to come again.
	NoRepeats Extent = iota
	// InFlight finishes only the calls in flight.
	InFlight
	// Received finishes every message that the feed has received.
	Received
)

// Drain finishes messages, for at most delivery.drainTimeout, acknowledges
// them, and leaves the rest to the broker. Run must have returned.
func (f *Feed) Drain(extent Extent) {
	f.engine.mu.Lock()
	logs := slices.Collect(maps.Values(f.logs))
	f.engine.mu.Unlock()
	f.drain(logs, extent)
}

// Detach ends the feed's use of its Consumer, which may then be closed while
// Drain finishes messages that need no acknowledgement. Run must have returned.
func (f *Feed) Detach() {
	f.settling.Lock()
	defer f.settling.Unlock()
	f.detached = true
}

// Revoke implements drivers.Events.
func (f *Feed) Revoke(partitions []int32, drain bool) {
	e := f.engine
	logs := make([]*ackLog, len(partitions))
	e.mu.Lock()
	for i, partition := range partitions {
		logs[i] = f.logOf(partition)
		if !drain {
			e.lose(logs[i], time.Now())
		}
	}
	e.mu.Unlock()
	f.drain(logs, NoRepeats)
}

// drain takes the lock.
func (f *Feed) drain(logs []*ackLog, extent Extent) {
	e := f.engine
	deadline := time.Now().Add(e.Settings.DrainTimeout.Std())
	e.mu.Lock()
	f.draining++
	for pause := drainPoll; ; pause = min(pause+drainPoll/4, 25*drainPoll) {
		now := time.Now()
		unfinished := 0
		for _, log := range logs {
			if !log.lost {
				log.retired = true
				e.abandonAbove(log, f.worthFinishing(log, extent, now, deadline), now)
				unfinished += log.unfinished
			}
		}
		e.dispatch(now)
		if unfinished == 0 || now.After(deadline) || f.failed.Err() != nil {
			break
		}
		e.mu.Unlock()
		wait.Sleep(f.failed, pause)
		e.mu.Lock()
	}
	f.draining--
	e.mu.Unlock()

	f.settle(true)

	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, log := range logs {
		e.lose(log, now)
	}
	f.advance(now)
	e.dispatch(now)
}

// worthFinishing returns the highest sequence that a drain should still start.
func (f *Feed) worthFinishing(log *ackLog, extent Extent, now, deadline time.Time) int64 {
	e := f.engine
	hopeless := e.probing() && now.Sub(e.lastProgress) > stallAfter
	if extent == InFlight || e.halted() || hopeless || f.consumer == nil {
		return 0
	}
	if extent == Received || f.Lossy {
		return log.limit
	}
	if f.consumer.SettlesAhead() {
		return 0
	}
	// An acknowledgement covers all before it, so every hole must be filled.
	limit := log.started
	if log.busy == 0 {
		limit = log.handled
	}
	for it := range e.troubled {
		if it.log == log && it.trouble.retryAt.After(deadline) {
			limit = min(limit, it.sequence-1)
		}
	}
	return limit
}

// abandonAbove drops a log's items above limit. Those that are busy are dropped
// when they come back unfinished.
func (e *Engine) abandonAbove(log *ackLog, limit int64, now time.Time) {
	if limit >= log.limit {
		return
	}
	log.limit = limit
	// From the end, so that no abandoned item becomes a head and is scheduled.
	for i := len(log.entries) - 1; i >= log.first && log.entries[i].sequence > limit; i-- {
		it := log.entries[i].item
		if it == nil || it.busy {
			continue
		}
		q, wasHead := it.queue, it.prev == nil
		e.drop(it)
		if wasHead {
			e.reschedule(q, now)
		}
	}
}

// lose gives up all of a log.
func (e *Engine) lose(log *ackLog, now time.Time) {
	if log.lost {
		return
	}
	log.feed.unacked -= len(log.entries) - log.first
	e.abandonAbove(log, 0, now)
	log.retired, log.lost = true, true
	log.freeIfOver()
}
