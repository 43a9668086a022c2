// Package wait holds two ways in which a goroutine waits: for a time, and to be woken.
package wait

import (
	"context"
	"time"
)

// Sleep reports whether the whole pause passed before ctx ended.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// Signal wakes the one goroutine that receives from it. Signals that it has not
// seen yet merge.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks. Any goroutine may call it.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
