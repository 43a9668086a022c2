package delivery

import "time"

const (
	// gatherWait is how long a message of a busy feed may wait for others to
	// share its batch or pipeline. Callers that took each as it came would
	// spend most of the CPU, theirs and the handler's, on waking each other.
	gatherWait = 2 * time.Millisecond
	// A feed is busy if it had busyArrivals in a busyPeriod: 8,000 a second.
	busyArrivals = 80
	busyPeriod   = 10 * time.Millisecond
)

// traffic tells whether a feed is busy.
type traffic struct {
	busy     bool
	arrivals int
	since    time.Time
}

func (t *traffic) count(arrivals int, now time.Time) {
	if elapsed := now.Sub(t.since); elapsed >= busyPeriod {
		t.busy = int64(t.arrivals)/busyArrivals >= int64(elapsed/busyPeriod)
		t.arrivals, t.since = 0, now
	}
	t.arrivals += arrivals
}

// fillTime is how long after its arrival the oldest ready message should wait
// for a fuller batch or pipeline.
func (e *Engine) fillTime() time.Duration {
	have, wanted := e.ready.Len(), e.fullDepth()
	mostBytes := pipelineBytes
	if e.Settings.Batch != nil {
		have, wanted, mostBytes = e.ready.count, e.batch.MaxMessages, int(e.batch.MaxBytes)
	}
	if have >= wanted || e.ready.bytes >= mostBytes {
		return 0
	}
	fill := e.batch.MaxWait.Std()
	for f := range e.feeds {
		if f.draining > 0 || f.full && e.callers.inFlight == 0 {
			return 0
		}
		// A broker with a narrow window would itself be waiting for the call.
		if fill == 0 && f.traffic.busy && f.brokerWindow >= 4*wanted {
			fill = gatherWait
		}
	}
	return fill
}
