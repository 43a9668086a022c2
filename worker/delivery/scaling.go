package delivery

import "time"

// Capacity is how much an engine could do at once, and what else limits it.
type Capacity struct {
	// Calls is how many can be in flight, and InFlight how many are.
	Calls, InFlight int
	// RateLimit is this replica's part of delivery.rateLimit, or 0.
	RateLimit float64
	// Overloaded means that the handler has asked for fewer calls.
	Overloaded bool
	// FirstFailures counts the messages whose first call failed, since the engine was made.
	FirstFailures int64
	// Partitions counts those that it reads, where the broker shares by partition.
	Partitions int
	// MessageSize is that of a typical message.
	MessageSize int
}

// Capacity returns the engine's present one.
func (e *Engine) Capacity() Capacity {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := Capacity{
		// The window may hold too few full batches for every caller.
		Calls: max(1, min(e.Settings.Concurrency, e.Window/e.batch.MaxMessages)), InFlight: e.callers.inFlight,
		RateLimit: e.Settings.RateLimit / float64(e.Replicas), Overloaded: e.overload.limit > 0, FirstFailures: e.firstFailures,
	}
	for f := range e.feeds {
		if f.Redrive || f.consumer == nil {
			continue
		}
		c.MessageSize = f.reportedSize
		if f.ByPartition && f.parking != nil {
			c.Partitions = len(f.parking.lanes) - f.parking.adopted()
		}
	}
	return c
}

// SetReplicas divides the limits anew. It reports whether the engine works on parked
// messages that an added replica will take back. A drain must come first then, or
// those in flight would be delivered twice.
func (e *Engine) SetReplicas(replicas int) (mustDrain bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	added := replicas > e.Replicas
	e.Replicas = replicas
	for f := range e.feeds {
		if p := f.parking; p != nil && f.ctx.Err() == nil {
			p.divideLimit()
			p.wakeBy(time.Now())
			mustDrain = mustDrain || added && !f.ByPartition && p.adopted() > 0
		}
	}
	return mustDrain
}

func (p *parking) divideLimit() {
	// A broker that keeps nothing has nothing to park, but may inherit lanes from former settings.
	if e := p.engine; !p.feed.Lossy {
		p.limit = (int(e.Settings.MaxParkedBytes) + e.Replicas - 1) / e.Replicas
	}
}

// adopted counts the lanes that it has taken over since they had no owner.
func (p *parking) adopted() (lanes int) {
	for _, l := range p.lanes {
		if l.stray {
			lanes++
		}
	}
	return lanes
}
