package publish

import (
	"context"
	"errors"
	"sync"
	"time"

	"subfleet/drivers"
)

// reconnectPause lets calls that arrive together share one failure to connect.
const reconnectPause = 100 * time.Millisecond

// link is one connection. A broken one is closed by the last call that uses it,
// so that the others still get their confirmations.
type link struct {
	drivers.Publisher
	users int
}

// links shares one connection among all calls, and replaces it when it breaks.
type links struct {
	target drivers.Target
	env    drivers.Env

	mu      sync.Mutex
	current *link

	// connecting is a lock that a call can stop waiting for. It guards the rest.
	connecting chan struct{}
	failure    error
	failedAt   time.Time
}

func newLinks(target drivers.Target, env drivers.Env) *links {
	return &links{target: target, env: env, connecting: make(chan struct{}, 1)}
}

func (l *links) acquire(ctx context.Context) (*link, error) {
	if current := l.join(); current != nil {
		return current, nil
	}
	select {
	case l.connecting <- struct{}{}:
		defer func() { <-l.connecting }()
	case <-ctx.Done():
		return nil, errors.New("still connecting to the broker")
	}
	if current := l.join(); current != nil {
		return current, nil
	}
	if time.Since(l.failedAt) < reconnectPause {
		return nil, l.failure
	}
	publisher, err := l.target.Connect(ctx, l.env)
	if err != nil {
		l.failure, l.failedAt = err, time.Now()
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = &link{Publisher: publisher, users: 1}
	return l.current, nil
}

func (l *links) join() *link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.current.users++
	}
	return l.current
}

func (l *links) release(used *link, broken bool) {
	l.mu.Lock()
	if broken && l.current == used {
		l.current = nil
	}
	used.users--
	last := used.users == 0 && l.current != used
	l.mu.Unlock()
	if last {
		_ = used.Close() // Every outcome on it is known already.
	}
}

func (l *links) close() {
	if current := l.join(); current != nil {
		l.release(current, true)
	}
}
