package delivery

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

type placeFunc func(*message.Decoded) (handlers.Place, error)

func (f placeFunc) Place(_ context.Context, m *message.Decoded) (handlers.Place, error) { return f(m) }

func (placeFunc) KeyRule(context.Context) (string, bool) { return "", true }

func withKeyer(f placeFunc) func(*Options) { return func(o *Options) { o.Keyer = f } }

func TestABarrierIsHandledAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(100, 10)
		w.answer = func(m *message.Decoded) handlers.Result {
			time.Sleep(time.Duration(1+m.Position.Offset%7) * time.Second)
			if m.ID == "55" {
				assert.Equal(t, 55, w.succeeded())
			}
			return done
		}
		r := w.start(`{}`, withKeyer(func(m *message.Decoded) (handlers.Place, error) { return handlers.Place{Barrier: m.ID == "55"}, nil }))
		defer r.crash()
		time.Sleep(time.Hour)
		assert.Equal(t, 100, w.acked())
	})
}

func TestTheHandlersKeyIsAwaitedAndReplacesTheBrokers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(20, 10)
		w.answer = func(*message.Decoded) handlers.Result { time.Sleep(time.Second); return done }
		var exists atomic.Bool
		r := w.start(`{}`, withKeyer(func(*message.Decoded) (handlers.Place, error) {
			if !exists.Load() {
				return handlers.Place{}, errors.New("no such table")
			}
			return handlers.Place{Key: "one row"}, nil
		}))
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Equal(t, "the handler is unavailable: no such table", r.Status().Reason)
		exists.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, 20, w.acked())
		assert.Equal(t, 1, w.mostCallsSoFar())
	})
}

func TestAMessageJoinsAFormerKeyWhileThatHasMessages(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var exists atomic.Bool
		keyer := withKeyer(func(m *message.Decoded) (handlers.Place, error) {
			if !exists.Load() {
				return handlers.Place{Key: "table"}, nil
			}
			return handlers.Place{Key: string(m.Key), FormerKeys: []string{"table"}}, nil
		})
		var mended atomic.Bool
		w.answer = func(m *message.Decoded) handlers.Result {
			if m.ID == "0" && !mended.Load() {
				return handlers.Result{Outcome: handlers.Waiting, Cause: "missing table"}
			}
			time.Sleep(time.Second)
			return done
		}
		r := w.start(`{}`, keyer)
		defer r.crash()
		w.publish(4, 4)
		time.Sleep(time.Minute)
		exists.Store(true)
		w.publish(4, 4)
		time.Sleep(time.Minute)
		assert.Zero(t, w.succeeded())
		mended.Store(true)
		time.Sleep(time.Hour)
		w.publish(4, 4)
		time.Sleep(time.Minute)
		assert.Equal(t, 12, w.succeeded())
		assert.Equal(t, 4, w.mostCallsSoFar(), "the keys run in parallel again")
	})
}

func TestAWaitingMessageSpendsNoAttemptWhileOthersSucceed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var added atomic.Bool
		w.answer = func(m *message.Decoded) handlers.Result {
			if m.ID == "0" && !added.Load() {
				return handlers.Result{Outcome: handlers.Waiting, Cause: "unknown member", Detail: "add the column"}
			}
			return done
		}
		r := w.start(`{"batch": {}, "retry": {"maxAttempts": 2}}`)
		defer r.crash()
		for range 30 {
			w.publish(2, 2)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 30, w.succeeded())
		assert.Equal(t, "unknown member: add the column", r.Status().Detail)
		added.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, 60, w.succeeded())
	})
}
