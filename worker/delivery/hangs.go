package delivery

import (
	"slices"
	"time"

	"subfleet/handlers"
)

const (
	// blindCutPause spaces the cuts that only find out whether the handler still answers.
	blindCutPause = 4 * time.Second
	// slowRetryPause is how long a slow message waits before it looks again for a free call.
	slowRetryPause = time.Second
	// doubtfulCuts is how many calls may be cut off while none is known to have hung in vain.
	doubtfulCuts = 4
	// slowCallMemory is how long the end of a slow call says what to expect of others.
	slowCallMemory = time.Hour
	// mostSpareCalls are kept back before the first success, and no more than one in spareFraction.
	mostSpareCalls, spareFraction = 4, 16
)

// hangs keeps the calls of keys that hang from using up delivery.concurrency,
// which is never exceeded.
//
//   - A message whose last call was slow starts only while slow calls hold less than half.
//   - When they hold more and other messages wait, the newest are cut off, if the
//     handler is seen to answer others. If they hold all, one is cut off to see that.
//   - A cut repeats a message, so slow calls that succeed raise the time that
//     counts as a hang, and few are cut off until a slow one has failed.
//   - Before the first success nothing tells a hang from a slow handler, so nothing
//     is cut off. A few calls are kept back instead, to try other messages with.
type hangs struct {
	// watched means that the engine has had a feed that parks.
	watched bool
	// slowSlots counts what the slow callers use of the concurrency.
	slowSlots int
	// congested means that slow calls keep others waiting. One caller at a time
	// is then a scout, and takes the newest message: the likeliest to differ.
	congested, scouting bool
	nextBlindCut        time.Time
	// longestSuccess is the longest of the slow calls that have lately succeeded.
	longestSuccess                    time.Duration
	longestSuccessAt, lastSlowFailure time.Time
	// cuts counts those since a slow call last ended by itself.
	cuts int
}

// slowShare is how many calls may be slow while other messages wait.
func (e *Engine) slowShare() int { return max(1, e.Settings.Concurrency/2) }

// hangsAfter is how long a call must last to count as hanging.
func (e *Engine) hangsAfter(now time.Time) time.Duration {
	after := max(parkAfter, hangFactor*e.outage.usualCall)
	if h := &e.hangs; now.Sub(h.longestSuccessAt) < slowCallMemory {
		return max(after, 2*h.longestSuccess)
	}
	return after
}

// learn notes how a slow call ended that was not cut off.
func (h *hangs) learn(c *caller, now time.Time) {
	took := now.Sub(c.started)
	h.cuts = 0
	switch {
	case !slices.ContainsFunc(c.results, singlesOut):
		h.lastSlowFailure = now
	case took >= h.longestSuccess || now.Sub(h.longestSuccessAt) >= slowCallMemory/2:
		h.longestSuccess, h.longestSuccessAt = took, now
	}
}

// spareCallsInUse is negative until only those that are kept back are left.
func (e *Engine) spareCallsInUse() int {
	spare := max(1, min(mostSpareCalls, e.Settings.Concurrency/spareFraction))
	return e.callers.inFlight - (e.Settings.Concurrency - spare)
}

// onlySpareCallLeft reports whether the next call would be one that is kept back.
func (e *Engine) onlySpareCallLeft() bool {
	return e.outage.lastSuccessBegan.IsZero() && e.hangs.watched && e.callers.inFlight > 0 && e.spareCallsInUse() >= 0
}

// spareCallAt is when the calls in flight will all have lasted too long to wait
// for. The pause doubles while nothing arrives, to leave a call for what does.
func (e *Engine) spareCallAt() time.Time {
	var last time.Time
	for c := range e.callers.working {
		if c.calling {
			last = later(last, c.started)
		}
	}
	if _, newest := e.quickQueues(); newest != nil && newest.head.received.After(last) {
		return last.Add(parkAfter)
	}
	return last.Add(parkAfter << e.spareCallsInUse())
}

// deferSlowMessages takes them from the front of those that are ready, while their share is used up.
func (e *Engine) deferSlowMessages(now time.Time) {
	for e.hangs.slowSlots >= e.slowShare() && e.ready.Len() > 0 && e.ready.first().head.trouble.slow() {
		q := e.ready.first()
		q.head.trouble.retryAt = now.Add(slowRetryPause)
		e.reschedule(q, now)
	}
}

// forScout returns the queue that the next caller should take as a scout, if any.
func (e *Engine) forScout() *queue {
	if (!e.hangs.congested || e.hangs.scouting) && !e.onlySpareCallLeft() {
		return nil
	}
	_, newest := e.quickQueues()
	return newest
}

// quickQueues returns the oldest and the newest ready queue that is not known to be slow.
func (e *Engine) quickQueues() (oldest, newest *queue) {
	for _, q := range e.ready.queues {
		if q.head.trouble.slow() {
			continue
		}
		if oldest == nil || q.rank < oldest.head.sequence {
			oldest = q.queue
		}
		if newest == nil || q.rank > newest.head.sequence {
			newest = q.queue
		}
	}
	return oldest, newest
}

// mayShareCall keeps slow messages and others in calls of their own.
func (e *Engine) mayShareCall(c *caller, q *queue) bool {
	return len(c.items) == 0 || !e.hangs.watched || q.head.trouble.slow() == c.items[0].trouble.slow()
}

// begin notes a job that a caller has taken.
func (h *hangs) begin(c *caller) {
	h.scouting = h.scouting || c.scout
	if c.retriesSlow = h.watched && c.items[0].trouble.slow(); c.retriesSlow {
		h.markSlow(c)
	}
}

func (h *hangs) markSlow(c *caller) {
	if !c.slow {
		c.slow = true
		h.slowSlots += c.slots()
	}
}

// end undoes begin, and reports whether the job was cut off.
func (h *hangs) end(c *caller, now time.Time) (cut bool) {
	if !c.cut && now.Sub(c.started) >= parkAfter {
		h.learn(c, now)
	}
	if c.slow {
		h.slowSlots -= c.slots()
	}
	h.scouting = h.scouting && !c.scout
	if cut = c.cut; cut {
		c.cutoff = handlers.Cutoff{}
	}
	c.slow, c.scout, c.cut = false, false, false
	return cut
}

// cutOffHangs finds the calls that hang, and ends as many as other keys need.
func (e *Engine) cutOffHangs(now time.Time) {
	h := &e.hangs
	h.congested = false
	if !h.watched || e.outage.lastSuccessBegan.IsZero() {
		return
	}
	var hanging []*caller
	held := 0
	for c := range e.callers.working {
		if c.calling && !c.retriesSlow && now.Sub(c.started) >= e.hangsAfter(now) {
			h.markSlow(c)
			hanging = append(hanging, c)
		}
		if c.slow && !c.cut {
			held += c.slots()
		}
	}
	// A handler that has said that it is overloaded gets no further calls this way.
	if held < e.slowShare() || e.callers.inFlight < e.Settings.Concurrency || e.Settings.Concurrency == 1 || e.overload.limit > 0 || e.probing() {
		return
	}
	if oldest, _ := e.quickQueues(); oldest == nil || now.Sub(oldest.head.received) < parkAfter {
		return
	}
	h.congested = true
	keep := e.slowShare()
	if now.Sub(h.lastSlowFailure) >= slowCallMemory {
		keep = max(keep, held-(doubtfulCuts-h.cuts))
	}
	if now.Sub(e.outage.lastSuccessBegan) >= parkAfter {
		if held < e.callers.inFlight || now.Before(h.nextBlindCut) {
			return
		}
		keep, h.nextBlindCut = held-1, now.Add(blindCutPause)
	}
	// The newest have the least work to lose.
	slices.SortFunc(hanging, func(a, b *caller) int { return b.started.Compare(a.started) })
	for _, c := range hanging {
		if held > keep && !c.cut && e.getsAnotherCall(c) && c.cutoff.Cut() {
			c.cut = true
			held -= c.slots()
			h.cuts += c.slots()
		}
	}
}

// getsAnotherCall is false where retry.giveUpAfter might make dead letters of the messages after a cut.
func (e *Engine) getsAnotherCall(c *caller) bool {
	return !slices.ContainsFunc(c.items, func(it *item) bool {
		expiry, expires := e.expiryOf(it.received)
		return expires && expiry.Before(c.started.Add(2*e.Settings.Timeout.Std()))
	})
}

// retryAfterCut plans the next call of a message that was cut off. It spends no
// attempt. The handler may still be working on it, so its key waits for as long
// as the call could have lasted.
func (e *Engine) retryAfterCut(it *item, began, now time.Time) {
	t := e.troubleOf(it)
	t.record(handlers.Result{Outcome: handlers.Interrupted, Cause: "no answer yet", Detail: "the call was cut off to make room for other keys"}, began, now)
	t.blamed, t.givenUp = true, t.skipped
	e.retryAfter(it, began.Add(e.Settings.Timeout.Std()).Sub(now), now)
}
