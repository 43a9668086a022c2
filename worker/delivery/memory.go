package delivery

import (
	"errors"
	"math"
	"sync/atomic"
	"time"
)

const (
	// maxFeedBytes lets 1 MiB messages keep 32 calls busy.
	maxFeedBytes = 32 << 20
	// minFeedBytes is what a subscriber may hold even when others, whose
	// handlers are down, have used up the worker's memory.
	minFeedBytes = 256 << 10
	// itemOverhead is about what the engine spends on a message besides its bytes.
	itemOverhead = 512
)

// Memory bounds the bytes of unfinished messages on one worker.
type Memory struct {
	limit          int64
	used, received atomic.Int64
}

// NewMemory returns a bound of limit bytes.
func NewMemory(limit int64) *Memory { return &Memory{limit: limit} }

// Used returns the bytes now held.
func (m *Memory) Used() int64 { return m.used.Load() }

// Received returns the bytes of all messages so far.
func (m *Memory) Received() int64 { return m.received.Load() }

// Allowance is how many bytes one feed may hold now: no more than is still
// free. So greedy feeds leave room for others, and none waits for another.
func (m *Memory) Allowance() int { return m.allowanceWithin(m.limit) }

func (m *Memory) allowanceWithin(limit int64) int {
	return int(min(maxFeedBytes, max(minFeedBytes, limit-m.used.Load())))
}

// allowance is how many bytes a feed of this engine may hold now. Engines that
// are not known to deliver share a quarter of the memory, so the rest is left
// for those that are.
func (e *Engine) allowance() int {
	if e.outage.delivering.Load() {
		return e.Memory.Allowance()
	}
	return e.Memory.allowanceWithin(e.Memory.limit / 4)
}

// bufferFraction is how much smaller a driver's buffer is than its feed's allowance.
const bufferFraction = 4

// BufferShare implements drivers.Rationer. It runs without the lock.
func (f *Feed) BufferShare() int {
	if f.Lossy {
		// What a burst brings beyond the buffer is gone.
		return math.MaxInt
	}
	return f.engine.allowance() / bufferFraction
}

// ErrGiveBack is what Run returns when its messages should go back to the
// broker, to free memory for others. Drain the feed, and start a new one.
var ErrGiveBack = errors.New("the subscriber cannot deliver, and gives its memory back")

// giveBackAfter is how long calls must have failed for that to be worth a new connection.
const giveBackAfter = 3 * time.Second

// giveBackMemory ends the feeds that took much while the handler worked, if it
// no longer does and the worker's memory is short.
func (e *Engine) giveBackMemory(now time.Time) {
	if now.Sub(e.outage.lastSuccessBegan) < giveBackAfter+e.outage.usualCall || e.ctx.Err() != nil {
		e.chargeBuffers(0)
		return
	}
	var large []*Feed
	buffers := 0
	for f := range e.feeds {
		if f.mayGiveBack() && f.held.bytes+f.idleBuffer() >= 4*minFeedBytes {
			large, buffers = append(large, f), buffers+f.idleBuffer()
		}
	}
	if e.chargeBuffers(buffers); e.Memory.Used() < e.Memory.limit/3 {
		return
	}
	e.chargeBuffers(0)
	for _, f := range large {
		e.outage.delivering.Store(false)
		f.interrupt(ErrGiveBack)
	}
}

func (f *Feed) mayGiveBack() bool {
	if f.consumer == nil || f.Lossy || f.Redrive || !f.tookLargeShare {
		return false
	}
	// Without parking, what has finished behind an unfinished message would repeat.
	return f.consumer.SettlesAhead() || f.parking != nil && f.parking.limit > 0 && f.parking.err == nil
}

// idleBuffer is the most that the driver may have fetched while the handler worked, and cannot hand on.
func (f *Feed) idleBuffer() int {
	if !f.full || f.brokerLimit > 0 && f.unacked >= f.brokerLimit {
		return 0
	}
	return maxFeedBytes / bufferFraction
}

// chargeBuffers makes the worker's Memory count that many bytes for this engine's drivers.
func (e *Engine) chargeBuffers(bytes int) {
	if bytes != e.bufferCharge {
		e.Memory.used.Add(int64(bytes - e.bufferCharge))
		e.bufferCharge = bytes
	}
}
