package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"subfleet/handlers"
	"subfleet/message"
	"subfleet/message/decoders"
)

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) })
}

func slowly(pause time.Duration) func(*message.Decoded) handlers.Result {
	return func(*message.Decoded) handlers.Result {
		time.Sleep(pause)
		return done
	}
}

func only(id string, result handlers.Result) func(*message.Decoded) handlers.Result {
	return func(m *message.Decoded) handlers.Result {
		if m.ID == id {
			return result
		}
		return done
	}
}

// until answers with result for the given time, and with done afterwards.
func until(pause time.Duration, result handlers.Result) func(*message.Decoded) handlers.Result {
	end := time.Now().Add(pause)
	return func(*message.Decoded) handlers.Result {
		if time.Now().Before(end) {
			return result
		}
		return done
	}
}

func TestCallsInFlight(t *testing.T) {
	for settings, want := range map[string]int{
		`{}`:                     10,
		`{"concurrency": 4}`:     4,
		`{"ordering": "none"}`:   64,
		`{"ordering": "strict"}`: 1,
		`{"key": "json.n % 5"}`:  5,
		`{"ordering": "none", "concurrency": 150}`: 150,
	} {
		t.Run(settings, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.answer = slowly(time.Millisecond)
				w.publish(200, 10)
				r := w.start(settings)
				defer r.crash()
				time.Sleep(time.Second)
				assert.Equal(t, 200, w.acked())
				assert.Equal(t, want, w.mostCalls)
			})
		})
	}
}

func TestAFailingMessageHoldsOnlyItsKeyAndThenIsADeadLetter(t *testing.T) {
	for _, ahead := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.ahead, w.answer = ahead, only("0", failed)
			w.publish(6000, 4)
			r := w.start(`{}`)
			defer r.crash()

			time.Sleep(5 * time.Second)
			assert.Equal(t, 4500, w.succeeded(), "the other keys go on, past the window")
			assert.Equal(t, map[bool]int{false: 3000, true: 4500}[ahead], w.acked())
			blocked := r.Status().Blocked
			require.Len(t, blocked, 1)
			assert.Equal(t, Blocked{ID: "0", Key: "k0", Since: blocked[0].Since, Attempts: 5, LastAnswer: "HTTP 500"}, blocked[0])

			time.Sleep(10 * time.Second)
			assert.Equal(t, Stalled, r.Status().Health)

			time.Sleep(3 * time.Minute)
			assert.Equal(t, 6000, w.acked())
			require.Len(t, w.letters, 1)
			assert.Equal(t, 10, w.letters[0].Attempts)
			assert.Equal(t, Status{Counters: Counters{Delivered: 5999, DeadLetters: 1, Failures: 10}}, r.Status())
		})
	}
}

func TestABlockingMessageStaysUntilItIsSkipped(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = only("2", failed)
		w.publish(10, 1)
		r := w.start(`{"retry": {"maxAttempts": 2, "onExhausted": "block"}}`)
		defer r.crash()
		time.Sleep(time.Hour)
		assert.Equal(t, 2, w.acked())

		assert.ErrorIs(t, r.Skip(t.Context(), func(id string) bool { return id == "3" }), ErrNotBlocking)
		require.NoError(t, r.Skip(t.Context(), func(id string) bool { return id == "2" }))
		assert.Equal(t, 1, w.dead())
		time.Sleep(time.Second)
		assert.Equal(t, 10, w.acked())
		assert.Equal(t, "skipped", w.letters[0].Cause)
	})
}

func TestAnOutageGetsPacedProbesAndMakesNoDeadLetter(t *testing.T) {
	for _, keys := range []int{1, 500} {
		inWorld(t, func(t *testing.T, w *world) {
			w.answer = until(10*time.Minute, unavailable)
			w.publish(3000, keys)
			r := w.start(`{"retry": {"maxAttempts": 1}}`)
			defer r.crash()

			time.Sleep(2 * time.Second)
			assert.Equal(t, Retrying, r.Status().Health)
			assert.Contains(t, r.Status().Reason, "HTTP 503")
			time.Sleep(9 * time.Minute)
			assert.Equal(t, Stalled, r.Status().Health)
			assert.Less(t, w.callCount(), 64+8+130)

			time.Sleep(time.Minute + maxProbePause)
			assert.Equal(t, 3000, w.acked())
			assert.Zero(t, w.dead())
		})
	}
}

func TestAMessageThatAloneIsUnavailableSpendsAttempts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = only("0", unavailable)
		w.publish(1, 1)
		r := w.start(`{"ordering": "none", "retry": {"maxAttempts": 3}}`)
		defer r.crash()
		time.Sleep(time.Hour)
		assert.Zero(t, w.dead(), "with no other message, the handler may be down")
		for range 200 {
			w.publish(1, 1)
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, 1, w.dead())
		assert.Equal(t, 201, w.acked())
	})
}

func TestAnOverloadedHandlerMakesNoDeadLetter(t *testing.T) {
	for _, perSecond := range []int{1, 10, 100} {
		inWorld(t, func(t *testing.T, w *world) {
			capacity := rate.NewLimiter(rate.Limit(perSecond), perSecond)
			w.answer = func(*message.Decoded) handlers.Result {
				time.Sleep(5 * time.Millisecond)
				return map[bool]handlers.Result{true: done, false: unavailable}[capacity.Allow()]
			}
			w.publish(1500, 1500)
			r := w.start(`{}`)
			defer r.crash()
			time.Sleep(time.Hour)
			assert.Equal(t, 1500, w.succeeded(), "at %d a second", perSecond)
		})
	}
}

func TestManyMessagesThatAreAlwaysUnavailableDoNotHoldUpTheRest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = func(m *message.Decoded) handlers.Result {
			time.Sleep(5 * time.Millisecond)
			return map[bool]handlers.Result{true: unavailable, false: done}[m.Position.Offset < 200]
		}
		w.publish(5200, 5200)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(30 * time.Second)
		assert.Equal(t, 5000, w.succeeded())
	})
}

func TestRetryAfterPausesTheSubscriber(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = until(time.Second, handlers.Result{Outcome: handlers.Unavailable, Cause: "HTTP 429", RetryAfter: time.Minute})
		w.publish(50, 50)
		r := w.start(`{"concurrency": 1}`)
		defer r.crash()
		time.Sleep(59 * time.Second)
		assert.Equal(t, 1, w.callCount())
		time.Sleep(2 * time.Second)
		assert.Equal(t, 50, w.acked())
	})
}

func TestTheStallGuardKeepsTheBacklogOutOfDeadLetters(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = until(time.Hour, rejected)
		w.publish(2000, 300)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(59 * time.Minute)
		assert.Equal(t, 100, w.dead())
		status := r.Status()
		assert.Equal(t, Stalled, status.Health)
		assert.Contains(t, status.Reason, "maxConsecutiveDeadLetters")
		assert.NotContains(t, status.Reason, rejected.Detail)

		time.Sleep(2 * time.Minute)
		assert.Equal(t, 2000, w.acked())
		assert.Equal(t, 100, w.dead())
	})
}

func TestAFailingExpressionMakesDeadLettersUpToTheGuard(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(50, 50)
		r := w.start(`{"filter": "json.typo > 1", "maxConsecutiveDeadLetters": 20}`)
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Zero(t, w.callCount())
		assert.Equal(t, 20, w.dead())
		assert.Equal(t, "delivery.filter failed", w.letters[0].Cause)
		assert.Equal(t, Stalled, r.Status().Health)
	})
}

func TestAMessageStaysUnacknowledgedWhileItsDeadLetterCannotBeStored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		w.storeError = func() error { return map[bool]error{false: errors.New("disk full")}[mended.Load()] }
		w.answer = only("0", rejected)
		w.publish(3, 1)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Zero(t, w.acked())
		assert.Contains(t, r.Status().Reason, "disk full")
		mended.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, 3, w.acked())
		assert.Equal(t, 3, w.callCount())
	})
}

func TestAStoreErrorIsForgottenWithItsPartition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeError = func() error { return errors.New("disk full") }
		w.answer = only("0", rejected)
		w.publish(2, 2)
		r := w.start(`{}`)
		defer r.crash()
		time.Sleep(time.Second)
		require.Equal(t, Stalled, r.Status().Health)
		r.feed.Revoke([]int32{0}, false)
		time.Sleep(time.Minute)
		assert.Equal(t, Flowing, r.Status().Health)
	})
}

func TestOneBadMessageDoesNotTakeItsBatchWithIt(t *testing.T) {
	for _, result := range []handlers.Result{{Outcome: handlers.BatchRejected, Cause: "constraint"}, failed} {
		for _, keys := range []int{1, 100} {
			inWorld(t, func(t *testing.T, w *world) {
				w.whole = func(call *handlers.Call) bool {
					call.SetAll(result)
					return slices.ContainsFunc(call.Messages, func(m *message.Decoded) bool { return m.ID == "61" })
				}
				w.publish(100, keys)
				r := w.start(`{"batch": {"maxWait": "1s"}, "retry": {"maxAttempts": 2}}`)
				defer r.crash()
				time.Sleep(time.Hour)
				assert.Equal(t, 99, w.succeeded())
				require.Len(t, w.letters, 1)
				assert.Equal(t, "61", w.letters[0].ID)
			})
		}
	}
}

func TestBatchLimits(t *testing.T) {
	for settings, want := range map[string][]int{
		`{"maxMessages": 4, "maxWait": "1s"}`: {4, 4, 2},
		`{"maxBytes": 21, "maxWait": "1s"}`:   {3, 3, 3, 1},
		`{"maxWait": "1s"}`:                   {10},
		`{}`:                                  {1, 1, 1, 1, 1, 1, 1, 1, 1, 1},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			var sizes []int
			w.whole = func(call *handlers.Call) bool {
				sizes = append(sizes, len(call.Messages))
				return false
			}
			r := w.start(`{"concurrency": 1, "batch": ` + settings + `}`)
			for range 10 {
				w.publish(1, 1)
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Second)
			r.crash()
			assert.Equal(t, want, sizes, settings)
		})
	}
}

func TestFilteredMessagesAreAcknowledgedWithoutACall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(5000, 10)
		for _, r := range w.log[:4999] {
			r.unwanted = true
		}
		r := w.start(`{"filter": "json.n == 4999", "batch": {}}`)
		defer r.crash()
		time.Sleep(time.Second)
		assert.Equal(t, 5000, w.acked())
		assert.Equal(t, 1, w.callCount())
		assert.EqualValues(t, 4999, r.Status().Filtered)
	})
}

func TestTheRateLimitIsDividedAmongReplicas(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(1000, 100)
		r := w.start(`{"rateLimit": 100}`, func(o *Options) { o.Replicas = 2 })
		defer r.crash()
		time.Sleep(10 * time.Second)
		assert.InDelta(t, 500, w.succeeded(), 3)
	})
}

func TestAnOversizedMessageIsADeadLetter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(12, 1)
		r := w.start(`{"maxMessageBytes": 7}`)
		defer r.crash()
		time.Sleep(time.Second)
		assert.Equal(t, 10, w.succeeded())
		require.Len(t, w.letters, 2)
		assert.Contains(t, w.letters[0].Detail, "delivery.maxMessageBytes")
	})
}

func TestDeadHandlersLeaveMemoryForAHealthySubscriber(t *testing.T) {
	inWorld(t, func(t *testing.T, healthy *world) {
		memory := NewMemory(8 << 20)
		shared := func(o *Options) { o.Memory = memory }
		body := bytes.Repeat([]byte("x"), 64<<10)
		var runs []*run
		for range 4 {
			w := newWorld(t)
			w.answer = until(time.Hour, unavailable)
			w.publish(1000, 1000)
			for _, r := range w.log {
				r.Body = body
			}
			runs = append(runs, w.start(`{}`, shared))
			synctest.Wait()
		}
		healthy.publish(2000, 100)
		runs = append(runs, healthy.start(`{}`, shared))
		time.Sleep(time.Minute)
		assert.Equal(t, 2000, healthy.acked())
		assert.Less(t, memory.Used(), int64(9<<20))
		for _, r := range runs {
			r.cut()
			r.Close()
		}
		assert.Zero(t, memory.Used())
	})
}

func TestNoCallStartsAfterTheHandlerSaidStop(t *testing.T) {
	for stop, want := range map[handlers.Stop]int{handlers.StopNow: 3, handlers.StopAfterBatch: 10} {
		inWorld(t, func(t *testing.T, w *world) {
			w.answer = slowly(time.Millisecond)
			w.whole = func(call *handlers.Call) bool {
				if call.Messages[0].ID == "2" {
					call.Stop = stop
				}
				return false
			}
			w.publish(10, 1)
			heard := make(chan handlers.Stop, 1)
			r := w.start(`{}`, func(o *Options) { o.OnStop = func(stop handlers.Stop) { heard <- stop } })
			assert.Equal(t, stop, <-heard)
			r.drain(Received)
			assert.Equal(t, want, w.callCount())
			assert.Equal(t, want, w.acked())
		})
	}
}

func TestNoCallStartsOnceItIsNotAllowed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = slowly(time.Second)
		w.publish(10, 1)
		end := time.Now().Add(2500 * time.Millisecond)
		r := w.start(`{}`, func(o *Options) { o.Allowed = end.After })
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Equal(t, 3, w.callCount())
	})
}

func TestADrainDoesNotWaitForARetryBeyondItsTimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answer = only("0", failed)
		w.publish(10, 10)
		r := w.start(`{"retry": {"backoff": "1m"}}`)
		time.Sleep(time.Second)
		began := time.Now()
		r.drain(NoRepeats)
		assert.Less(t, time.Since(began), time.Second)
		assert.Equal(t, 5, w.acked(), "only the other partition")
	})
}

// lateDecoder is unavailable until a given time.
type lateDecoder struct{ from time.Time }

func (d lateDecoder) Decode(_ context.Context, in decoders.Input) (decoders.Output, error) {
	if time.Now().Before(d.from) {
		return decoders.Output{}, fmt.Errorf("registry: %w", decoders.ErrUnavailable)
	}
	return decoders.Output{Data: fmt.Appendf(nil, `{"inner":%s}`, in.Data), Type: decoders.JSONType}, nil
}

func (lateDecoder) Close() {}

func TestMessagesWaitForTheDecoderAndExpressionsSeeItsOutput(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(10, 2)
		r := w.start(`{"filter": "json.inner.n >= 0"}`, func(o *Options) { o.Steps.Decoder = lateDecoder{time.Now().Add(time.Minute)} })
		defer r.crash()
		time.Sleep(30 * time.Second)
		assert.Contains(t, r.Status().Reason, "registry")
		time.Sleep(time.Minute)
		assert.Equal(t, 10, w.succeeded())
		assert.Equal(t, Flowing, r.Status().Health)
	})
}

// serialServer answers the calls of one connection in turn, after one round trip.
type serialServer struct {
	*world
	roundTrip, service time.Duration
	pipelined          atomic.Int64
}

func (*serialServer) CanPipeline() bool { return true }

func (s *serialServer) Handle(ctx context.Context, call *handlers.Call) {
	time.Sleep(s.roundTrip + s.service)
	s.world.Handle(ctx, call)
}

func (s *serialServer) HandleAll(ctx context.Context, calls []handlers.Call) {
	s.pipelined.Add(int64(len(calls)))
	time.Sleep(s.roundTrip + time.Duration(len(calls))*s.service)
	for i := range calls {
		s.world.Handle(ctx, &calls[i])
	}
}

func TestOnlyAFastHandlerIsPipelined(t *testing.T) {
	const messages = 3 * tuningCalls
	for service, bounds := range map[time.Duration][2]int64{
		10 * time.Microsecond: {messages / 2, messages},
		2 * time.Millisecond:  {1, messages / 10},
		10 * time.Millisecond: {0, 0},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			server := &serialServer{world: w, roundTrip: 200 * time.Microsecond, service: service}
			w.publish(messages, 100)
			r := w.start(`{}`, func(o *Options) { o.Handler = server })
			defer r.crash()
			time.Sleep(time.Minute)
			assert.Equal(t, messages, w.acked())
			assert.GreaterOrEqual(t, server.pipelined.Load(), bounds[0], service)
			assert.LessOrEqual(t, server.pipelined.Load(), bounds[1], service)
		})
	}
}
