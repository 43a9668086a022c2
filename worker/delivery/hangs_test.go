package delivery

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

var timedOut = handlers.Result{Outcome: handlers.Failed, Cause: "timeout"}

// takes makes each call last as long as its message says, unless it times out or is cut off.
func takes(w *world, cuts *atomic.Int32, length func(*message.Decoded) time.Duration) {
	w.whole = func(call *handlers.Call) bool {
		var longest time.Duration
		for _, m := range call.Messages {
			longest = max(longest, length(m))
		}
		cut := make(chan struct{})
		call.Cutoff.Watch(handlers.CloserFunc(func() { close(cut) }))
		defer call.Cutoff.Unwatch()
		select {
		case <-time.After(longest):
			call.SetAll(done)
		case <-time.After(time.Until(call.Deadline)):
			call.SetAll(timedOut)
		case <-cut:
			cuts.Add(1)
			call.SetAll(handlers.Interruption)
		}
		return true
	}
}

// between is long for the messages numbered from first up to end.
func between(first, end int, long time.Duration) func(*message.Decoded) time.Duration {
	return func(m *message.Decoded) time.Duration {
		if n := int(m.Position.Offset); n >= first && n < end {
			return long
		}
		return 10 * time.Millisecond
	}
}

func ownKey(i int) int { return i }

func TestAsManyHangingKeysAsCallsHoldUpNoOther(t *testing.T) {
	for name, scene := range map[string]struct {
		before, hanging int
		pause           time.Duration
	}{
		"as many":                  {10, 8, time.Second},
		"many more":                {10, 12, 7 * time.Second},
		"before the first success": {0, 8, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				takes(w.withParking(), new(atomic.Int32), between(scene.before, scene.before+scene.hanging, time.Hour))
				w.publishKeyed(scene.before, ownKey)
				r := w.start(`{"concurrency": 8, "retry": {"onExhausted": "block"}}`)
				defer r.crash()
				time.Sleep(time.Second)
				w.publishKeyed(scene.hanging, ownKey)
				time.Sleep(scene.pause)
				// The keys go on hanging through their retries, also while nothing else arrives.
				for round := 1; round <= 8; round++ {
					w.publishKeyed(100, ownKey)
					time.Sleep(5 * time.Second)
					assert.Equal(t, scene.before+100*round, w.succeeded(), "round %d", round)
					time.Sleep(time.Duration(round) * 17 * time.Second)
				}
				assert.Equal(t, 8, w.mostCallsSoFar())
			})
		})
	}
}

func TestACallIsCutOffOnlyOnceAndSpendsNoAttempt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var cuts atomic.Int32
		takes(w.withParking(), &cuts, between(10, 18, 20*time.Second))
		w.publishKeyed(3000, ownKey)
		r := w.start(`{"concurrency": 8, "retry": {"maxAttempts": 1}}`)
		defer r.crash()
		time.Sleep(12 * time.Second)
		assert.Equal(t, 2992, w.succeeded())
		time.Sleep(time.Minute)
		r.requireEmpty(t)
		assert.Zero(t, w.dead())
		assert.EqualValues(t, 4, cuts.Load())
		assert.Zero(t, w.count(func(r *record) bool { return r.attempts > 2 }))
	})
}

func TestASlowHandlerIsNotFlooded(t *testing.T) {
	for name, scene := range map[string]struct {
		from     int
		length   time.Duration
		mostCuts int32
	}{
		"always slow":   {0, 20 * time.Second, 0},
		"suddenly slow": {100, 20 * time.Second, 5},
		"hangs for all": {100, time.Hour, 15 * 60 / 4},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				var cuts atomic.Int32
				takes(w.withParking(), &cuts, between(scene.from, 2000, scene.length))
				w.publishKeyed(2000, ownKey)
				r := w.start(`{}`)
				time.Sleep(15 * time.Minute)
				r.crash()
				assert.LessOrEqual(t, cuts.Load(), scene.mostCuts)
				assert.Equal(t, 64, w.mostCalls)
				if scene.length < time.Minute {
					assert.Equal(t, 2000, w.succeeded())
				}
			})
		})
	}
}

func TestKeysThatHungBeforeAMoveLeaveCallsForOthersAfterIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		takes(w.withParking(), new(atomic.Int32), between(1, 21, time.Hour))
		w.publishKeyed(21, ownKey)
		const settings = `{"concurrency": 8, "retry": {"onExhausted": "block"}}`
		r := w.start(settings)
		for range 100 {
			w.publishKeyed(1, ownKey)
			time.Sleep(3 * time.Second)
		}
		r.drain(NoRepeats)
		time.Sleep(time.Hour)
		r = w.start(settings)
		defer r.crash()
		time.Sleep(5 * time.Second)
		w.publishKeyed(100, ownKey)
		time.Sleep(time.Second)
		assert.Equal(t, 201, w.succeeded())
	})
}

func TestAHandlerWhoseSlowCallsSucceedIsLeftAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var cuts atomic.Int32
		takes(w.withParking(), &cuts, func(m *message.Decoded) time.Duration {
			if m.Position.Offset%10 == 9 {
				return 8 * time.Second
			}
			return 10 * time.Millisecond
		})
		w.publishKeyed(4000, ownKey)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(9 * time.Second)
		beforeTheFirstAnswer := cuts.Load()
		assert.LessOrEqual(t, beforeTheFirstAnswer, int32(5))
		time.Sleep(5 * time.Minute)
		w.publishKeyed(2000, ownKey)
		time.Sleep(2 * time.Minute)
		r.requireEmpty(t)
		assert.Equal(t, beforeTheFirstAnswer, cuts.Load())
	})
}

func TestHalfOfTheCallsAreFreedOnceOneHasTimedOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var cuts atomic.Int32
		takes(w.withParking(), &cuts, between(10, 75, time.Hour))
		w.publishKeyed(11, ownKey)
		defer w.start(`{"retry": {"schedule": ["1h"]}}`).crash()
		time.Sleep(time.Minute)
		w.publishKeyed(500, ownKey)
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 32, cuts.Load())
		assert.Equal(t, 446, w.succeeded())
	})
}

func TestACutMakesNoDeadLetterOfAMessageThatWouldSucceed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		takes(w.withParking(), new(atomic.Int32), between(10, 18, 8*time.Second))
		w.publishKeyed(100, ownKey)
		defer w.start(`{"concurrency": 8, "retry": {"giveUpAfter": "20s"}}`).crash()
		time.Sleep(time.Minute)
		assert.Zero(t, w.dead())
		assert.Equal(t, 100, w.succeeded())
	})
}

func TestKeysThatHangFromTheStartHoldUpNoLaterArrival(t *testing.T) {
	for _, pause := range []time.Duration{3 * time.Second, 8 * time.Second, 20 * time.Second} {
		inWorld(t, func(t *testing.T, w *world) {
			takes(w.withParking(), new(atomic.Int32), between(0, 200, time.Hour))
			w.publishKeyed(200, ownKey)
			defer w.start(`{}`).crash()
			time.Sleep(pause)
			w.publishKeyed(20, ownKey)
			time.Sleep(5 * time.Second)
			assert.Equal(t, 20, w.succeeded(), "after %s", pause)
		})
	}
}

func TestTheFirstCallForAParkedMessageIsNoHang(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer = slowly(3 * time.Second)
		w.ahead, w.deliveryLimit = true, 5
		w.publish(5, 1)
		for range 2 {
			r := w.start(`{}`)
			time.Sleep(time.Second)
			r.crash()
		}
		assert.Equal(t, 5, w.acked())
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Second)
		assert.Equal(t, Flowing, r.Status().Health, r.Status().Reason)
	})
}
