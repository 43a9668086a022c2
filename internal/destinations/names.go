package destinations

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	nameKeptFor   = time.Minute
	lookupTimeout = 5 * time.Second
	// mostLookups bounds those under way. The names beyond it wait until they are asked about again.
	mostLookups = 256
)

// Names remembers what host names resolve to, for callers that cannot wait. It only
// guides placement: Dial checks each address as it connects. The zero value is ready.
type Names struct {
	mu      sync.Mutex
	entries map[string]*name
	pending int
	sweptAt time.Time
	lookups sync.WaitGroup
}

type name struct {
	addresses []netip.Addr
	askedAt   time.Time
	// answered is closed when its first lookup has ended.
	answered chan struct{}
}

// Known returns the last answer for a host, if any, and has an old one renewed.
func (n *Names) Known(host string) []netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if entry := n.renew(host); entry != nil {
		return entry.addresses
	}
	return nil
}

// Await returns when each host has been looked up once, or ctx ends. It does not
// wait again for a host that it has waited for.
func (n *Names) Await(ctx context.Context, hosts []string) {
	var unanswered []chan struct{}
	n.mu.Lock()
	for _, host := range hosts {
		isNew := n.entries[host] == nil
		if entry := n.renew(host); entry != nil && isNew {
			unanswered = append(unanswered, entry.answered)
		}
	}
	n.mu.Unlock()
	for _, answered := range unanswered {
		select {
		case <-answered:
		case <-ctx.Done():
		}
	}
}

// Wait returns when no lookup is under way.
func (n *Names) Wait() { n.lookups.Wait() }

// renew expects the lock to be held. It returns nil for a host that must wait its turn.
func (n *Names) renew(host string) *name {
	entry, now := n.entries[host], time.Now()
	if entry != nil && now.Sub(entry.askedAt) < nameKeptFor || n.pending == mostLookups {
		return entry
	}
	if n.entries == nil {
		n.entries = map[string]*name{}
	}
	first := entry == nil
	if first {
		entry = &name{answered: make(chan struct{})}
		n.entries[host] = entry
	}
	entry.askedAt = now
	if now.Sub(n.sweptAt) > nameKeptFor {
		n.sweptAt = now
		maps.DeleteFunc(n.entries, func(_ string, old *name) bool { return now.Sub(old.askedAt) > 10*nameKeptFor })
	}
	n.pending++
	n.lookups.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.pending--; err == nil {
			entry.addresses = addresses
		}
		if first {
			close(entry.answered)
		}
	})
	return entry
}
