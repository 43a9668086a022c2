package delivery

import (
	"context"
	"slices"
	"time"

	"subfleet/spec"
)

const (
	// parkAfter is how long a message may wait in memory for a retry or an answer.
	parkAfter = 2 * time.Second
	// crowdedParkAfter replaces it when those that wait keep other messages out.
	crowdedParkAfter = 250 * time.Millisecond
	// passingParkAfter is the least wait for a retry that is parked while retries
	// succeed. A short wait ends sooner than a key's backlog is stored and read
	// back, and under heavy traffic parked keys would never catch up.
	passingParkAfter = time.Second
	// A call hangs only if it also takes hangFactor times as long as is usual.
	hangFactor    = 5
	sweepInterval = 100 * time.Millisecond
	// firstLookAhead is the pause before the first look further into a backlog.
	firstLookAhead = time.Second
	// loneKeyWindows is how far a subscriber that has had only one key looks for another.
	loneKeyWindows = 8
	// narrowWindow stands in for a broker's window that is not known.
	narrowWindow = 10
)

// sweeper keeps a backlog from being copied into the store for no gain.
//
// While other keys pass those that wait, parking has no limit but the store's.
// Otherwise all keys may be failing. Then a window of messages may be parked for
// each success, and a further one after pauses that double, in case good messages
// lie just beyond. A stream that has never had a second key is only looked into
// that way, and no further than loneKeyWindows.
type sweeper struct {
	credit, lookAhead int
	lookAheadAt       time.Time
	lookAheadPause    time.Duration
	// successes is the engine's count when the credit was renewed.
	successes int64

	firstKey keyHash
	// severalKeysStored means that a later owner will know of severalKeys too.
	anyKey, severalKeys, severalKeysStored bool
	// lastReturned is the sequence of the newest message that the broker has
	// taken back before, and may delete if that happens again.
	lastReturned int64
}

func (p *parking) renewCredit(now time.Time) {
	p.successes, p.credit = p.engine.outage.successes, p.engine.Window
	p.lookAhead, p.lookAheadPause, p.lookAheadAt = 0, firstLookAhead, now.Add(firstLookAhead)
}

// notice learns from an item that the broker delivered.
func (s *sweeper) notice(it *item) {
	s.severalKeys = s.severalKeys || s.anyKey && it.keyHash != s.firstKey
	s.firstKey, s.anyKey = it.keyHash, true
}

// mustStoreSeveralKeys is true at most once for a subscriber, unless its keys are edited.
func (p *parking) mustStoreSeveralKeys() bool {
	return p.severalKeys && !p.severalKeysStored && p.limit > 0 && p.engine.Settings.Ordering == spec.OrderByKey
}

// storeSeveralKeys lets go of the lock meanwhile. A failure holds nothing up,
// and the next feed tries again.
func (p *parking) storeSeveralKeys(ctx context.Context) {
	p.severalKeysStored = true
	p.engine.mu.Unlock()
	defer p.engine.mu.Lock()
	if err := p.store.NoteSeveralKeys(ctx); err != nil && ctx.Err() == nil {
		p.engine.Log.Debug("cannot record that the subscriber has several keys", "error", err)
	}
}

// mayGetReturned reports whether the next message may be one that the broker
// has taken back before. Those come first on a new connection.
func (p *parking) mayGetReturned() bool { return p.lastReturned == p.feed.lastSequence }

// waiter is a queue whose head waits for a retry or for an answer.
type waiter struct {
	*queue
	// since is when the wait began, and until the earliest that it can end.
	since, until time.Time
}

// sweep parks what has waited too long, and plans the next sweep.
func (p *parking) sweep(now time.Time) {
	e := p.engine
	if p.feed.draining == 0 {
		e.cutOffHangs(now)
	}
	failed, hung := p.findWaiters(now)
	if p.limit == 0 {
		if e.hangs.watched && p.feed.held.count > 0 {
			p.wakeBy(now.Add(time.Second))
		}
		return
	}
	othersPass := p.othersPass(hung)
	if !othersPass && e.outage.lastSuccessBegan.Before(earliestSince(hung)) {
		// The whole handler hangs.
		hung = nil
	}
	crowded := p.crowded(slices.Concat(failed, hung))
	p.planCredit(crowded, now)

	longWait := func(w waiter, eager bool) bool {
		waited := w.until.Sub(w.since)
		return waited >= parkAfter || crowded && (eager || now.Sub(w.since) >= crowdedParkAfter)
	}
	passing := now.Sub(e.outage.lastRecovery) < parkAfter
	for _, w := range failed {
		if passing && w.until.Sub(w.since) < passingParkAfter {
			continue
		}
		// Once some keys are parked, failures are evidently not passing ones.
		if it := p.firstToPark(w.queue); it != nil && longWait(w, p.stored.count > 0) && p.spend(true, othersPass) {
			p.park(it, true, now)
		}
	}
	for _, w := range hung {
		if it := p.firstToPark(w.queue); it != nil && longWait(w, false) && p.spend(true, othersPass) {
			p.park(it, true, now)
		}
	}
	waitsForMore := p.parkReturned(now)
	p.parkFollowers(othersPass, now)

	switch {
	case waitsForMore || now.Sub(e.lastProgress) < parkAfter && p.feed.held.count > 0:
		p.wakeBy(now.Add(sweepInterval))
	case !e.probing() && p.feed.held.count > 0:
		// In an outage, each probe that fails brings a sweep.
		p.wakeBy(now.Add(time.Second))
	}
}

// findWaiters also puts back the stored messages that have to wait again.
func (p *parking) findWaiters(now time.Time) (failed, hung []waiter) {
	e := p.engine
	if p.feed.held.count == 0 && e.waiting.Len() == 0 && !p.sawSkips {
		// Nothing is there to park or put back, and a drain has many messages to look through.
		return nil, nil
	}
	for it := range e.troubled {
		q := it.queue
		if q == nil || q.head != it || q.busy > 0 || q.behind != nil {
			continue
		}
		switch {
		case it.log.feed == p.readBack && (q.heap == &e.waiting || it.parkedKey.marked):
			e.abandonQueue(q, it.log, now)
		case q.heap != &e.ready:
			failed = append(failed, waiter{q, it.trouble.since, later(it.trouble.retryAt, now)})
		}
	}
	// The oldest go first, since the credit may not reach all.
	slices.SortFunc(failed, func(a, b waiter) int { return int(a.head.sequence - b.head.sequence) })
	if e.outage.lastSuccessBegan.IsZero() {
		return failed, nil
	}
	for c := range e.callers.working {
		if c.calling && now.Sub(c.started) >= max(crowdedParkAfter, hangFactor*e.outage.usualCall) {
			for _, q := range c.queues {
				hung = append(hung, waiter{q, c.started, now})
			}
		}
	}
	return failed, hung
}

func earliestSince(waiters []waiter) (earliest time.Time) {
	for _, w := range waiters {
		if earliest.IsZero() || w.since.Before(earliest) {
			earliest = w.since
		}
	}
	return earliest
}

// othersPass reports whether only a few keys are in trouble, while one that
// succeeded lately is free to succeed again.
func (p *parking) othersPass(hung []waiter) bool {
	e := p.engine
	if e.outage.successes == 0 || e.outage.failedInARow+len(hung) >= outageStreak || e.probing() && e.ready.Len() > 0 {
		return false
	}
	return slices.ContainsFunc(e.outage.goodKeys[:], func(hash keyHash) bool {
		for _, l := range p.lanes {
			if l.keys[hash] != nil {
				return false
			}
		}
		q := e.queues[hash]
		return q == nil || q.head.trouble == nil && !slices.ContainsFunc(hung, func(w waiter) bool { return w.queue == q })
	})
}

// crowded reports whether the feed can take in no more, and has little to do but wait.
func (p *parking) crowded(waiters []waiter) bool {
	f := p.feed
	window := f.brokerLimit
	if window == 0 {
		window = narrowWindow
	}
	moving := f.held.count - p.behind.count - p.storing
	for _, w := range waiters {
		moving -= w.count
	}
	return (f.full || f.unacked >= window-window/4) && moving <= min(f.held.count, p.engine.Window)/2
}

func (p *parking) planCredit(crowded bool, now time.Time) {
	switch {
	case p.successes != p.engine.outage.successes:
		p.renewCredit(now)
	case !crowded:
		p.lookAheadAt = later(p.lookAheadAt, now.Add(firstLookAhead))
	case !now.Before(p.lookAheadAt):
		p.lookAheadPause *= 2
		p.lookAhead, p.lookAheadAt = p.engine.Window, now.Add(p.lookAheadPause)
	}
}

// spend reports whether one more message may be parked, and counts it.
func (p *parking) spend(first, othersPass bool) bool {
	e := p.engine
	switch {
	case p.full() || !first && e.Settings.Ordering == spec.OrderStrict:
		return false
	case !first && !p.severalKeys && (p.lookAhead == 0 || p.stored.count >= loneKeyWindows*e.Window):
		return false
	case othersPass:
	case e.probing() || e.outage.streak > 0:
		return false
	case p.credit > 0:
		p.credit--
	case p.lookAhead > 0:
		p.lookAhead--
	default:
		return false
	}
	return true
}

// mayPark reports whether the item is this feed's to park.
func (p *parking) mayPark(it *item) bool {
	return it.log.feed == p.feed && it.log.lane != nil && it.log.lane.open && !it.log.lane.log.lost && !it.barrier
}

// firstToPark returns the first item of a queue that came from this feed's broker.
func (p *parking) firstToPark(q *queue) *item {
	for it := q.head; it != nil; it = it.next {
		if it.trouble != nil && (it.trouble.givenUp || it.trouble.skipped) {
			return nil
		}
		if p.mayPark(it) && !it.log.retired {
			return it
		}
	}
	return nil
}

// park stores an item and those of its lane that are in the same call. The
// later ones of its queue and lane then wait behind them.
func (p *parking) park(first *item, overdue bool, now time.Time) {
	q, l, k := first.queue, first.log.lane, p.keyFor(first)
	for it := first; it != nil; {
		next := it.next
		switch {
		case it.log.lane != l:
		case it.busy:
			p.putInFlight(k, it, overdue)
		case it == first:
			q.remove(it)
			p.put(k, it)
		default:
			q.remove(it)
			p.waitBehind(k, it)
		}
		it = next
	}
	p.queueForReading(k)
	p.engine.reschedule(q, now)
}

// putNext stores the first item that waits behind a parked key.
func (p *parking) putNext(k *parkedKey, now time.Time) {
	q := k.behind
	it := q.head
	q.remove(it)
	p.put(k, it)
	p.queueForReading(k)
	if q.head == nil {
		p.engine.reschedule(q, now)
	}
}

// parkFollowers stores the items that wait behind parked keys.
func (p *parking) parkFollowers(othersPass bool, now time.Time) {
	for _, q := range slices.Clone(p.behind.queues) {
		k := q.behind
		// A key with nothing left to read is about to return to memory, if it is given a moment.
		if q.head.log.retired || k.unread == 0 && now.Sub(q.head.received) < crowdedParkAfter {
			continue
		}
		for q.head != nil && !q.head.barrier && p.spend(false, othersPass) {
			p.putNext(k, now)
		}
	}
}

// parkReturned stores the messages that the broker may delete if they go back
// once more, since a crash gives no time for it. It does so even beyond the
// limit, and reports whether any are left.
func (p *parking) parkReturned(now time.Time) (left bool) {
	for _, log := range p.feed.logs {
		for i := log.first; i < len(log.entries) && log.entries[i].sequence <= p.lastReturned && !log.retired; i++ {
			it := log.entries[i].item
			if it == nil || it.queue == nil || it.Receipt.Returns == 0 || !p.mayPark(it) {
				continue
			}
			if !p.engine.probing() && now.Sub(it.received) < crowdedParkAfter {
				return true
			}
			p.parkUpTo(log, i, now)
			left = left || log.entries[i].item.queue != nil
		}
	}
	return left
}

// parkUpTo stores the item of a log's entry, and all of its key that come before it.
func (p *parking) parkUpTo(log *ackLog, index int, now time.Time) {
	// Storing an item that is in flight puts its copy into the entry.
	for it := log.entries[index].item; it.queue != nil; it = log.entries[index].item {
		if k := it.queue.behind; k != nil {
			p.putNext(k, now)
		} else if first := p.firstToPark(it.queue); first != nil {
			p.park(first, false, now)
		} else {
			return
		}
	}
}
