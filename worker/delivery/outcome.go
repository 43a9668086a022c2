package delivery

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"subfleet/handlers"
)

// redriveAttempts keeps a letter that still fails from holding up its key's
// live messages for the whole retry schedule. It stays a dead letter anyway.
const redriveAttempts = 3

// trouble is the record of a message that has not gone well.
type trouble struct {
	attempts int
	last     handlers.Result
	retryAt  time.Time
	// batchLimit is the largest batch that it may join, or 0 for any.
	batchLimit int
	// unavailable counts such answers; the last came at unavailableAt.
	unavailable   int
	unavailableAt time.Time
	// waits counts the answers of Waiting.
	waits int
	// awaitsProbe means that it is tried again as a probe, or after one succeeded.
	awaitsProbe bool
	// undeliverable means that no call can be made for it.
	undeliverable bool
	// givenUp means that it is to be stored as a dead letter.
	givenUp bool
	// skipped is closed when a message that an operator skipped leaves the engine.
	skipped chan struct{}
}

func (e *Engine) troubleOf(it *item) *trouble {
	if it.trouble == nil {
		it.detach()
		it.trouble = &trouble{}
		e.troubled[it] = struct{}{}
	}
	return it.trouble
}

// conclude acts on the results of a caller's job.
func (e *Engine) conclude(c *caller, now time.Time) {
	e.callers.inFlight -= c.slots()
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
	for i, it := range c.items {
		q, result := it.queue, &c.results[i]
		it.unhold()
		switch {
		case result.Outcome == handlers.Done && !q.broken:
			e.counters.Delivered++
			e.outage.deadInARow = 0
			e.finish(it, now)
		case it.abandoned():
			q.broken = true
			e.drop(it)
		case cancelled || result.Outcome == handlers.Interrupted:
			q.broken = true
		default:
			if suspects > 1 && result.Outcome != handlers.Unavailable && result.Outcome != handlers.Waiting {
				e.troubleOf(it).batchLimit = suspects / 2
			}
			// After a failure, the key's later messages repeat whatever their
			// result was, so that they first succeed in order.
			if !q.broken {
				e.fail(it, *result, suspects > 1, now)
				q.broken = result.Outcome != handlers.Rejected || !it.trouble.givenUp
			}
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
	}
}

// singlesOut reports whether a result shows that the handler told the messages
// of its batch apart.
func singlesOut(result handlers.Result) bool {
	return result.Outcome == handlers.Done || result.Outcome == handlers.Rejected
}

// fail plans what follows a result other than Done. inCrowd means that another
// message may be to blame.
func (e *Engine) fail(it *item, result handlers.Result, inCrowd bool, now time.Time) {
	t := e.troubleOf(it)
	result.Cause = cmp.Or(result.Cause, "the handler failed")
	t.last, t.awaitsProbe, t.retryAt = result, false, time.Time{}
	if t.skipped != nil {
		t.givenUp = true
		return
	}
	rejected := result.Outcome == handlers.Rejected || result.Outcome == handlers.BatchRejected
	if rejected && inCrowd {
		return
	}
	e.counters.Failures++
	// A redrive must end, and its letter stays stored anyway.
	if result.Outcome == handlers.Waiting && !it.log.feed.Redrive {
		t.waits++
		t.retryAt = now.Add(e.probePause(t.waits))
		return
	}
	if result.Outcome == handlers.Unavailable {
		othersSucceed := t.unavailable > 0 && e.outage.healthySince(t.unavailableAt)
		t.unavailable++
		t.unavailableAt = now
		if !othersSucceed {
			t.awaitsProbe, t.retryAt = true, now.Add(e.probePause(t.unavailable))
			return
		}
	}
	t.attempts++
	if rejected && e.Settings.Retry.OnRejected != "retry" || e.exhausted(it) && !inCrowd {
		t.awaitsProbe = !e.giveUp(it)
		return
	}
	if e.exhausted(it) {
		t.batchLimit = 1
	}
	pause := backoff(e.Settings.Retry.Backoff.Std(), e.Settings.Retry.MaxBackoff.Std(), t.attempts)
	t.retryAt = now.Add(max(pause, min(result.RetryAfter, maxRetryAfter)))
}

func (e *Engine) exhausted(it *item) bool {
	retry := e.Settings.Retry
	if it.log.feed.Redrive {
		return it.trouble.attempts >= min(retry.MaxAttempts, redriveAttempts)
	}
	return retry.OnExhausted != "block" && it.trouble.attempts >= retry.MaxAttempts
}

// backoff is the pause after the nth failure. It is a function of n alone, so
// that a waiting message needs no state of its own. Up to a fifth is added at
// random, which spreads messages that failed together.
func backoff(first, longest time.Duration, n int) time.Duration {
	pause := first
	for ; n > 1 && pause < longest; n-- {
		pause *= 2
	}
	return min(pause+rand.N(pause/5+1), max(first, longest))
}

// finish removes an item that needs nothing more, and has it acknowledged.
func (e *Engine) finish(it *item, now time.Time) {
	e.lastProgress = now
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
		if t.skipped != nil {
			close(t.skipped)
		}
	}
	e.spares.put(it)
}
