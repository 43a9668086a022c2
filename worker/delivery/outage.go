package delivery

import (
	"sync/atomic"
	"time"

	"subfleet/handlers"
)

const (
	// outageStreak is how many calls in a row must be Unavailable before the
	// whole subscriber backs off. A handler that sheds a tenth of its load
	// reaches it once in a hundred million calls.
	outageStreak = 8
	// maxProbePause bounds how long a recovery goes unnoticed.
	maxProbePause = 5 * time.Second
	maxRetryAfter = time.Hour
)

// outage is what the engine knows of the handler's health. While the handler
// is down, or the stall guard is up, the only calls are paced probes.
type outage struct {
	down bool
	// streak counts Unavailable calls since the last other answer.
	streak int
	// deadInARow counts dead letters since the last success.
	deadInARow int
	// last is the answer behind the streak or the stall guard.
	last handlers.Result
	// lastUnavailable is the id of the message that last found the handler unavailable.
	lastUnavailable string

	probes        int
	probeAt       time.Time
	probeInFlight bool
	// lastSuccessBegan is when the newest successful call started.
	lastSuccessBegan time.Time
	lastDown         time.Time
	// usualCall is about how long a successful call takes.
	usualCall time.Duration
	// delivering means that there has been a success, and no outage since.
	// Drivers read it without the lock.
	delivering atomic.Bool

	// successes counts those of the broker's messages, and goodKeys holds the
	// last two keys among them. failedInARow counts the messages that have
	// failed since.
	successes    int64
	goodKeys     [2]keyHash
	failedInARow int
	// lastRecovery is when one of them last succeeded after it had failed.
	lastRecovery time.Time
}

func (o *outage) succeeded(it *item, now time.Time) {
	o.deadInARow = 0
	if !o.delivering.Load() {
		o.delivering.Store(true)
	}
	if it.parkedKey != nil || it.Redriven {
		return
	}
	if it.trouble != nil {
		o.lastRecovery = now
	}
	if o.successes == 0 {
		o.goodKeys[0] = it.keyHash
	}
	if o.successes == 0 || o.goodKeys[0] != it.keyHash {
		o.goodKeys = [2]keyHash{it.keyHash, o.goodKeys[0]}
	}
	o.successes++
	o.failedInARow = 0
}

// healthySince reports whether the handler has had successes and no outage since
// that time. One that is overloaded has both, and no message is to blame for it.
func (o *outage) healthySince(at time.Time) bool {
	return o.lastSuccessBegan.After(at) && o.lastDown.Before(at)
}

func (e *Engine) probing() bool { return e.outage.down || e.guarded() }

// guarded reports whether the stall guard forbids further dead letters.
func (e *Engine) guarded() bool {
	limit := e.Settings.MaxConsecutiveDeadLetters
	return limit > 0 && e.outage.deadInARow >= limit
}

// giveUp makes an item a dead letter to be, unless the stall guard forbids it.
func (e *Engine) giveUp(it *item) bool {
	if !it.log.feed.Redrive {
		e.outage.last = it.trouble.last
		if e.guarded() {
			return false
		}
		e.outage.deadInARow++
	}
	it.trouble.givenUp = true
	return true
}

// nextProbe returns the queue whose head is the next probe, if there is one.
// New messages go first, as they are the likeliest to differ from what failed.
func (e *Engine) nextProbe() *queue {
	if n := e.ready.Len(); n > 0 {
		return e.ready.queues[n-1].queue
	}
	if q := e.awaitingProbe.first(); q != nil && !q.head.trouble.undeliverable {
		return q
	}
	return nil
}

func (e *Engine) probePause(failures int) time.Duration {
	retry := e.Settings.Retry
	return backoff(min(retry.Backoff.Std(), maxProbePause), min(retry.MaxBackoff.Std(), maxProbePause), failures)
}

// observeAvailability starts, prolongs or ends an outage.
func (e *Engine) observeAvailability(c *caller, now time.Time) {
	o := &e.outage
	var succeeded, answered, unavailable, overloaded bool
	var retryAfter time.Duration
	for i := range c.results {
		switch result := &c.results[i]; result.Outcome {
		case handlers.Interrupted:
		case handlers.Unavailable:
			unavailable, o.last, o.lastUnavailable = true, *result, c.items[i].ID
			// One message that is always refused says nothing about the load.
			t := c.items[i].trouble
			overloaded = overloaded || result.Overloaded && (t == nil || !t.blamed)
			retryAfter = max(retryAfter, min(result.RetryAfter, maxRetryAfter))
		default:
			answered = true
			succeeded = succeeded || result.Outcome == handlers.Done
		}
	}
	if succeeded {
		o.lastSuccessBegan = later(o.lastSuccessBegan, c.started)
		o.probes = 0
		o.usualCall += (now.Sub(c.started) - o.usualCall) / time.Duration(min(o.successes+1, 16))
		e.raiseConcurrency(c.slots())
	}
	if overloaded {
		e.lowerConcurrency()
	}
	// An overload is an outage only if even a lone call is refused.
	if answered {
		o.streak = 0
	} else if unavailable && (!overloaded || e.callers.inFlight == 0) {
		o.streak++
	}
	// Only a probe ends an outage: other calls began before it did.
	begins := !o.down && o.streak >= outageStreak
	if c.probe {
		o.probeInFlight = false
		o.down = o.down && !answered
	}
	if begins || c.probe && !succeeded {
		o.probes++
		o.probeAt = later(o.probeAt, now.Add(e.probePause(o.probes)))
	}
	if retryAfter > 0 {
		o.probeAt = later(o.probeAt, now.Add(retryAfter))
	}
	if o.down = o.down || begins || retryAfter > 0; o.down {
		o.lastDown = now
		o.delivering.Store(false)
	}
}

// resumeAfterProbing lets the keys that awaited a probe go on once probing is over.
func (e *Engine) resumeAfterProbing(now time.Time) {
	for q := e.awaitingProbe.first(); q != nil && !e.probing(); q = e.awaitingProbe.first() {
		e.reschedule(q, now)
	}
}
