package drivers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
)

// Pooled is a connection that several subscribers can share.
type Pooled interface {
	// Broken reports, without blocking, that the connection is of no more use.
	Broken() bool
	// Close is called once, when the last user has released it.
	Close()
}

// PoolKey identifies equal settings without holding their secrets.
type PoolKey [sha256.Size]byte

// PoolKey covers the Connection and whatever else a driver connects with.
func (c Connection) PoolKey(others ...string) PoolKey {
	parts := []string{c.Username, string(c.Password), fmt.Sprint(len(c.URLs), c.TLS != nil)}
	for _, url := range c.URLs {
		parts = append(parts, string(url))
	}
	if t := c.TLS; t != nil {
		parts = append(parts, t.CA, t.Cert, string(t.Key), t.ServerName, fmt.Sprint(t.InsecureSkipVerify))
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q%q", parts, others))
}

// Pool shares a connection among those who ask for the same key. The zero
// value is ready for use.
type Pool[C Pooled] struct {
	mu      sync.Mutex
	current map[PoolKey]*pooled[C]
}

type pooled[C Pooled] struct {
	users  int
	dialed chan struct{}
	// The rest is set before dialed is closed.
	conn C
	err  error
	// abandoned means that the dial failed because its caller gave up.
	abandoned bool
}

// Acquire returns the connection for key, calling dial if there is no working
// one. Callers that arrive meanwhile share that dial and its outcome. release
// may be called more than once.
func (p *Pool[C]) Acquire(ctx context.Context, key PoolKey, dial func(context.Context) (C, error)) (conn C, release func(), err error) {
	for {
		entry, first := p.join(key)
		if first {
			entry.connect(ctx, dial)
		} else {
			select {
			case <-entry.dialed:
			case <-ctx.Done():
				p.leave(key, entry)
				return conn, nil, fmt.Errorf("waiting for a connection: %w", ctx.Err())
			}
		}
		if entry.err == nil {
			return entry.conn, sync.OnceFunc(func() { p.leave(key, entry) }), nil
		}
		p.leave(key, entry)
		if first || !entry.abandoned {
			return conn, nil, entry.err
		}
	}
}

func (p *Pool[C]) join(key PoolKey) (entry *pooled[C], first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry = p.current[key]
	if first = entry == nil || entry.useless(); first {
		if p.current == nil {
			p.current = map[PoolKey]*pooled[C]{}
		}
		entry = &pooled[C]{dialed: make(chan struct{})}
		p.current[key] = entry
	}
	entry.users++
	return entry, first
}

func (p *Pool[C]) leave(key PoolKey, entry *pooled[C]) {
	p.mu.Lock()
	entry.users--
	last := entry.users == 0
	if last && p.current[key] == entry {
		delete(p.current, key)
	}
	p.mu.Unlock()
	if last && entry.err == nil {
		entry.conn.Close()
	}
}

func (e *pooled[C]) connect(ctx context.Context, dial func(context.Context) (C, error)) {
	// If dial panics, those who wait for it dial for themselves.
	e.err, e.abandoned = context.Canceled, true
	defer close(e.dialed)
	e.conn, e.err = dial(ctx)
	e.abandoned = e.err != nil && ctx.Err() != nil
}

func (e *pooled[C]) useless() bool {
	select {
	case <-e.dialed:
		return e.err != nil || e.conn.Broken()
	default:
		return false
	}
}
