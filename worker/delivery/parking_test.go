package delivery

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/handlers"
	"subfleet/message"
)

var overloaded = handlers.Result{Outcome: handlers.Unavailable, Cause: "HTTP 503", Overloaded: true}

// onEachBroker runs a test with parking, on each way of acknowledging.
func onEachBroker(t *testing.T, test func(*testing.T, *world)) {
	for name, adjust := range map[string]func(*world){
		"partitions":          func(w *world) { w.byPartition, w.window = true, 1<<30 },
		"single acks":         func(w *world) { w.ahead, w.window, w.enforcesWindow = true, 1024, true },
		"cumulative and tiny": func(w *world) { w.window, w.enforcesWindow = 20, true },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				adjust(w.withParking())
				test(t, w)
			})
		})
	}
}

// sickKey gives the key k0 that answer until mended is set.
func sickKey(mended *atomic.Bool, answer func() handlers.Result) func(*message.Decoded) handlers.Result {
	return func(m *message.Decoded) handlers.Result {
		time.Sleep(time.Millisecond)
		if string(m.Key) == "k0" && !mended.Load() {
			return answer()
		}
		return done
	}
}

func TestABusyKeyThatFailsOrHangsHoldsUpNoOther(t *testing.T) {
	for name, answer := range map[string]func() handlers.Result{
		"fails":      func() handlers.Result { return failed },
		"overloaded": func() handlers.Result { return overloaded },
		"hangs":      func() handlers.Result { time.Sleep(30 * time.Second); return done },
	} {
		t.Run(name, func(t *testing.T) {
			onEachBroker(t, func(t *testing.T, w *world) {
				var mended atomic.Bool
				w.answer = sickKey(&mended, answer)
				w.publishKeyed(3000, func(i int) int { return i % 2 * (1 + i%50) })
				r := w.start(`{}`)
				defer r.crash()
				time.Sleep(5 * time.Second)
				assert.Equal(t, 1500, w.succeeded())
				assert.Equal(t, 3000, w.acked())
				assert.Equal(t, 1500, r.Status().Parked)

				mended.Store(true)
				time.Sleep(time.Minute)
				r.requireEmpty(t)
				assert.Zero(t, w.repeated())
			})
		})
	}
}

func TestAKeyReturnsToMemoryWhileItsMessagesKeepComing(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		w.answer = sickKey(&mended, func() handlers.Result { return failed })
		r := w.start(`{"retry": {"schedule": ["3s"]}}`)
		defer r.crash()
		flow := func(steps int) {
			for range steps {
				w.publish(2, 2)
				time.Sleep(10 * time.Millisecond)
			}
		}
		flow(200)
		mended.Store(true)
		flow(300)
		parked := w.parked.parkedSoFar()
		assert.Greater(t, parked, 200)
		flow(100)
		assert.Equal(t, parked, w.parked.parkedSoFar())
		time.Sleep(time.Second)
		r.requireEmpty(t)
	})
}

func TestHealthyMessagesAreNeverParked(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		w.answer = slowly(3 * time.Second)
		w.publishKeyed(1500, func(i int) int { return i % 2 * i })
		for range 5 {
			r := w.start(`{"drainTimeout": "1h"}`)
			time.Sleep(20 * time.Second)
			r.drain(NoRepeats)
		}
		assert.Positive(t, w.acked())
		assert.Zero(t, w.parked.writes)
	})
}

func TestGoodMessagesPassAWindowFullOfRetries(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer = func(m *message.Decoded) handlers.Result {
			return map[bool]handlers.Result{true: failed, false: done}[m.Position.Offset < 1500]
		}
		w.publish(2000, 2000)
		r := w.start(`{"ordering": "none", "retry": {"backoff": "1h", "maxBackoff": "1h"}}`)
		defer r.crash()
		time.Sleep(5 * time.Second)
		assert.Equal(t, 500, w.succeeded())
		status := r.Status()
		assert.Equal(t, []int{1500, 1500}, []int{status.Parked, status.BlockedKeys})
	})
}

func TestABacklogIsNotCopiedWhereNothingCouldPassIt(t *testing.T) {
	const backlog, window = 3000, 32
	for name, scene := range map[string]struct {
		settings   string
		keys, most int
		answer     handlers.Result
	}{
		"an outage":        {`{}`, 100, 0, unavailable},
		"overload":         {`{}`, 100, 0, overloaded},
		"strict":           {`{"ordering": "strict", "retry": {"schedule": ["2h"]}}`, 100, 1, failed},
		"one key":          {`{"retry": {"schedule": ["2h"]}}`, 1, loneKeyWindows * window, failed},
		"every call fails": {`{"retry": {"schedule": ["2h"]}}`, backlog, 13 * window, failed},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.withParking().answer = until(time.Hour, scene.answer)
				w.ahead, w.window, w.enforcesWindow = true, window, true
				w.publish(backlog, scene.keys)
				r := w.start(scene.settings, func(o *Options) { o.Window = window })
				defer r.crash()
				time.Sleep(time.Hour - time.Second)
				assert.LessOrEqual(t, w.parked.parkedSoFar(), scene.most)
				assert.Equal(t, Stalled, r.Status().Health)
				time.Sleep(3 * time.Hour)
				r.requireEmpty(t)
			})
		})
	}
}

func TestKeysBehindTheOnlyKeySoFarAreReached(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		w.answer = sickKey(&mended, func() handlers.Result { return failed })
		w.publish(1500, 1)
		w.publishKeyed(100, ownKey)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(10 * time.Second)
		assert.Equal(t, 100, w.succeeded())
		mended.Store(true)
		time.Sleep(time.Minute)
		r.requireEmpty(t)
		assert.Zero(t, w.repeated())
	})
}

func TestFullParkingStopsReceivingAndSaysSo(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		w.answer = sickKey(&mended, func() handlers.Result { return failed })
		w.publish(1000, 2)
		r := w.start(`{"maxParkedBytes": "50KiB", "retry": {"onExhausted": "block"}}`)
		defer r.crash()
		time.Sleep(time.Minute)
		w.publish(10, 2)
		time.Sleep(time.Minute)
		assert.InDelta(t, 50<<10/(itemOverhead+16), w.inParking(), 2)
		assert.Equal(t, wire.ReasonParkingFull, r.Status().ReasonCode)
		mended.Store(true)
		time.Sleep(time.Hour)
		r.requireEmpty(t)
	})
}

func TestNothingIsAcknowledgedOrPassedWhileParkingFails(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		var mended, away atomic.Bool
		w.answer = sickKey(&mended, func() handlers.Result { return failed })
		w.parked.fault = func() storeFault { return map[bool]storeFault{true: refused}[away.Load()] }
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Second)
		away.Store(true)
		w.publish(10, 2)
		time.Sleep(time.Minute)
		assert.Equal(t, 5, w.succeeded())
		assert.Equal(t, wire.ReasonDatabaseError, r.Status().ReasonCode)
		away.Store(false)
		mended.Store(true)
		time.Sleep(time.Minute)
		r.requireEmpty(t)
	})
}

func TestADeliveryLimitDeletesNothingInAnOutage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer = until(time.Hour, unavailable)
		w.ahead, w.window, w.enforcesWindow, w.deliveryLimit = true, 100, true, 1
		w.publish(1000, 50)
		for i := range 8 {
			r := w.start(`{}`)
			if i%2 == 0 {
				time.Sleep(2 * time.Second)
				r.crash()
			} else {
				time.Sleep(10 * time.Millisecond)
				r.drain(NoRepeats)
			}
		}
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Zero(t, r.Status().BlockedKeys)
		time.Sleep(time.Hour)
		r.requireEmpty(t)
	})
}

func TestAnOperatorRetriesAndSkipsParkedMessages(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		w.answer = sickKey(new(atomic.Bool), func() handlers.Result { return failed })
		w.publish(200, 2)
		r := w.start(`{"retry": {"schedule": ["10h", "10h"]}}`)
		defer r.crash()
		time.Sleep(time.Minute)
		w.parked.request(r, func(row *Parked) { row.RetryAt = time.Time{} })
		time.Sleep(time.Second)
		assert.Equal(t, 1, w.count(func(r *record) bool { return r.attempts == 2 }))

		w.parked.request(r, func(row *Parked) { row.RetryAt, row.Skip = time.Time{}, true })
		time.Sleep(time.Second)
		r.requireEmpty(t)
		require.Len(t, w.letters, 100)
		assert.Equal(t, "skipped", w.letters[0].Cause)
		assert.Len(t, w.letters[0].AttemptLog, 2)
	})
}

func TestParkedMessagesKeepTheirOrderWhenTheKeyIsEdited(t *testing.T) {
	onEachBroker(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		w.answer = sickKey(&mended, func() handlers.Result { return failed })
		w.publish(8, 2)
		r := w.start(`{"retry": {"schedule": ["1m"]}}`)
		time.Sleep(5 * time.Second)
		r.drain(NoRepeats)
		require.Equal(t, 4, w.inParking())

		mended.Store(true)
		w.publish(8, 2)
		r = w.start(`{"key": "json.n % 2"}`)
		defer r.crash()
		time.Sleep(2 * time.Minute)
		r.requireEmpty(t)
	})
}

func TestTheLaneOfAPartitionThatNobodyReadsIsAdopted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer, w.byPartition = until(time.Second, failed), true
		w.publish(2, 2)
		r := w.start(`{"retry": {"schedule": ["5s"]}}`)
		defer r.crash()
		time.Sleep(time.Second)
		r.feed.Revoke([]int32{1}, true)
		for range 2 {
			time.Sleep(strayAfter)
			assert.Equal(t, 1, w.inParking())
			r.Tend(map[string]int64{"orders/1": 0})
		}
		time.Sleep(time.Second)
		r.requireEmpty(t)
	})
}

func TestGiveUpAfterEndsAnyRetry(t *testing.T) {
	for _, result := range []handlers.Result{failed, unavailable, overloaded} {
		onEachBroker(t, func(t *testing.T, w *world) {
			w.answer = until(time.Hour, result)
			w.publish(10, 10)
			r := w.start(`{"retry": {"schedule": ["10h"], "onExhausted": "block", "giveUpAfter": "10m"}}`)
			time.Sleep(5 * time.Minute)
			r.drain(NoRepeats)
			r = w.start(`{"retry": {"schedule": ["10h"], "onExhausted": "block", "giveUpAfter": "10m"}}`)
			defer r.crash()
			time.Sleep(5*time.Minute - time.Second)
			assert.Zero(t, w.dead())
			time.Sleep(2 * time.Second)
			assert.Equal(t, 10, w.dead())
		})
	}
}

func TestKeysThatHangLeaveCallsForOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer = func(m *message.Decoded) handlers.Result {
			if m.Position.Offset < 40 {
				time.Sleep(30 * time.Second)
				return failed
			}
			return done
		}
		w.publish(41, 41)
		r := w.start(`{"concurrency": 8, "retry": {"schedule": ["3s"], "onExhausted": "block"}}`)
		defer r.crash()
		time.Sleep(10 * time.Minute)
		w.publishKeyed(100, func(i int) int { return i })
		time.Sleep(time.Second)
		assert.Equal(t, 101, w.succeeded())
	})
}

func TestCallsInFlightAdaptToALimitOnConnections(t *testing.T) {
	for _, keys := range []int{6, 200} {
		inWorld(t, func(t *testing.T, w *world) {
			var limit, open, refusals atomic.Int32
			limit.Store(4)
			w.withParking().answer = func(*message.Decoded) handlers.Result {
				defer open.Add(-1)
				if open.Add(1) > limit.Load() {
					refusals.Add(1)
					return overloaded
				}
				time.Sleep(150 * time.Millisecond)
				return done
			}
			w.publish(2000, keys)
			r := w.start(`{"retry": {"maxAttempts": 1}}`)
			defer r.crash()
			time.Sleep(30 * time.Second)
			assert.Greater(t, w.succeeded(), 700, "the server can take 800")
			assert.Less(t, refusals.Load(), int32(300))
			limit.Store(1000)
			time.Sleep(time.Minute)
			r.requireEmpty(t)
			assert.Zero(t, w.dead())
			assert.Equal(t, 64, r.concurrency())
		})
	}
}

func TestAnOutageListsNoMessageAsBlocked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withParking().answer = until(time.Hour, unavailable)
		w.publish(100, 100)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Minute)
		status := r.Status()
		assert.Equal(t, wire.ReasonHandlerUnavailable, status.ReasonCode)
		assert.Empty(t, status.Blocked)
		assert.Zero(t, status.BlockedKeys)

		_, id, _ := strings.Cut(strings.TrimSuffix(status.Detail, ")"), "message ")
		assert.NoError(t, r.Skip(t.Context(), func(found string) bool { return found == id }))
	})
}

func TestSubscribersThatCannotDeliverLeaveTheMemoryToOneThatCan(t *testing.T) {
	for name, healthyFor := range map[string]time.Duration{"dead from the start": 0, "dead later": 100 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, healthy *world) {
				memory, body := NewMemory(96<<20), bytes.Repeat([]byte("x"), 300_000)
				var runs []*run
				start := func(w *world) {
					w.withParking().publish(600, 600)
					w.ahead = true
					for _, r := range w.log {
						r.Body = body
					}
					runs = append(runs, w.start(`{}`, func(o *Options) { o.Memory = memory }))
				}
				for range 12 {
					w, end := newWorld(t), time.Now().Add(healthyFor)
					w.answer = func(*message.Decoded) handlers.Result {
						time.Sleep(50 * time.Millisecond)
						return map[bool]handlers.Result{true: done, false: unavailable}[time.Now().Before(end)]
					}
					start(w)
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(10 * time.Second)
				for _, r := range runs {
					select {
					case <-r.stopped:
						r.feed.Drain(NoRepeats)
						r.cut()
						r.connect()
					default:
					}
				}
				healthy.answer = slowly(100 * time.Millisecond)
				start(healthy)
				time.Sleep(2 * time.Second)
				for _, r := range runs {
					r.cut()
					r.Close()
				}
				assert.Equal(t, 64, healthy.mostCallsSoFar())
				assert.Zero(t, memory.Used())
			})
		})
	}
}

func TestABurstOfOneFailingKeyIsPassedInAStreamThatHasHadOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.ahead, w.window, w.enforcesWindow = true, 32, true
		w.withParking().publish(2, 2)
		r := w.start(`{}`)
		time.Sleep(time.Second)
		r.drain(NoRepeats)

		w.answer = sickKey(new(atomic.Bool), func() handlers.Result { return failed })
		w.publish(100, 1)
		w.publishKeyed(1, func(int) int { return 1 })
		r = w.start(`{"retry": {"schedule": ["2h"]}}`)
		defer r.crash()
		time.Sleep(5 * time.Second)
		assert.Equal(t, 3, w.succeeded())
	})
}
