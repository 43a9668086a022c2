package delivery

import "time"

const (
	// pipelineDepth calls share one write and, mostly, one read. Beyond 16 the
	// system calls saved no longer show.
	pipelineDepth = 16
	// Past pipelineBytes, copying outweighs the system calls.
	pipelineBytes = 64 << 10

	// A verdict takes this many calls, so only a busy subscriber ever pipelines.
	tuningCalls = 4096
	// Pipelining is tried only on a handler whose mean call is this fast.
	fastCall = 5 * time.Millisecond
	// It is kept while it makes calls no slower, or they take under harmlessCall.
	harmlessCall = 1500 * time.Microsecond
	// One slowCall ends it, since the calls behind such a one wait for it.
	slowCall = 250 * time.Millisecond

	shortestRest = 100 * time.Millisecond
	slowCallRest = 30 * time.Second
	longestRest  = 10 * time.Minute
)

// tuner decides whether to pipeline. A server answers one connection's requests
// in turn, so pipelining saves CPU on a fast handler and starves a slow one.
// With a fixed number of calls in flight the rate is the inverse of the time
// that a call is in flight, so comparing that time compares the rates.
type tuner struct {
	on       bool
	calls    int
	inFlight time.Duration
	// plain is the mean time in flight without pipelining.
	plain     time.Duration
	rest      time.Duration
	restUntil time.Time
}

// observe records that calls were in flight together for took.
func (t *tuner) observe(calls int, took time.Duration, now time.Time) {
	if took > slowCall {
		t.giveUp(slowCallRest, now)
		return
	}
	t.calls += calls
	t.inFlight += time.Duration(calls) * took
	// A trial that goes badly ends early: its allowance is for the whole verdict.
	if t.on && t.inFlight > tuningCalls*max(t.plain*5/4, harmlessCall) {
		t.giveUp(shortestRest, now)
		return
	}
	if t.calls < tuningCalls {
		return
	}
	if t.on {
		t.rest /= 2
	} else {
		t.plain = t.inFlight / time.Duration(t.calls)
		t.on = t.plain < fastCall && now.After(t.restUntil)
	}
	t.calls, t.inFlight = 0, 0
}

func (t *tuner) giveUp(atLeast time.Duration, now time.Time) {
	if t.on {
		t.rest = min(max(2*t.rest, atLeast), longestRest)
	}
	t.restUntil = later(t.restUntil, now.Add(max(t.rest, atLeast)))
	t.on, t.calls, t.inFlight = false, 0, 0
}
