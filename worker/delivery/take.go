package delivery

import (
	"time"

	"subfleet/handlers"
)

// rateSlack is how far a rate-limited subscriber may catch up after a late timer.
const rateSlack = 20 * time.Millisecond

// mayCall reports whether a call may start now. If only time is lacking, it
// sets the alarm.
func (e *Engine) mayCall(now time.Time) bool {
	if e.callers.inFlight >= e.concurrency() || e.halted() || e.ctx.Err() != nil {
		return false
	}
	e.deferSlowMessages(now)
	at := e.nextCallAt
	switch {
	case e.probing():
		if e.outage.probeInFlight || e.nextProbe() == nil {
			return false
		}
		at = later(at, e.outage.probeAt)
	case e.ready.Len() == 0:
		return false
	case e.callers.inFlight+e.depth() > e.concurrency():
		// Calls end one by one, so a pipeline must wait for its places.
		return false
	case e.onlySpareCallLeft():
		at = later(at, e.spareCallAt())
	default:
		if fill := e.fillTime(); fill > 0 {
			at = later(at, e.ready.first().head.received.Add(fill))
		}
	}
	if at.After(now) {
		e.wakeAt(at)
		return false
	}
	return true
}

func (e *Engine) halted() bool {
	return e.stop != "" && e.stop != handlers.StopAfterBatch
}

// take gives the caller its next job, if there is one that may start now.
func (e *Engine) take(c *caller, now time.Time) bool {
	if !e.mayCall(now) || !e.Allowed(now) {
		return false
	}
	c.items, c.queues = c.items[:0], c.queues[:0]
	c.started, c.calling, c.probe, c.pipelined = now, true, e.probing(), false
	rate := e.Settings.RateLimit / float64(e.Replicas)
	switch scouted := e.forScout(); {
	case c.probe:
		e.outage.probeInFlight = true
		e.takeHead(c, e.nextProbe())
	case scouted != nil:
		c.scout = true
		e.takeHead(c, scouted)
	case e.Settings.Batch != nil:
		limit := e.batch.MaxMessages
		if rate > 0 {
			limit = min(limit, max(1, int(rate)))
		}
		e.takeBatch(c, limit)
	default:
		depth := min(e.depth(), e.concurrency()-e.callers.inFlight)
		for bytes := 0; len(c.items) < depth && e.ready.Len() > 0 && bytes < pipelineBytes && e.mayShareCall(c, e.ready.first()); {
			bytes += e.takeHead(c, e.ready.first()).size
		}
		c.pipelined = len(c.items) > 1
	}
	e.callers.inFlight += c.slots()
	e.hangs.begin(c)
	if rate > 0 {
		pause := time.Duration(min(float64(len(c.items))/rate, 1e9) * float64(time.Second))
		e.nextCallAt = later(e.nextCallAt, now.Add(-rateSlack)).Add(pause)
	}
	return true
}

// depth is how many calls the next caller should pipeline.
func (e *Engine) depth() int { return max(1, min(e.fullDepth(), e.ready.Len())) }

func (e *Engine) fullDepth() int {
	if !e.tuner.on || e.Settings.RateLimit > 0 || !e.pipeliner.CanPipeline() {
		return 1
	}
	// A quarter of the calls at most, so that several connections share the work.
	return max(1, min(pipelineDepth, e.concurrency()/4))
}

// slots is how much of the concurrency the caller's job uses.
func (c *caller) slots() int {
	if c.pipelined {
		return len(c.items)
	}
	return 1
}

// takeBatch takes the oldest keys' items, as far as the limits allow.
func (e *Engine) takeBatch(c *caller, limit int) {
	room := int(e.batch.MaxBytes)
	admits := func(it *item) bool {
		allowed := limit
		if t := it.trouble; t != nil {
			if t.givenUp || t.undeliverable {
				return false
			}
			if t.batchLimit > 0 {
				allowed = min(allowed, t.batchLimit)
			}
		}
		if len(c.items) > 0 && (len(c.items) >= allowed || len(it.Payload) > room) {
			return false
		}
		limit, room = allowed, room-len(it.Payload)
		return true
	}
	for q := e.ready.first(); q != nil && e.mayShareCall(c, q) && admits(q.head); q = e.ready.first() {
		for it := e.takeHead(c, q).next; it != nil && admits(it); it = it.next {
			c.takeItem(it)
		}
	}
}

func (e *Engine) takeHead(c *caller, q *queue) *item {
	q.heap.extract(q)
	c.queues = append(c.queues, q)
	c.takeItem(q.head)
	return q.head
}

func (c *caller) takeItem(it *item) {
	it.hold()
	it.log.started = max(it.log.started, it.sequence)
	it.Attempt = 1
	if it.trouble != nil {
		it.Attempt += it.trouble.attempts
	}
	c.items = append(c.items, it)
}

func (it *item) hold() {
	it.busy = true
	it.queue.busy++
	it.log.busy++
}

func (it *item) unhold() {
	it.busy = false
	it.queue.busy--
	it.log.busy--
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
