package drivertest

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// Network is one worker's way to the broker, with faults on demand.
type Network struct {
	// alias is a loopback address that stands for 127.0.0.1 in this worker's
	// URLs. It keeps drivers from sharing a connection between two workers.
	alias string
	read  atomic.Int64

	mu    sync.Mutex
	conns map[*faultyConn]struct{}
	// thawed is nil unless the network is frozen.
	thawed chan struct{}
	down   bool
}

// deadPort is refused without dialling.
const deadPort = "1"

var errUnreachable = errors.New("connection refused by the test's network")

func (n *Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == n.alias {
		host = "127.0.0.1"
	}
	n.mu.Lock()
	thawed := n.thawed
	n.mu.Unlock()
	if thawed != nil {
		// A frozen process hears of no refusal either.
		select {
		case <-thawed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	n.mu.Lock()
	refused := n.down || port == deadPort
	n.mu.Unlock()
	if refused {
		return nil, errUnreachable
	}
	raw, err := new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	conn := &faultyConn{Conn: raw, network: n, closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns[conn] = struct{}{}
	return conn, nil
}

// Cut breaks the connections that are open now.
func (n *Network) Cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.conns {
		_ = conn.Conn.Close()
	}
}

// Kill breaks all connections and refuses new ones, as if the process had died.
func (n *Network) Kill() {
	n.mu.Lock()
	n.down = true
	n.mu.Unlock()
	n.Cut()
}

// Freeze lets nothing pass, not even the closing of a connection, until Thaw.
func (n *Network) Freeze() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.thawed = make(chan struct{})
}

// Thaw lets through what Freeze held back.
func (n *Network) Thaw() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.thawed == nil {
		return
	}
	close(n.thawed)
	n.thawed = nil
	for conn := range n.conns {
		_, _ = conn.Conn.Write(conn.unsent)
		conn.unsent = nil
		if conn.isClosed() {
			_ = conn.Conn.Close()
			delete(n.conns, conn)
		}
	}
}

// Open counts the connections that the driver has not closed.
func (n *Network) Open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.conns)
}

// BytesRead counts what the driver has read from the broker.
func (n *Network) BytesRead() int64 { return n.read.Load() }

type faultyConn struct {
	net.Conn
	network *Network
	closed  chan struct{}
	// unsent is guarded by the network's mutex.
	unsent []byte
}

func (c *faultyConn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func (c *faultyConn) Read(p []byte) (int, error) {
	if c.isClosed() {
		return 0, net.ErrClosed
	}
	n, err := c.Conn.Read(p)
	c.network.read.Add(int64(n))
	c.network.mu.Lock()
	thawed := c.network.thawed
	c.network.mu.Unlock()
	if thawed != nil && n > 0 {
		select {
		case <-thawed:
		case <-c.closed:
		}
	}
	if c.isClosed() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.isClosed() {
		return 0, net.ErrClosed
	}
	c.network.mu.Lock()
	frozen := c.network.thawed != nil
	if frozen {
		c.unsent = append(c.unsent, p...)
	}
	c.network.mu.Unlock()
	if frozen {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.isClosed() {
		return net.ErrClosed
	}
	close(c.closed)
	if c.network.thawed != nil {
		// Ends a Read, and tells the broker nothing.
		return c.Conn.(*net.TCPConn).CloseRead()
	}
	delete(c.network.conns, c)
	return c.Conn.Close()
}
