package servers

import (
	"net"
	"net/url"
	"sync"
)

// Proxy forwards TCP connections, and fails them on request. It is safe for concurrent use.
type Proxy struct {
	// URL is the target's, with the proxy's address.
	URL string
	// Addr is host:port.
	Addr string

	running sync.WaitGroup

	mu       sync.Mutex
	target   string
	changed  *sync.Cond
	listener net.Listener // nil while refusing
	silent   bool
	links    map[*link]struct{}
}

// link is a client's connection and ours to the target.
type link struct{ client, server net.Conn }

// NewProxy starts a proxy to the host of a URL, until the test ends.
func NewProxy(t T, targetURL string) *Proxy {
	t.Helper()
	target, err := url.Parse(targetURL)
	check(t, err)
	return newProxy(t, loopback(FreePort(t)), target.Host, targetURL)
}

func newProxy(t T, addr, target, targetURL string) *Proxy {
	t.Helper()
	address, err := url.Parse(targetURL)
	check(t, err)
	address.Host = addr
	p := &Proxy{URL: address.String(), Addr: addr, target: target, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(func() {
		p.Refuse()
		p.running.Wait()
	})
	p.Restore(t)
	return p
}

// Cut closes the open connections. New ones are still accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for link := range p.links {
		p.drop(link)
	}
}

// Refuse closes the open connections and the port, until Restore.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
	p.mu.Unlock()
	p.Cut()
}

// Blackhole passes nothing on, not even the end of a connection, until Restore.
// As after a real partition, what was sent meanwhile then arrives, unless Cut comes first.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
}

// Restore undoes Refuse and Blackhole.
func (p *Proxy) Restore(t T) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = false
	p.changed.Broadcast()
	if p.listener == nil {
		listener, err := net.Listen("tcp", p.Addr)
		check(t, err)
		p.listener = listener
		p.running.Go(func() { p.accept(listener) })
	}
}

// Retarget sends new connections to another host:port.
func (p *Proxy) Retarget(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = addr
}

// Connections is how many are open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		target := p.target
		p.mu.Unlock()
		server, err := net.DialTimeout("tcp", target, patience)
		if err != nil {
			_ = client.Close()
			continue
		}
		link := &link{client: client, server: server}
		p.mu.Lock()
		p.links[link] = struct{}{}
		if p.listener != listener {
			p.drop(link)
		}
		p.mu.Unlock()
		p.running.Go(func() { p.forward(link, server, client) })
		p.running.Go(func() { p.forward(link, client, server) })
	}
}

func (p *Proxy) forward(link *link, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !p.awaitPassage(link) || err != nil {
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			// The other direction ends the link, once it has passed on what it holds.
			return
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(link)
}

// awaitPassage waits out a black hole, and tells whether the link is still open.
func (p *Proxy) awaitPassage(link *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.links[link]; !open || !p.silent {
			return open
		}
		p.changed.Wait()
	}
}

func (p *Proxy) drop(link *link) {
	_ = link.client.Close()
	_ = link.server.Close()
	delete(p.links, link)
	p.changed.Broadcast()
}
