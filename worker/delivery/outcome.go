package delivery

import (
	"slices"
	"time"

	"subfleet/handlers"
)

// conclude acts on the results of a caller's job.
func (e *Engine) conclude(c *caller, now time.Time) {
	e.callers.inFlight -= c.slots()
	c.calling = false
	cut := e.hangs.end(c, now)
	took := now.Sub(c.started)
	e.OnCall(took)
	if e.pipeliner != nil {
		e.tuner.observe(len(c.items), took, now)
	}
	// The answers of cancelled calls say nothing about the messages.
	cancelled := e.ctx.Err() != nil
	if !cancelled {
		e.observeAvailability(c, now)
	}
	// A batch that failed whole may owe that to one message.
	suspects := 0
	if !c.pipelined && !slices.ContainsFunc(c.results, singlesOut) {
		suspects = len(c.items)
	}
	anyFailed := false
	for i, it := range c.items {
		q, result := it.queue, &c.results[i]
		it.unhold()
		switch {
		case result.Outcome == handlers.Done && !q.broken:
			e.counters.Delivered++
			e.announce(it, outcomeDelivered, now)
			e.outage.succeeded(it, now)
			e.finish(it, now)
			continue
		case cut && !cancelled && !it.log.lost && !q.broken && result.Outcome == handlers.Interrupted:
			anyFailed, q.broken = true, true
			e.retryAfterCut(it, c.started, now)
			it.trouble.batchLimit = suspects / 2
		case cancelled || it.log.lost || result.Outcome == handlers.Interrupted:
			q.broken = true
		default:
			anyFailed = true
			if suspects > 1 && result.Outcome != handlers.Unavailable && result.Outcome != handlers.Waiting {
				e.troubleOf(it).batchLimit = suspects / 2
			}
			// After a failure, the key's later messages repeat whatever their
			// result was, so that they first succeed in order.
			if !q.broken {
				e.fail(it, *result, suspects > 1, c.started, now)
				q.broken = result.Outcome != handlers.Rejected || !it.trouble.givenUp
				if !it.trouble.givenUp {
					e.announce(it, outcomeFailed, now)
				}
			}
		}
		if it.abandoned() && (it.log.lost || it.trouble == nil || !it.trouble.givenUp) {
			e.abandon(it)
		}
	}
	for _, q := range c.queues {
		q.broken = false
		e.schedule(q, now)
	}
	e.resumeAfterProbing(now)
	for i := range c.calls {
		if stop := c.calls[i].Stop; stop != "" && e.stop == "" {
			e.stop = stop
			e.OnStop(stop)
		}
	}
	for f := range e.feeds {
		f.advance(now)
		if anyFailed && f.parking != nil {
			f.parking.wakeBy(now.Add(writeDelay))
		}
	}
	if anyFailed || e.bufferCharge > 0 {
		e.giveBackMemory(now)
	}
}

// singlesOut reports whether a result shows that the handler told the messages
// of its batch apart.
func singlesOut(result handlers.Result) bool {
	return result.Outcome == handlers.Done || result.Outcome == handlers.Rejected
}

func (e *Engine) finishFiltered(it *item, now time.Time) {
	e.counters.Filtered++
	e.announce(it, outcomeFiltered, now)
	if heard := it.log.feed.OnFiltered; heard != nil {
		heard(it.Receipt)
	}
	e.finish(it, now)
}

// finish removes an item that needs nothing more, and has it acknowledged.
func (e *Engine) finish(it *item, now time.Time) {
	e.lastProgress = now
	if it.parkedKey != nil {
		it.log.feed.owner.finished(it, now)
		return
	}
	it.log.finish(it)
	e.release(it)
}

// drop removes an unfinished item, and leaves it to the broker.
func (e *Engine) drop(it *item) {
	if it.log.feed.Lossy {
		e.counters.Gaps++
	}
	it.log.entryOf(it).item = nil
	e.release(it)
}

func (e *Engine) release(it *item) {
	if it.queue != nil {
		it.queue.remove(it)
	}
	it.log.unfinished--
	it.log.freeIfOver()
	it.log.feed.held.add(-1, -it.size)
	if t := it.trouble; t != nil {
		delete(e.troubled, it)
		if t.left != nil {
			close(t.left)
		}
	}
	e.spares.put(it)
}
