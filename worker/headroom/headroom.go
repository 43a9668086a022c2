// Package headroom paces a worker's garbage collections by how fast it makes
// garbage. Go collects when the heap has doubled. That is a hundred times a
// second where many messages pass through a small heap, and it doubles the size
// of many idle subscribers for nothing.
package headroom

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"subfleet/wait"
)

const (
	// A collection takes about a millisecond for each 2 MiB that it scans. These
	// intervals keep that near a tenth of a core.
	leastInterval  = 50 * time.Millisecond
	intervalPerMiB = 4 * time.Millisecond
	// Headroom lies between a quarter of the heap and all of it, and may always
	// be anything from leastHeadroom to spareHeadroom.
	leastHeadroom = 4 << 20
	spareHeadroom = 32 << 20
	// stretch is the time over which the rate is measured.
	stretch = 100 * time.Millisecond
)

// Keep sets the process's GOGC until ctx ends.
func Keep(ctx context.Context) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}, {Name: "/gc/scan/total:bytes"},
	}
	bytes := func(i int) float64 { return float64(samples[i].Value.Uint64()) }
	p := newPacer(time.Now())
	for wait.Sleep(ctx, p.pause()) {
		metrics.Read(samples)
		if p.observe(heap{allocated: bytes(0), kept: bytes(1) + bytes(2) + bytes(3), scanned: bytes(4)}, time.Now()) {
			debug.SetGCPercent(p.percent)
		}
	}
}

// heap is in bytes, and but for allocated is as the last collection found it.
type heap struct {
	// allocated counts from the start of the process. kept is what GOGC is a
	// percentage of, and scanned the part of it that may hold pointers.
	allocated, kept, scanned float64
}

type pacer struct {
	percent int
	// rate is the bytes allocated each second in the last stretch. The present
	// one began at since, with allocated bytes in all.
	rate      float64
	since     time.Time
	allocated float64
}

func newPacer(now time.Time) *pacer { return &pacer{percent: 100, since: now} }

// pause is short while the percentage is high, since a heap that fills up with
// messages would have it applied to them too.
func (p *pacer) pause() time.Duration {
	if p.percent > 100 {
		return stretch / 10
	}
	return stretch
}

// observe reports whether it has changed percent.
func (p *pacer) observe(h heap, now time.Time) bool {
	if elapsed := now.Sub(p.since); elapsed >= stretch {
		p.rate = (h.allocated - p.allocated) / elapsed.Seconds()
		p.since, p.allocated = now, h.allocated
	}
	interval := max(leastInterval.Seconds(), intervalPerMiB.Seconds()*h.scanned/(1<<20))
	headroom := min(max(p.rate*interval, h.kept/4, leastHeadroom), max(h.kept, spareHeadroom))
	// Go takes no heap for smaller than 4 MiB.
	wanted := int(100 * headroom / max(h.kept, 4<<20))
	// Each change stops the world, so small ones are not made.
	if 5*max(wanted-p.percent, p.percent-wanted) < p.percent {
		return false
	}
	p.percent = wanted
	return true
}
