package stan

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/stan.go"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

const (
	requestTimeout = 10 * time.Second
	// Pings are how a client learns that it was replaced, or that a server
	// behind a live NATS connection has gone. The default takes 7 minutes.
	pingSeconds, missedPings = 1, 10
)

// session is one client of the streaming server, on a NATS connection of its
// own: closing that is the only way to interrupt the library's calls.
type session struct {
	nats   *natsconn.Conn
	stream stan.Conn
	calls  sync.WaitGroup
	lost   func(error)
	log    *slog.Logger
}

// temporaryClientID is a client id for work that has no position.
func temporaryClientID() string { return "subfleet-" + rand.Text() }

// open connects. lost is told, perhaps twice, when the session is of no more use.
func (c *connection) open(ctx context.Context, env drivers.Env, clientID string, lost func(error)) (*session, error) {
	// Dial's codes are JetStream's, which AMBSS numbers alike up to here.
	conn, err := c.Dial(ctx, env)
	if err != nil {
		return nil, err
	}
	s := &session{nats: conn, lost: lost, log: env.Log}
	conn.Watch(s)
	err = s.call(ctx, func() (err error) {
		s.stream, err = stan.Connect(c.ClusterID, clientID, stan.NatsConn(conn.Conn),
			stan.ConnectWait(requestTimeout), stan.Pings(pingSeconds, missedPings),
			stan.SetConnectionLostHandler(s.pingFailed))
		return err
	})
	if err == nil {
		return s, nil
	}
	s.drop()
	if errors.Is(err, stan.ErrConnectReqTimeout) {
		err = errors.New("no streaming server answers to that name; check brokerConnection.clusterId")
	} else if strings.Contains(err.Error(), "clientID already registered") {
		// The server has no code for this. Nor does it say whose client is still answering.
		err = fmt.Errorf("%w: another client has that id; if it is another fleet's, give this fleet a name of its own with --fleet-name", err)
	}
	return nil, drivers.Errorf(codeConnect, "connecting to cluster %s as %s: %w", c.ClusterID, clientID, err)
}

// Lost implements natsconn.Watcher.
func (s *session) Lost(err error) { s.lost(&drivers.Error{Code: codeLost, Err: err}) }

// Trouble implements natsconn.Watcher. The connection has no other user, so a
// refused subject or a dropped message concerns this one.
func (s *session) Trouble(err error) { s.Lost(err) }

func (s *session) pingFailed(_ stan.Conn, cause error) {
	defer drivers.Recover(s.log, s.lost)
	// The server has no other sign for this, nor one that tells the two apart.
	if strings.Contains(cause.Error(), "client has been replaced") {
		cause = fmt.Errorf("%w, or the server has forgotten it", drivers.ErrTakenOver)
	}
	s.Lost(cause)
}

// call returns when ctx ends, and leaves the library's call for drop to end.
func (s *session) call(ctx context.Context, blocking func() error) error {
	result := make(chan error, 1)
	s.calls.Go(func() {
		defer drivers.Recover(s.log, func(err error) { result <- err })
		result <- blocking()
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// close signs off. The request names only the client id, and so would end a
// successor's session too: one that may have been replaced is dropped instead.
func (s *session) close(ctx context.Context) error {
	defer s.drop()
	if err := s.call(ctx, s.stream.Close); err != nil {
		return drivers.Errorf(codeCloseConnection, "closing the connection to NATS Streaming: %w", err)
	}
	return nil
}

// drop frees everything without a word to the server.
func (s *session) drop() {
	s.nats.Close()
	s.calls.Wait()
	if s.stream != nil {
		_ = s.stream.Close() // stops its timers; its request fails on the closed connection
	}
}

var errNoMessage = errors.New("the channel has no such message")

// peek reads the first message from a position, and leaves no trace.
func (s *session) peek(ctx context.Context, channel string, from stan.SubscriptionOption, wait time.Duration) (*stan.Msg, error) {
	found := make(chan *stan.Msg, 1)
	var message *stan.Msg
	err := s.call(ctx, func() error {
		reading, err := s.stream.Subscribe(channel, func(m *stan.Msg) { found <- m },
			from, stan.MaxInflight(1), stan.SetManualAckMode(), stan.AckWait(endlessAckWait))
		if err != nil {
			return err
		}
		select {
		case message = <-found:
		case <-time.After(wait):
			err = errNoMessage
		case <-ctx.Done():
			err = ctx.Err()
		}
		return errors.Join(err, reading.Unsubscribe())
	})
	if err != nil {
		return nil, err
	}
	return message, nil
}
