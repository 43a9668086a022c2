package delivery

import (
	"context"
	"maps"
	"slices"
	"time"

	"subfleet/internal/wait"
)

const (
	// drainPoll is how often a drain looks whether it is over. Polling keeps
	// drains off the path of every message.
	drainPoll = 2 * time.Millisecond
	// parkingGrace is how long a drain then waits for parked messages to be stored.
	parkingGrace = 5 * time.Second
)

// Extent is how much a drain finishes.
type Extent int

const (
	// NoRepeats finishes what it takes for no handled message to come again.
	NoRepeats Extent = iota
	// InFlight finishes only the calls in flight.
	InFlight
	// Received finishes every message that the feed has received.
	Received
	// BeforeSeek is InFlight, and parks nothing, since the position is about to move.
	BeforeSeek
)

// Drain finishes messages, for at most delivery.drainTimeout, parks those that
// must not go back, acknowledges both, and leaves the rest to the broker. Run
// must have returned.
func (f *Feed) Drain(extent Extent) {
	if extent != BeforeSeek {
		f.receiveReturned()
	}
	f.engine.mu.Lock()
	logs := slices.Collect(maps.Values(f.logs))
	var lanes []*lane
	if f.parking != nil {
		lanes = slices.Collect(maps.Values(f.parking.lanes))
	}
	f.engine.mu.Unlock()
	f.drain(logs, lanes, extent)
}

// receiveReturned goes on receiving while the driver may hold messages that the
// broker has taken back before, so that they are parked too. It takes the lock.
func (f *Feed) receiveReturned() {
	const quiet = 50 * time.Millisecond
	e, p := f.engine, f.parking
	for last, deadline := int64(0), time.Now().Add(parkingGrace); p != nil && time.Now().Before(deadline); {
		e.mu.Lock()
		consumer := f.consumer
		more := p.limit > 0 && p.lastReturned > 0 && p.mayGetReturned() && (f.lastSequence != last || f.full)
		last = f.lastSequence
		e.mu.Unlock()
		if !more || consumer == nil {
			return
		}
		ctx, cancel := context.WithTimeout(f.ctx, quiet)
		err := f.Run(ctx, consumer)
		cancel()
		if err != nil {
			return
		}
	}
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
	var logs []*ackLog
	var lanes []*lane
	e.mu.Lock()
	for _, partition := range partitions {
		log := f.logOf(partition)
		logs = append(logs, log)
		if f.ByPartition && log.lane != nil {
			lanes = append(lanes, log.lane)
		}
	}
	if !drain {
		f.leave(logs, lanes, time.Now())
	}
	e.mu.Unlock()
	f.drain(logs, lanes, NoRepeats)
}

// drain takes the lock.
func (f *Feed) drain(logs []*ackLog, lanes []*lane, extent Extent) {
	e, p := f.engine, f.parking
	deadline := time.Now().Add(e.Settings.DrainTimeout.Std())
	e.mu.Lock()
	f.draining++
	for _, l := range lanes {
		l.log.retired = true
		p.forgetReads(l)
		e.abandonAbove(l.log, 0, time.Now())
	}
	f.poll(deadline, func(now time.Time) bool { return f.windDown(logs, lanes, extent, now, deadline) })
	if p != nil {
		for _, log := range logs {
			if e.abandonAbove(log, 0, time.Now()); f.parks(log, extent) {
				p.parkRest(log)
			}
		}
		p.wakeBy(time.Now())
		f.poll(time.Now().Add(parkingGrace), func(time.Time) bool { return p.hasWritten(lanes) })
	}
	f.draining--
	e.mu.Unlock()

	f.settle(true)

	e.mu.Lock()
	defer e.mu.Unlock()
	f.leave(logs, lanes, time.Now())
}

// poll returns once done does, the deadline has passed or the feed has failed.
// It lets go of the lock while it waits.
func (f *Feed) poll(deadline time.Time, done func(now time.Time) bool) {
	for pause := drainPoll; ; pause = min(pause+drainPoll/4, 25*drainPoll) {
		if now := time.Now(); done(now) || now.After(deadline) || f.failed.Err() != nil {
			return
		}
		f.engine.mu.Unlock()
		wait.Sleep(f.failed, pause)
		f.engine.mu.Lock()
	}
}

// windDown abandons what is not worth finishing, and reports whether the rest is finished.
func (f *Feed) windDown(logs []*ackLog, lanes []*lane, extent Extent, now, deadline time.Time) bool {
	e := f.engine
	working := 0
	for _, log := range logs {
		if !log.lost {
			log.retired = true
			f.abandonWaiters(log, extent, now, deadline)
			e.abandonAbove(log, f.worthFinishing(log, extent, now, deadline), now)
			working += log.unfinished - log.setAside - log.storing
		}
	}
	for _, l := range lanes {
		if !l.log.lost {
			working += l.log.unfinished
		}
	}
	e.dispatch(now)
	return working == 0
}

// parks reports whether a drain may park the log's messages.
func (f *Feed) parks(log *ackLog, extent Extent) bool {
	return extent != BeforeSeek && f.consumer != nil && !log.lost && log.lane != nil && log.lane.open && f.parking.limit > 0
}

// abandonWaiters spares a drain the keys that are parked, or that it can park.
func (f *Feed) abandonWaiters(log *ackLog, extent Extent, now, deadline time.Time) {
	e := f.engine
	if log.lane == nil {
		return
	}
	for _, q := range slices.Clone(f.parking.behind.queues) {
		if q.head.log == log {
			e.abandonQueue(q.queue, log, now)
		}
	}
	if !f.parks(log, extent) || f.parking.err != nil {
		return
	}
	for it := range e.troubled {
		q := it.queue
		waits := q != nil && q.head == it && (q.heap == &e.waiting || q.heap == &e.awaitingProbe)
		if waits && (extent != Received || it.trouble.retryAt.After(deadline)) {
			e.abandonQueue(q, log, now)
		}
	}
}

// worthFinishing returns the highest sequence that a drain should still start.
func (f *Feed) worthFinishing(log *ackLog, extent Extent, now, deadline time.Time) int64 {
	e := f.engine
	hopeless := e.probing() && (now.Sub(e.lastProgress) > stallAfter || extent == NoRepeats && f.parks(log, extent))
	if extent == InFlight || extent == BeforeSeek || e.halted() || hopeless || f.consumer == nil {
		return 0
	}
	if extent == Received || f.Lossy {
		return log.limit
	}
	if f.consumer.SettlesAhead() {
		return 0
	}
	// An acknowledgement covers all before it, so every hole must be filled.
	limit := log.handled
	if log.busy > 0 {
		limit = max(limit, log.started)
	}
	for it := range e.troubled {
		if it.log == log && it.queue != nil && it.trouble.retryAt.After(deadline) {
			limit = min(limit, it.sequence-1)
		}
	}
	return limit
}

// parkRest parks what a drain has left of a log and must not hand back. That
// may exceed delivery.maxParkedBytes, by no more than the feed holds.
func (p *parking) parkRest(log *ackLog) {
	e := p.engine
	cumulative := !p.feed.consumer.SettlesAhead()
	// Going backwards finds those that come before one that is parked.
	var rest []*item
	keys := map[keyHash]bool{}
	for _, entry := range slices.Backward(log.entries[log.first:]) {
		it := entry.item
		if it == nil || it.busy && it.queue == nil || !p.mayPark(it) {
			continue
		}
		precedes := keys[it.keyHash] && e.ordered() || cumulative && (len(rest) > 0 || it.sequence < log.handled)
		// A call that outlasts the drain must not finish one message at the broker and its predecessor in the store.
		sharesCall := it.busy && it.queue.busy > 1
		if precedes || sharesCall || e.worthKeeping(it) {
			rest, keys[it.keyHash] = append(rest, it), true
		}
	}
	for _, it := range slices.Backward(rest) {
		if it.busy {
			p.putInFlight(p.keyFor(it), it, false)
		} else {
			log.setAside--
			p.put(p.keyFor(it), it)
		}
	}
}

// worthKeeping reports whether handing an item back would forget its attempts
// or its age, or bring it nearer to being deleted.
func (e *Engine) worthKeeping(it *item) bool {
	t := it.trouble
	return it.Receipt.Returns > 0 || t != nil && !t.undeliverable && (t.blamed || e.Settings.Retry.GiveUpAfter > 0)
}

// abandonAbove abandons a log's items above limit. Those that are busy follow
// when they come back unfinished.
func (e *Engine) abandonAbove(log *ackLog, limit int64, now time.Time) {
	if limit >= log.limit {
		return
	}
	log.limit = limit
	// From the end, so that no abandoned item becomes a head and is scheduled.
	for i := len(log.entries) - 1; i >= log.first && log.entries[i].sequence > limit; i-- {
		it := log.entries[i].item
		if it == nil || it.busy || it.queue == nil {
			continue
		}
		q, wasHead := it.queue, it.prev == nil
		e.abandon(it)
		if wasHead {
			e.reschedule(q, now)
		}
	}
}

// abandonQueue abandons one log's items in a queue that is not busy.
func (e *Engine) abandonQueue(q *queue, log *ackLog, now time.Time) {
	for it := q.tail; it != nil; {
		prev := it.prev
		if it.log == log {
			e.abandon(it)
		}
		it = prev
	}
	e.reschedule(q, now)
}

// abandon takes an item out of its queue for good. A broker's item is set
// aside until its drain has decided what to park.
func (e *Engine) abandon(it *item) {
	switch {
	case it.parkedKey != nil:
		it.log.feed.owner.putBack(it)
	case it.log.lost:
		e.drop(it)
	default:
		it.queue.remove(it)
		it.log.setAside++
	}
}

// lose gives up all of a log.
func (e *Engine) lose(log *ackLog, now time.Time) {
	if log.lost {
		return
	}
	log.feed.unacked -= log.unacked()
	log.retired = true
	e.abandonAbove(log, 0, now)
	for _, entry := range log.entries[log.first:] {
		if it := entry.item; it != nil && !it.busy && it.queue == nil {
			e.drop(it)
		}
	}
	log.lost = true
	log.freeIfOver()
}

// leave gives up logs and lanes.
func (f *Feed) leave(logs []*ackLog, lanes []*lane, now time.Time) {
	for _, log := range logs {
		f.engine.lose(log, now)
	}
	for _, l := range lanes {
		f.parking.closeLane(l, now)
	}
	f.advance(now)
	f.engine.dispatch(now)
}

// loseAll leaves every unacknowledged message to the broker, and admits no more.
func (f *Feed) loseAll(now time.Time) {
	f.lost = true
	f.leave(slices.Collect(maps.Values(f.logs)), nil, now)
}
