package delivery

import (
	"slices"
	"time"

	"subfleet/handlers"
	"subfleet/message"
)

// callerLinger is how long callers stay without work. They are kept because a
// new goroutine must grow its stack again, and let go to keep idle subscribers
// small: at once, if that long had passed since the last one ran out of work.
const callerLinger = 5 * time.Second

// callers is the goroutines that call the handler. They start on demand.
type callers struct {
	// working holds those that are not idle.
	working map[*caller]struct{}
	idle    []*caller
	// summoned means that one is on its way to take work. It summons the next
	// if there is more, so that batches fill before callers multiply.
	summoned  bool
	inFlight  int
	dismissAt time.Time
	// lastIdle is when one last ran out of work.
	lastIdle time.Time
}

// caller holds one goroutine's job and the buffers that it reuses.
type caller struct {
	resume chan bool
	// items are one batch or, if pipelined, one call each.
	items     []*item
	pipelined bool
	probe     bool
	calling   bool
	started   time.Time
	// slow means that its call hangs, or retries a message whose last call was
	// slow. Such a retry is never cut off. See hangs for these and for scout.
	slow, retriesSlow, scout, cut bool
	cutoff                        handlers.Cutoff

	messages []*message.Decoded
	results  []handlers.Result
	calls    []handlers.Call
	queues   []*queue

	queueNumbers []uint64
}

// dispatch summons a caller if there is work that it may start.
func (e *Engine) dispatch(now time.Time) {
	c := &e.callers
	if c.summoned || !e.mayCall(now) {
		return
	}
	c.summoned = true
	if last := len(c.idle) - 1; last >= 0 {
		c.idle[last].resume <- true
		c.idle = c.idle[:last]
		return
	}
	e.goroutines.Go(e.serve)
}

// serve is a caller's goroutine. It takes the lock.
func (e *Engine) serve() {
	c := &caller{resume: make(chan bool, 1)}
	for {
		e.mu.Lock()
		now := time.Now()
		e.callers.working[c] = struct{}{}
		e.callers.summoned = false
		for e.take(c, now) {
			e.dispatch(now)
			e.mu.Unlock()
			e.call(c)
			e.mu.Lock()
			now = time.Now()
			e.conclude(c, now)
		}
		delete(e.callers.working, c)
		seldom := now.Sub(e.callers.lastIdle) > callerLinger
		e.callers.lastIdle = now
		if seldom || e.ctx.Err() != nil {
			e.mu.Unlock()
			return
		}
		e.callers.idle = append(e.callers.idle, c)
		if e.callers.dismissAt.IsZero() {
			e.callers.dismissAt = now.Add(callerLinger)
			e.wakeAt(e.callers.dismissAt)
		}
		e.mu.Unlock()
		if !<-c.resume {
			return
		}
	}
}

// call runs without the lock.
func (e *Engine) call(c *caller) {
	n := len(c.items)
	c.messages, c.queueNumbers = c.messages[:0], c.queueNumbers[:0]
	var number uint64
	for i, it := range c.items {
		// The items of one queue stand together.
		if i > 0 && it.queue != c.items[i-1].queue {
			number++
		}
		c.messages, c.queueNumbers = append(c.messages, &it.Decoded), append(c.queueNumbers, number)
	}
	c.results = slices.Grow(c.results[:0], n)[:n]
	clear(c.results)
	deadline := c.started.Add(e.Settings.Timeout.Std())
	c.calls = c.calls[:0]
	defer e.containHandlerPanic(c)
	if !c.pipelined {
		c.calls = append(c.calls, handlers.Call{Messages: c.messages, Queues: c.queueNumbers, Results: c.results, Deadline: deadline, Cutoff: &c.cutoff})
		e.Handler.Handle(e.ctx, &c.calls[0])
		return
	}
	for i := range n {
		c.calls = append(c.calls, handlers.Call{Messages: c.messages[i : i+1], Results: c.results[i : i+1], Deadline: deadline, Cutoff: &c.cutoff})
	}
	e.pipeliner.HandleAll(e.ctx, c.calls)
}

func (e *Engine) dismissIdleCallers(now time.Time) {
	switch at := e.callers.dismissAt; {
	case at.IsZero():
	case at.After(now):
		e.wakeAt(at)
	default:
		e.callers.dismiss()
	}
}

func (c *callers) dismiss() {
	for _, idle := range c.idle {
		idle.resume <- false
	}
	c.idle, c.dismissAt = nil, time.Time{}
}
