package handlers

import (
	"io"
	"sync"
)

// Cutoff lets the engine end one call before its deadline, when calls that hang
// leave no room for other keys. A context for each call would cost the calls
// that go well. The methods for handlers do nothing on a nil Cutoff.
type Cutoff struct {
	mu      sync.Mutex
	watched io.Closer
	cut     bool
}

// Watch names what to close in order to end the call. A handler that cannot end
// one call without harm to the others never calls it.
func (c *Cutoff) Watch(closer io.Closer) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched = closer; c.cut {
		_ = closer.Close()
	}
}

// Unwatch reports whether the call was cut off. Nothing is closed after it.
func (c *Cutoff) Unwatch() (cut bool) {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched = nil
	return c.cut
}

// Cut ends the call, if the handler has said how. It does not block.
func (c *Cutoff) Cut() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched == nil {
		return false
	}
	_ = c.watched.Close()
	c.watched, c.cut = nil, true
	return true
}

// CloserFunc is an io.Closer that calls a function, such as a context's cancel.
type CloserFunc func()

// Close implements io.Closer.
func (f CloserFunc) Close() error {
	f()
	return nil
}
