package delivery

import "sync/atomic"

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
func (m *Memory) Allowance() int {
	return int(min(maxFeedBytes, max(minFeedBytes, m.limit-m.used.Load())))
}
