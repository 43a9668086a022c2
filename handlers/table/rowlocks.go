package table

import (
	"context"
	"slices"
	"sync"
)

// rowLocks makes batches that share a row take turns. In the database each would
// hold some rows that the other wants. Batches share rows only where messages of
// different keys change the same one.
type rowLocks struct {
	mu      sync.Mutex
	holders []*rowHolder
}

type rowHolder struct {
	// hashes are sorted.
	hashes []uint64
	done   chan struct{}
}

// lock waits for the batches that came earlier and share a row. unlock is never nil.
func (l *rowLocks) lock(ctx context.Context, hashes []uint64) (unlock func(), err error) {
	slices.Sort(hashes)
	own := &rowHolder{hashes, make(chan struct{})}
	l.mu.Lock()
	earlier := slices.Clone(l.holders)
	l.holders = append(l.holders, own)
	l.mu.Unlock()
	unlock = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.holders = slices.DeleteFunc(l.holders, func(h *rowHolder) bool { return h == own })
		close(own.done)
	}
	for _, other := range earlier {
		if !intersect(hashes, other.hashes) {
			continue
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return unlock, ctx.Err()
		}
	}
	return unlock, nil
}

func intersect(a, b []uint64) bool {
	for len(a) > 0 && len(b) > 0 && a[0] != b[0] {
		if a[0] < b[0] {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return len(a) > 0 && len(b) > 0
}
