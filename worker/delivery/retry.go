package delivery

import (
	"cmp"
	"math/rand/v2"
	"time"

	"subfleet/api/wire"
	"subfleet/handlers"
)

const (
	// A letter that still fails must not hold up its key's live messages for
	// the whole retry schedule. It stays a dead letter anyway.
	redriveAttempts = 3
	redrivePause    = time.Second

	maxLoggedAttempts = 10
	// Overload is blamed on a message only after this many refusals.
	overloadStreak = 5
)

// trouble is the record of a message that has not gone well.
type trouble struct {
	attempts   int
	attemptLog []wire.Attempt
	last       handlers.Result
	// lastCall is how long its last call took.
	lastCall time.Duration
	// since is when its first call that failed began.
	since   time.Time
	retryAt time.Time
	// batchLimit is the largest batch that it may join, or 0 for any.
	batchLimit int
	// unavailable counts such answers; the last came at unavailableAt.
	unavailable   int
	unavailableAt time.Time
	// waits counts the answers of Waiting.
	waits int
	// blamed means that the fault lies with the message, and not with an outage.
	blamed bool
	// awaitsProbe means that it is tried again as a probe, or after one succeeded.
	awaitsProbe bool
	// undeliverable means that no call can be made for it.
	undeliverable bool
	// givenUp means that it is to be stored as a dead letter.
	givenUp bool
	// unsaved means that it has failed since it was read from the parking store.
	unsaved bool
	// skipped means that an operator wants it to be a dead letter. If one waits
	// for that, left is closed when the message leaves the engine.
	skipped bool
	left    chan struct{}
}

func (e *Engine) troubleOf(it *item) *trouble {
	if it.trouble == nil {
		it.detach()
		it.trouble = &trouble{}
		e.troubled[it] = struct{}{}
	}
	return it.trouble
}

// slow reports whether there was a call that failed and took long to do so.
func (t *trouble) slow() bool { return t != nil && t.lastCall >= parkAfter }

// record notes the result of a call that ran from began to now.
func (t *trouble) record(result handlers.Result, began, now time.Time) {
	result.Cause = cmp.Or(result.Cause, "the handler failed")
	t.last, t.lastCall, t.awaitsProbe, t.retryAt, t.unsaved = result, now.Sub(began), false, time.Time{}, true
	if t.since.IsZero() {
		t.since = began
	}
	kept := t.attemptLog[max(0, len(t.attemptLog)+1-maxLoggedAttempts):]
	t.attemptLog = append(kept, wire.Attempt{Time: began, Answer: answer(result), Duration: t.lastCall.Round(time.Microsecond).String()})
}

// fail plans what follows a result other than Done, of a call that ran from
// began to now. inCrowd means that another message may be to blame.
func (e *Engine) fail(it *item, result handlers.Result, inCrowd bool, began, now time.Time) {
	t := e.troubleOf(it)
	if t.since.IsZero() && it.parkedKey == nil {
		e.outage.failedInARow++
		e.firstFailures++
	}
	t.record(result, began, now)
	if t.skipped {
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
		t.blamed = true
		e.retryAfter(it, e.probePause(t.waits), now)
		return
	}
	if result.Outcome == handlers.Unavailable {
		othersSucceed := t.unavailable > 0 && e.outage.healthySince(t.unavailableAt)
		t.unavailable++
		t.unavailableAt = now
		if !othersSucceed || result.Overloaded {
			t.awaitsProbe, t.blamed = true, t.blamed || othersSucceed && t.unavailable >= overloadStreak
			e.retryAfter(it, e.probePause(t.unavailable), now)
			return
		}
	}
	t.attempts++
	t.blamed = true
	if rejected && e.Settings.Retry.OnRejected != "retry" || e.exhausted(it) && !inCrowd {
		t.awaitsProbe = !e.giveUp(it)
		return
	}
	if e.exhausted(it) {
		t.batchLimit = 1
	}
	e.retryAfter(it, max(e.retryPause(it), min(result.RetryAfter, maxRetryAfter)), now)
}

// retryAfter sets the time of the next call, or of giving up if that comes first.
func (e *Engine) retryAfter(it *item, pause time.Duration, now time.Time) {
	if expiry, expires := e.expiryOf(it.received); expires && expiry.After(now) {
		pause = min(pause, expiry.Sub(now))
	}
	it.trouble.retryAt = now.Add(pause)
}

// retryPause is the pause after the item's last attempt.
func (e *Engine) retryPause(it *item) time.Duration {
	retry, attempts := e.Settings.Retry, it.trouble.attempts
	pause := backoff(retry.Backoff.Std(), retry.MaxBackoff.Std(), attempts)
	if len(retry.Schedule) > 0 {
		pause = retry.Schedule[min(attempts, len(retry.Schedule))-1].Std()
	}
	if it.log.feed.Redrive {
		return min(pause, redrivePause)
	}
	return pause
}

func (e *Engine) exhausted(it *item) bool {
	retry := e.Settings.Retry
	if len(retry.Schedule) > 0 {
		retry.MaxAttempts = len(retry.Schedule) + 1
	}
	if it.log.feed.Redrive {
		return it.trouble.attempts >= min(retry.MaxAttempts, redriveAttempts)
	}
	return retry.OnExhausted != "block" && it.trouble.attempts >= retry.MaxAttempts
}

// expiryOf returns when delivery.retry.giveUpAfter ends the retries of a message.
func (e *Engine) expiryOf(received time.Time) (at time.Time, expires bool) {
	age := e.Settings.Retry.GiveUpAfter.Std()
	return received.Add(age), age > 0
}

// expired reports whether an item that waits for a retry is too old for it.
// If it will be, the engine looks again at that time.
func (e *Engine) expired(it *item, now time.Time) bool {
	at, expires := e.expiryOf(it.received)
	if !expires || it.trouble.retryAt.IsZero() {
		return false
	}
	if !at.After(now) {
		return true
	}
	if e.nextExpiry.IsZero() || at.Before(e.nextExpiry) {
		e.nextExpiry = at
	}
	e.wakeAt(e.nextExpiry)
	return false
}

// giveUpExpired reaches the items that wait for a probe, which may be long in coming.
func (e *Engine) giveUpExpired(now time.Time) {
	switch {
	case e.nextExpiry.IsZero():
	case e.nextExpiry.After(now):
		e.wakeAt(e.nextExpiry)
	default:
		e.nextExpiry = time.Time{}
		for it := range e.troubled {
			if q := it.queue; q != nil && q.head == it && q.busy == 0 && q.behind == nil && e.expired(it, now) {
				e.reschedule(q, now)
			}
		}
	}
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
