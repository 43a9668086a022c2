package delivery

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/message"
)

// dice is a seeded source that goroutines can share.
type dice struct {
	mu     sync.Mutex
	source *rand.Rand
}

func (d *dice) roll(sides int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(sides)
}

func pick[T any](d *dice, choices ...T) T { return choices[d.roll(len(choices))] }

// forEachSeed runs a scenario in fake time. The world checks on the way that
// nothing is acknowledged unfinished and that no key breaks its order.
func forEachSeed(t *testing.T, seeds int, scenario func(*testing.T, *dice)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { scenario(t, &dice{source: rand.New(rand.NewPCG(uint64(seed), 1))}) })
		})
	}
}

func randomSettings(d *dice, more string) string {
	return fmt.Sprintf(`{"ordering": %q, "concurrency": %d, %s %s}`,
		pick(d, "key", "key", "key", "none"), pick(d, 1, 3, 16, 64),
		pick(d, "", "", `"batch": {"maxMessages": 7},`, `"batch": {"maxMessages": 50, "maxWait": "15ms"},`), more)
}

func TestNothingIsLostOrReorderedUnderRandomFaults(t *testing.T) {
	const messages = 400
	forEachSeed(t, 80, func(t *testing.T, d *dice) {
		w := newWorld(t)
		w.ahead, w.window = pick(d, true, false), pick(d, 0, 8, 4096)
		w.commitsOffsets = pick(d, true, false)
		w.answer = func(m *message.Decoded) handlers.Result {
			time.Sleep(time.Duration(d.roll(3000)) * time.Microsecond)
			if m.Position.Offset%53 == 7 {
				return rejected
			}
			if d.roll(100) < 12 {
				return pick(d, failed, failed, unavailable, handlers.Result{Outcome: handlers.Interrupted})
			}
			return done
		}
		w.whole = func(call *handlers.Call) bool {
			if len(call.Messages) == 1 || d.roll(10) > 0 {
				return false
			}
			call.SetAll(pick(d, failed, unavailable, handlers.Result{Outcome: handlers.BatchRejected, Cause: "HTTP 400"}))
			return true
		}
		w.storeError = func() error { return pick(d, nil, nil, nil, errors.New("disk full")) }
		settings := randomSettings(d, fmt.Sprintf(`"drainTimeout": %q, "retry": {"maxAttempts": %d, "backoff": "5ms"}`,
			pick(d, "0s", "10ms", "30s"), pick(d, 2, 10)))
		window := func(o *Options) { o.Window = pick(d, 1, 10, 1024) }
		w.publish(messages, pick(d, 1, 6, 50, messages))

		r := w.start(settings, window)
		for range 12 {
			time.Sleep(time.Duration(d.roll(40)) * time.Millisecond)
			switch d.roll(4) {
			case 0:
				r.cut()
				r.connect()
				continue
			case 1:
				r.crash()
			case 2:
				r.feed.Revoke([]int32{1}, pick(d, true, false))
				fallthrough
			default:
				r.drain(pick(d, NoRepeats, InFlight, Received))
			}
			r = w.start(settings, window)
		}
		time.Sleep(time.Hour)
		require.Equal(t, messages, w.acked())
		require.Zero(t, r.Status().Held)
		require.Empty(t, r.queues)
		r.crash()
	})
}

func TestStopsWithAHealthyHandlerRepeatNothing(t *testing.T) {
	const messages = 600
	forEachSeed(t, 40, func(t *testing.T, d *dice) {
		w := newWorld(t)
		w.ahead, w.window = pick(d, true, false), pick(d, 0, 8, 4096)
		w.answer = func(*message.Decoded) handlers.Result {
			time.Sleep(time.Duration(d.roll(5000)) * time.Microsecond)
			return done
		}
		settings := randomSettings(d, `"timeout": "1m"`)
		w.publish(messages, pick(d, 1, 6, 50))
		for range 20 {
			r := w.start(settings)
			time.Sleep(time.Duration(d.roll(12)) * time.Millisecond)
			r.drain(NoRepeats)
			require.Equal(t, w.succeeded(), w.acked(), "a handled message was left unacknowledged")
			require.Zero(t, r.Status().Failures)
		}
		r := w.start(settings)
		time.Sleep(time.Minute)
		r.crash()
		require.Equal(t, messages, w.acked())
		require.Zero(t, w.repeated())
	})
}
