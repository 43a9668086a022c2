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

	"subfleet/internal/wait"
)

const (
	// A collection takes about half a millisecond for each MiB that it scans.
	// These pauses for each MiB spend 3% of a core on the garbage of messages,
	// which goes on for ever, and 12% on the rest, such as that of many starts.
	pauseForMessages = 16 * time.Millisecond
	pauseForOthers   = 4 * time.Millisecond
	// Headroom is from leastHeadroom to spareHeadroom, or to as much as a
	// collection scans. Payloads are not scanned, so they earn none.
	leastHeadroom = 4 << 20
	spareHeadroom = 32 << 20
	// stretch is the time over which the rate is measured.
	stretch = 100 * time.Millisecond
)

// Keep sets the process's GOGC until ctx ends. received counts the bytes of all
// messages so far.
func Keep(ctx context.Context, received func() int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}, {Name: "/gc/scan/total:bytes"},
	}
	bytes := func(i int) float64 { return float64(samples[i].Value.Uint64()) }
	p := newPacer(time.Now())
	for wait.Sleep(ctx, p.untilNextLook()) {
		metrics.Read(samples)
		h := heap{allocated: bytes(0), received: float64(received()), kept: bytes(1) + bytes(2) + bytes(3), scanned: bytes(4)}
		if p.observe(h, time.Now()) {
			debug.SetGCPercent(p.percent)
		}
	}
}

// heap is in bytes.
type heap struct {
	// These count from the start of the process.
	allocated, received float64
	// These are as the last collection found them. kept is what GOGC is a
	// percentage of, and scanned the part of it that may hold pointers.
	kept, scanned float64
}

type pacer struct {
	percent int
	// perMiB is the headroom that the last stretch called for, for each MiB scanned.
	perMiB float64
	// leastShare of the heap is headroom in any case.
	leastShare float64
	// The present stretch began at since, with the heap at start.
	since time.Time
	start heap
}

func newPacer(now time.Time) *pacer { return &pacer{percent: 100, leastShare: 1, since: now} }

// untilNextLook is short while the percentage is high, since a heap that fills
// up with messages would have it applied to them too.
func (p *pacer) untilNextLook() time.Duration {
	if p.percent > 100 {
		return stretch / 10
	}
	return stretch
}

// observe reports whether it has changed percent.
func (p *pacer) observe(h heap, now time.Time) bool {
	if elapsed := now.Sub(p.since); elapsed >= stretch {
		allocated, pause := h.allocated-p.start.allocated, pauseForOthers
		p.leastShare = 0.25
		// A message makes up to several times its size in garbage.
		if h.received-p.start.received > allocated/16 {
			pause, p.leastShare = pauseForMessages, 1
		}
		p.perMiB, p.since, p.start = allocated*float64(pause)/float64(elapsed), now, h
	}
	headroom := min(max(p.perMiB*h.scanned/(1<<20), p.leastShare*h.kept, leastHeadroom), max(h.scanned, spareHeadroom))
	// Go takes no heap for smaller than 4 MiB.
	wanted := int(100 * headroom / max(h.kept, 4<<20))
	// Each change stops the world, so small ones are not made.
	if 5*max(wanted-p.percent, p.percent-wanted) < p.percent {
		return false
	}
	p.percent = wanted
	return true
}
