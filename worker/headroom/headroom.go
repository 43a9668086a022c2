// Package headroom paces a worker's garbage collections. Go collects whenever
// the heap has doubled, and a worker's heap is so small beside the bytes that
// pass through it that this can be a hundred times a second.
package headroom

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// collectEvery is how often a busy worker should collect, and maxHeadroom
	// the most memory that is spent on that.
	collectEvery = 50 * time.Millisecond
	maxHeadroom  = 32 << 20

	defaultPercent = 100
	// leastHeap is Go's own, which it scales by GOGC too.
	leastHeap = 4 << 20
)

// Keep sets the process's GOGC after each collection, until ctx ends.
func Keep(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	collected := make(chan struct{}, 1)
	p := pacer{percent: defaultPercent, since: time.Now()}
	for {
		runtime.AddCleanup(new(*byte), func(signal chan struct{}) { signal <- struct{}{} }, collected)
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		if p.observe(samples[0].Value.Uint64(), samples[1].Value.Uint64(), time.Now()) {
			debug.SetGCPercent(p.percent)
		}
	}
}

type pacer struct {
	percent int
	// headroom is what was allocated in each collectEvery of the last measured stretch.
	headroom float64
	// The present stretch began at since, with allocated bytes in all.
	since     time.Time
	allocated uint64
}

// observe reports whether it has changed percent.
func (p *pacer) observe(allocated, live uint64, now time.Time) bool {
	if elapsed := now.Sub(p.since); elapsed >= 2*collectEvery {
		p.headroom = min(float64(allocated-p.allocated)*float64(collectEvery)/float64(elapsed), maxHeadroom)
		p.since, p.allocated = now, allocated
	}
	wanted := max(defaultPercent, int(100*p.headroom/float64(max(live, leastHeap))))
	// Each change stops the world, so small ones are not made.
	if wanted == p.percent || wanted != defaultPercent && 5*max(wanted-p.percent, p.percent-wanted) < p.percent {
		return false
	}
	p.percent = wanted
	return true
}
