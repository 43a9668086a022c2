package httphandler

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// connection is used by one exchange at a time. It holds no buffer.
type connection struct {
	socket socket
	// stream is the socket, or TLS over it.
	stream net.Conn
	// used means that it has carried a reply, so the server may have closed it since.
	used   bool
	opened time.Time
	// done is that of the context whose end closes the socket.
	done    <-chan struct{}
	unwatch func() bool
}

func newConnection(ctx context.Context, raw net.Conn) *connection {
	c := &connection{socket: socket{Conn: raw}, opened: time.Now()}
	if conn, ok := raw.(syscall.Conn); ok {
		c.socket.raw, _ = conn.SyscallConn()
	}
	c.stream = &c.socket
	c.watch(ctx)
	return c
}

func (c *connection) watch(ctx context.Context) {
	c.done = ctx.Done()
	c.unwatch = context.AfterFunc(ctx, func() { _ = c.socket.Close() })
}

// follow makes the connection end with ctx. It is false if it has ended already.
func (c *connection) follow(ctx context.Context) bool {
	if c.done == ctx.Done() {
		return true
	}
	if !c.unwatch() {
		return false
	}
	c.watch(ctx)
	return true
}

func (c *connection) close() {
	c.unwatch()
	_ = c.socket.Close()
}

// writeWhatFits writes what the kernel takes without waiting, and returns how
// much that was. TLS cannot stop within a record, so under it that is nothing.
func (c *connection) writeWhatFits(parts [][]byte) (n int) {
	if c.stream == &c.socket && c.socket.raw != nil {
		// An error comes again when the rest is written.
		_ = c.socket.raw.Write(func(fd uintptr) bool {
			n, _ = unix.Writev(int(fd), parts)
			return true
		})
	}
	return max(n, 0)
}

// socket has deadlines that cost no timer update for each call: it leaves an
// earlier deadline armed, and moves it only when it fires too soon.
type socket struct {
	net.Conn
	// raw is nil where Conn is not the kernel's own.
	raw         syscall.RawConn
	read, write struct{ wanted, armed time.Time }
	// timedOut means that a read reached its deadline. The reply parser does
	// not pass that on reliably.
	timedOut bool
}

func (s *socket) readBy(deadline time.Time) {
	s.read.wanted = deadline
	if s.read.armed.IsZero() || deadline.Before(s.read.armed) {
		s.armRead()
	}
}

func (s *socket) writeBy(deadline time.Time) {
	s.write.wanted = deadline
	if s.write.armed.IsZero() || deadline.Before(s.write.armed) {
		s.armWrite()
	}
}

// Setting a deadline fails only on a closed socket, where I/O fails too.
func (s *socket) armRead() {
	s.read.armed = s.read.wanted
	_ = s.SetReadDeadline(s.read.armed)
}

func (s *socket) armWrite() {
	s.write.armed = s.write.wanted
	_ = s.SetWriteDeadline(s.write.armed)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if s.read.armed.Before(s.read.wanted) {
		s.armRead()
		return s.Read(p)
	}
	s.timedOut = true
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !s.write.armed.Before(s.write.wanted) {
		return n, err
	}
	s.armWrite()
	rest, err := s.Conn.Write(p[n:])
	return n + rest, err
}
