// Package delivery is the engine between a broker and a handler. It keeps a
// queue for each key, lets any free caller serve the oldest, retries, parks
// the keys that must wait, stores dead letters and acknowledges what has
// finished. It is the same for every broker and handler.
//
// One mutex guards an Engine and its Feeds. Unexported methods expect it to be
// held unless they say otherwise, and no remote call is made under it.
package delivery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"subfleet/handlers"
	"subfleet/message/prepare"
	"subfleet/spec"
)

// Options is what an Engine runs, and how.
type Options struct {
	Settings spec.Delivery
	// Replicas divides the rate limit.
	Replicas int
	// Window is how many unfinished messages a feed may hold; see Window.
	Window  int
	Handler handlers.Handler
	// Steps decode, filter and key each message.
	Steps *prepare.Steps
	// Keyer, if not nil, has a say in which messages keep their order.
	Keyer  handlers.Keyer
	Memory *Memory
	// Allowed is asked before each call. It returns false only once the
	// engine's context has ended.
	Allowed func(now time.Time) bool
	// OnStop hears the handler's first instruction to stop. It must not block.
	OnStop func(handlers.Stop)
	// OnCall hears how long each call took.
	OnCall func(time.Duration)
	// Log gets the stack of each panic that the engine contains.
	Log *slog.Logger
}

// Engine delivers the messages of one replica. It outlives broker connections,
// so that a redelivered message waits for the call that its key has in flight.
type Engine struct {
	Options
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	pipeliner handlers.Pipeliner
	batch     spec.Batch
	panicLog  rate.Sometimes

	mu     sync.Mutex
	feeds  map[*Feed]struct{}
	queues map[keyHash]*queue
	// A queue is in one of these, unless its head is with a caller or a store:
	// ready by the age of its head, waiting by the time of its retry, and
	// awaitingProbe by its turn to be a probe.
	ready, waiting, awaitingProbe queueHeap
	// troubled holds every message that has failed and is unfinished.
	troubled map[*item]struct{}
	sequence int64
	spares   spares

	callers  callers
	outage   outage
	overload overload
	hangs    hangs
	tuner    tuner
	alarm    alarm
	// nextCallAt spaces calls under a rate limit.
	nextCallAt time.Time
	// nextExpiry is when delivery.retry.giveUpAfter next ends a retry, at the earliest.
	nextExpiry time.Time
	// stop is the handler's instruction, once it gave one.
	stop handlers.Stop

	// bufferCharge is what Memory counts for its drivers' buffers.
	bufferCharge int

	// firstFailures counts the messages whose first call failed.
	firstFailures int64

	counters            Counters
	watchers            watchers
	began, lastProgress time.Time
}

// Window returns how many unfinished messages keep a subscriber's callers busy.
func Window(settings spec.Delivery) int {
	// Keys arrive unevenly, so it takes several messages a caller to find each
	// a key of its own. Below 1,024, round trips to the broker start to show.
	window := max(1024, 8*settings.Concurrency)
	if settings.Batch != nil {
		window = max(window, 4096, 4*settings.Batch.MaxMessages)
	}
	// AMQP and MQTT count their windows in 16 bits.
	return min(window, 65535)
}

// SharedWindow is Window for a replica that the fleet may add others to, where the
// broker shares by message. They cannot help with what it holds, so it holds little.
func SharedWindow(settings spec.Delivery) int {
	perCall := 1
	if settings.Batch != nil {
		perCall = settings.Batch.MaxMessages
	}
	return min(Window(settings), max(32, 4*settings.Concurrency*perCall))
}

// New returns an idle engine. When ctx ends, its calls are cancelled.
func New(ctx context.Context, options Options) *Engine {
	e := &Engine{
		Options:  options,
		batch:    spec.Batch{MaxMessages: 1},
		panicLog: rate.Sometimes{Interval: time.Minute},
		began:    time.Now(),
		callers:  callers{working: map[*caller]struct{}{}},
		feeds:    map[*Feed]struct{}{},
		queues:   map[keyHash]*queue{},
		troubled: map[*item]struct{}{},
	}
	if options.Settings.Batch != nil {
		e.batch = *options.Settings.Batch
	} else {
		e.pipeliner, _ = options.Handler.(handlers.Pipeliner)
	}
	e.ctx, e.cancel = context.WithCancel(ctx)
	return e
}

// Close cancels the calls in flight and waits for them. Every feed must have
// been closed.
func (e *Engine) Close() {
	e.cancel()
	e.mu.Lock()
	e.alarm.stop()
	e.chargeBuffers(0)
	e.callers.dismiss()
	e.mu.Unlock()
	e.goroutines.Wait()
}

// alarm is a timer that keeps the earliest time asked of it.
type alarm struct {
	timer *time.Timer
	at    time.Time
}

// wouldRingBy reports whether the alarm is already set for that time or sooner.
func (a *alarm) wouldRingBy(at time.Time) bool {
	return !a.at.IsZero() && !a.at.After(at)
}

// set arms the alarm. ring must be the same each time, and must call rang.
func (a *alarm) set(at time.Time, ring func()) {
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), ring)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

func (a *alarm) rang() { a.at = time.Time{} }

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// wakeAt has the engine look for work at that time.
func (e *Engine) wakeAt(at time.Time) {
	if e.ctx.Err() == nil && !e.alarm.wouldRingBy(at) {
		e.alarm.set(at, e.wake)
	}
}

// wake takes the lock.
func (e *Engine) wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.alarm.rang()
	now := time.Now()
	for q := e.waiting.first(); q != nil; q = e.waiting.first() {
		if at := q.head.trouble.retryAt; at.After(now) {
			e.wakeAt(at)
			break
		}
		e.reschedule(q, now)
	}
	e.giveUpExpired(now)
	e.dismissIdleCallers(now)
	e.dispatch(now)
}
