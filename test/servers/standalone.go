package servers

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
)

// Standalone lets a program use this package. It runs body as a test would be
// run, then its clean-ups, and returns what it passed to Fatalf.
func Standalone(body func(T)) error {
	var t standaloneT
	// Each step gets a goroutine, since Fatalf ends the one that calls it.
	var step sync.WaitGroup
	step.Go(func() { body(&t) })
	for step.Wait(); len(t.cleanups) > 0; step.Wait() {
		last := t.cleanups[len(t.cleanups)-1]
		t.cleanups = t.cleanups[:len(t.cleanups)-1]
		step.Go(last)
	}
	return t.failure
}

type standaloneT struct {
	mu       sync.Mutex
	cleanups []func()
	failure  error
}

func (*standaloneT) Helper() {}

func (*standaloneT) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (t *standaloneT) Cleanup(cleanup func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *standaloneT) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure != nil
}

func (t *standaloneT) Fatalf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = errors.Join(t.failure, fmt.Errorf(format, args...))
	runtime.Goexit()
}
