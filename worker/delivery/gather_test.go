package delivery

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

// trickle publishes messages of different keys one at a time, and returns the
// longest that one waited for its call.
func (w *world) trickle(messages int, pause time.Duration) time.Duration {
	var longest atomic.Int64
	began := time.Now()
	w.mu.Lock()
	first := int64(len(w.log))
	w.mu.Unlock()
	w.answer = func(m *message.Decoded) handlers.Result {
		waited := time.Since(began) - time.Duration(m.Position.Offset-first)*pause
		longest.Store(max(longest.Load(), int64(waited)))
		return done
	}
	for range messages {
		w.publish(1, 1<<30)
		time.Sleep(pause)
	}
	time.Sleep(time.Second)
	synctest.Wait()
	return time.Duration(longest.Load())
}

func TestOnlyABusyFeedWithAWideWindowGathersItsBatches(t *testing.T) {
	const messages, busy, light = 2000, 50 * time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		window  int
		pause   time.Duration
		gathers bool
	}{
		"busy":              {4096, busy, true},
		"light traffic":     {4096, light, false},
		"a narrow window":   {20, busy, false},
		"an unknown window": {0, busy, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.window = c.window
				defer w.start(`{"batch": {"maxMessages": 100}}`).crash()
				waited := w.trickle(messages, c.pause)
				assert.Equal(t, messages, w.acked())
				if !c.gathers {
					assert.Zero(t, waited)
					return
				}
				assert.Equal(t, 2*time.Millisecond, waited)
				assert.Less(t, w.callCount(), messages/5)
				assert.Zero(t, w.trickle(1, 0), "the burst is over")
			})
		})
	}
}

type eagerPipeliner struct{ *world }

func (eagerPipeliner) CanPipeline() bool { return true }

func (p eagerPipeliner) HandleAll(ctx context.Context, calls []handlers.Call) {
	for i := range calls {
		p.Handle(ctx, &calls[i])
	}
}

func TestABacklogOfFewKeysDoesNotWaitForAFullPipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const messages, keys, call = 3 * tuningCalls, 2, 50 * time.Microsecond
		w := newWorld(t)
		w.window = 4096
		w.answer = func(*message.Decoded) handlers.Result {
			time.Sleep(call)
			return done
		}
		w.publish(messages, keys)
		defer w.start(`{}`, func(o *Options) { o.Handler = eagerPipeliner{w} }).crash()
		time.Sleep(messages*call + 2*settleDelay)
		assert.Equal(t, messages, w.succeeded())
	})
}

func TestAcknowledgementsWaitForEachOtherOnlyIfTheBrokerDoesNot(t *testing.T) {
	const messages = 200
	for window, most := range map[int]int{0: messages, 1: messages, 1024: messages / 7} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.window = window
			defer w.start(`{}`).crash()
			w.trickle(messages, time.Millisecond)
			assert.Equal(t, messages, w.acked())
			if most == messages {
				assert.Equal(t, messages, w.settlings, "window %d", window)
			}
			assert.LessOrEqual(t, w.settlings, most, "window %d", window)

			w.publish(1, 1)
			time.Sleep(settleDelay)
			synctest.Wait()
			assert.Equal(t, messages+1, w.acked(), "a lone message")
		})
	}
}
