package rabbitmq

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

// link is one AMQP connection. The library's calls take no deadline, so they
// are bounded by breaking the socket.
type link struct {
	*amqp.Connection
	socket *socket
}

// dial connects. A gate, if given, is passed before each read.
func (c *Connection) dial(ctx context.Context, env drivers.Env, name string, gate *gate) (*link, error) {
	if _, err := c.TLS.Config(); err != nil {
		return nil, drivers.Errorf(codeTLSKeys, "brokerConnection: %w", err)
	}
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	opened, err := drivers.ConnectAny(ctx, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*link, error) {
		conn, err := endpoint.Dial(ctx, env)
		if err != nil {
			return nil, err
		}
		l := &link{socket: newSocket(conn, c.Heartbeat.Std(), gate)}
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
	})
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

func hasReplyCode(err error, code int) bool {
	reply, ok := errors.AsType[*amqp.Error](err)
	return ok && reply.Code == code
}

// socket hides SetReadDeadline from the library, which would renew the deadline
// for every frame, and let it pass while the gate is shut.
type socket struct {
	conn    net.Conn
	reader  *bufio.Reader
	silence time.Duration
	gate    *gate
	closed  chan struct{}
	once    sync.Once
}

func newSocket(conn net.Conn, heartbeat time.Duration, gate *gate) *socket {
	return &socket{
		conn: conn, gate: gate, closed: make(chan struct{}),
		// The library alone would make a system call for every 4 KiB.
		reader: bufio.NewReaderSize(conn, 32<<10),
		// Our heartbeats are short for the broker's sake; a busy broker gets longer.
		silence: max(3*heartbeat, 15*time.Second),
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if s.reader.Buffered() == 0 {
		if s.gate != nil {
			s.gate.pass(s.closed)
		}
		if err := s.conn.SetReadDeadline(time.Now().Add(s.silence)); err != nil {
			return 0, err
		}
	}
	return s.reader.Read(p)
}

func (s *socket) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s *socket) Close() (err error) {
	s.once.Do(func() {
		close(s.closed)
		err = s.conn.Close()
	})
	return err
}
