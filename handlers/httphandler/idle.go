package httphandler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"subfleet/drivers"
)

// A connection is closed after one to two of these periods without use: sooner
// than firewalls forget it, which would cost a call its whole time-out.
const idlePeriod = 10 * time.Second

// maxAge is how long a busy connection is reused. A new one looks the host up
// again, and so finds a server that has moved or was added.
const maxAge = time.Minute

// idleConnections is a stack, so that light traffic keeps few connections open.
type idleConnections struct {
	mu    sync.Mutex
	stack []*connection
	// untouched is how many, from the bottom, have lain there since the last sweep.
	untouched int
	sweeper   *time.Timer
}

var sharedIdle drivers.Pool[*idleConnections]

// acquireIdle returns the stack of all subscribers of a namespace that reach one
// server in the same way. A connection carries one call at a time and none waits
// for one, so they cannot hold each other up.
func acquireIdle(c *Config, r *route) (idle *idleConnections, release func()) {
	// A server that is sent several requests at once may answer out of turn.
	if c.Pipelining || !c.KeepAlive {
		idle = new(idleConnections)
		return idle, idle.Close
	}
	key := drivers.Connection{TLS: c.TLS}.PoolKey(r.env.DialRules, r.target.Scheme, r.target.Host, fmt.Sprint(r.proxy))
	// Making a stack cannot fail.
	idle, release, _ = sharedIdle.Acquire(context.Background(), key, func(context.Context) (*idleConnections, error) {
		return new(idleConnections), nil
	})
	return idle, release
}

// take returns a connection that ends with ctx, or nil.
func (p *idleConnections) take(ctx context.Context) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for top := len(p.stack) - 1; top >= 0; top-- {
		c := p.stack[top]
		p.stack[top] = nil
		p.stack = p.stack[:top]
		p.untouched = min(p.untouched, top)
		if c.follow(ctx) {
			return c
		}
	}
	return nil
}

// put keeps c for another call, or closes it if it is too old.
func (p *idleConnections) put(c *connection) {
	if time.Since(c.opened) >= maxAge {
		c.close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stack = append(p.stack, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idlePeriod, p.sweep)
	}
}

func (p *idleConnections) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOldest(p.untouched)
	if p.untouched = len(p.stack); p.untouched > 0 {
		p.sweeper.Reset(idlePeriod)
	}
}

// Broken implements drivers.Pooled.
func (*idleConnections) Broken() bool { return false }

// Close closes the connections that are idle now. It implements drivers.Pooled.
func (p *idleConnections) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOldest(len(p.stack))
}

func (p *idleConnections) closeOldest(count int) {
	for _, c := range p.stack[:count] {
		c.close()
	}
	p.stack, p.untouched = slices.Delete(p.stack, 0, count), 0
	if len(p.stack) == 0 && p.sweeper != nil {
		p.sweeper.Stop()
		p.stack, p.sweeper = nil, nil
	}
}
