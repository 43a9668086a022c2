package delivery

// overload lowers the calls in flight to what the destination can take, and
// lets them grow back as calls succeed.
type overload struct {
	// limit is 0 while delivery.concurrency is the only one.
	limit int
	// The limit grows by step after a round of successes. The step doubles with
	// each round, so a destination that has recovered is soon used in full.
	step, successes int
}

// firstRound is how many times longer the round after an overload is. The next
// call beyond the limit will probably be refused too.
const firstRound = 4

// concurrency is how many calls may be in flight now.
func (e *Engine) concurrency() int {
	if e.overload.limit > 0 {
		return e.overload.limit
	}
	return e.Settings.Concurrency
}

// lowerConcurrency follows a call that was refused for overload. The others in
// flight were not refused so far, and each that is lowers it further.
func (e *Engine) lowerConcurrency() {
	e.overload = overload{limit: max(1, min(e.callers.inFlight, e.concurrency()))}
}

// raiseConcurrency follows calls that succeeded.
func (e *Engine) raiseConcurrency(calls int) {
	o := &e.overload
	if o.limit == 0 {
		return
	}
	round := o.limit
	if o.step == 0 {
		round *= firstRound
	}
	if o.successes += calls; o.successes < round {
		return
	}
	o.step, o.successes = max(1, 2*o.step), 0
	if o.limit += o.step; o.limit >= e.Settings.Concurrency {
		*o = overload{}
	}
}
