package rabbitmq

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

// link is one AMQP connection. The library's calls take no deadline, so they
// are bounded by breaking the socket.
type link struct {
	*amqp.Connection
	socket  *socket
	address string
}

// dial connects to the first node that answers. deliver gets the messages that
// the broker delivers, and may be nil on a connection that wants none.
func (c *Connection) dial(ctx context.Context, env drivers.Env, name string, deliver func(message.Message)) (*link, error) {
	if _, err := c.TLS.Config(); err != nil {
		return nil, drivers.Errorf(codeTLSKeys, "brokerConnection: %w", err)
	}
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	opened, err := drivers.ConnectFirst(ctx, env, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*link, error) {
		conn, err := endpoint.Dial(ctx, env)
		if err != nil {
			return nil, err
		}
		l := &link{address: endpoint.Address, socket: newSocket(conn, env.Log, c.Heartbeat.Std(), deliver)}
		defer l.breakWhenDone(ctx)()
		l.Connection, err = amqp.Open(l.socket, amqp.Config{
			SASL:       mechanisms(endpoint),
			Vhost:      cmp.Or(c.VirtualHost, strings.TrimPrefix(endpoint.Path, "/"), "/"),
			Heartbeat:  c.Heartbeat.Std(),
			Locale:     "en_US",
			Properties: amqp.Table{"product": "subfleet", "connection_name": name},
		})
		if err != nil {
			l.abort()
			return nil, cmp.Or(ctx.Err(), err)
		}
		return l, nil
	}, (*link).abort)
	if err != nil {
		return nil, &drivers.Error{Code: codeConnect, Err: err}
	}
	return opened, nil
}

func mechanisms(endpoint drivers.Endpoint) []amqp.Authentication {
	if endpoint.Username != "" || endpoint.Password != "" {
		return []amqp.Authentication{&amqp.PlainAuth{Username: endpoint.Username, Password: string(endpoint.Password)}}
	}
	guest := &amqp.PlainAuth{Username: "guest", Password: "guest"}
	if endpoint.TLS != nil && len(endpoint.TLS.Certificates) > 0 {
		return []amqp.Authentication{new(amqp.ExternalAuth), guest}
	}
	return []amqp.Authentication{guest}
}

func (l *link) abort() { _ = l.socket.Close() }

func (l *link) breakWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, l.abort)
}

const closeTimeout = 5 * time.Second

// close says goodbye if there is time, and frees the connection in any case.
func (l *link) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	defer l.abort()
	defer l.breakWhenDone(ctx)()
	if err := l.Close(); err != nil && !errors.Is(err, amqp.ErrClosed) {
		return drivers.Errorf(codeCloseConnection, "closing the connection: %w", err)
	}
	return nil
}

func (l *link) channel() (*amqp.Channel, error) {
	channel, err := l.Channel()
	if err != nil {
		return nil, drivers.Errorf(codeOpenChannel, "opening a channel: %w", err)
	}
	return channel, nil
}

// isAtLeast compares the broker's version.
func (l *link) isAtLeast(major, minor int) bool {
	version, _ := l.Properties["version"].(string)
	var itsMajor, itsMinor int
	_, _ = fmt.Sscanf(version, "%d.%d", &itsMajor, &itsMinor)
	return itsMajor > major || itsMajor == major && itsMinor >= minor
}

func hasReplyCode(err error, code int) bool {
	reply, ok := errors.AsType[*amqp.Error](err)
	return ok && reply.Code == code
}

// socket is the connection as the library sees it. It has no SetReadDeadline,
// as the library would let the deadline pass while a full inbox stops the reading.
type socket struct {
	conn   net.Conn
	log    *slog.Logger
	timed  *timedReader
	frames frameReader
	// open ends when the socket is closed.
	open       context.Context
	markClosed context.CancelFunc
}

func newSocket(conn net.Conn, log *slog.Logger, heartbeat time.Duration, deliver func(message.Message)) *socket {
	if deliver == nil {
		deliver = func(message.Message) {}
	}
	// The broker sends something twice in each heartbeat. The floor is for a busy one.
	timed := &timedReader{conn: conn, limit: max(2*heartbeat, 6*time.Second)}
	s := &socket{conn: conn, log: log, timed: timed, frames: frameReader{source: bufio.NewReaderSize(timed, 32<<10), deliver: deliver}}
	s.open, s.markClosed = context.WithCancel(context.Background())
	return s
}

// Read runs on the library's goroutine, which closes the connection after an error.
func (s *socket) Read(p []byte) (n int, err error) {
	defer drivers.Recover(s.log, func(cause error) { err = cause })
	return s.frames.Read(p)
}

func (s *socket) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s *socket) Close() error {
	s.markClosed()
	return s.conn.Close()
}

// timedReader gives up on a node that has been silent for the limit.
type timedReader struct {
	conn   net.Conn
	limit  time.Duration
	gaveUp atomic.Bool
}

// silence is how long the node is known to have been silent.
func (r *timedReader) silence() time.Duration {
	if r.gaveUp.Load() {
		return r.limit
	}
	return 0
}

func (r *timedReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(r.limit)); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.gaveUp.Store(true)
		err = fmt.Errorf("the broker was silent for %s", r.limit)
	}
	return n, err
}
