package natsconn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
)

// Conn is a connection that subscribers with equal settings share. It never
// reconnects, which would hide from them what was lost meanwhile.
type Conn struct {
	*nats.Conn
	// Requested counts the bytes that pull requests have asked for.
	Requested atomic.Int64

	socket    *socket
	log       *slog.Logger
	clustered bool
	ended     <-chan struct{}
	end       context.CancelFunc
	answering sync.Once
	questions chan *nats.Msg
	broken    atomic.Bool
	// subscriptionsFull means that the server allows it no more subscriptions.
	subscriptionsFull atomic.Bool

	mu       sync.Mutex
	watchers map[Watcher]struct{}
}

// Watcher is told what happens to a Conn. Its methods must not block.
type Watcher interface {
	// Lost reports the end of the connection.
	Lost(err error)
	// Trouble reports an error that the connection survives. It may concern
	// another user of the connection.
	Trouble(err error)
}

var pool drivers.Pool[*Conn]

// Acquire returns the shared connection for these settings.
func (s *Settings) Acquire(ctx context.Context, env drivers.Env) (conn *Conn, release func(), err error) {
	key := s.PoolKey(env.DialRules, string(s.Token), string(s.Credentials), string(s.NKeySeed), strconv.FormatBool(s.TLSFirst), s.InboxPrefix)
	return pool.Acquire(ctx, key, func(ctx context.Context) (*Conn, error) { return s.Dial(ctx, env) })
}

// Dial returns a connection for the caller alone.
func (s *Settings) Dial(ctx context.Context, env drivers.Env) (*Conn, error) {
	endpoints, err := s.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	signing, err := s.signing()
	if err != nil {
		return nil, &drivers.Error{Code: CodeOptions, Err: err}
	}
	conn, err := drivers.ConnectFirst(ctx, env, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*Conn, error) {
		return s.connect(ctx, env, endpoint, signing)
	}, (*Conn).Close)
	if err != nil {
		return nil, &drivers.Error{Code: CodeConnect, Err: err}
	}
	return conn, nil
}

func (s *Settings) connect(ctx context.Context, env drivers.Env, endpoint drivers.Endpoint, signing nats.Option) (*Conn, error) {
	dialed, err := env.Dial(ctx, "tcp", endpoint.Address)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: &socket{Conn: dialed}, log: env.Log, watchers: map[Watcher]struct{}{}}
	alive, end := context.WithCancel(context.Background())
	c.ended, c.end = alive.Done(), end
	stop := context.AfterFunc(ctx, func() { _ = dialed.Close() })
	c.Conn, err = nats.Connect(endpoint.Scheme+"://"+endpoint.Address, signing, func(o *nats.Options) error {
		o.Name, o.InboxPrefix = "subfleet", s.InboxPrefix
		o.CustomDialer, o.SkipHostLookup = c.socket, true
		o.AllowReconnect, o.IgnoreDiscoveredServers = false, true
		o.Timeout, o.FlusherTimeout, o.PingInterval = time.Minute, 10*time.Second, 5*time.Second
		o.TLSConfig, o.Secure, o.TLSHandshakeFirst = endpoint.TLS, endpoint.TLS != nil || s.TLSFirst, s.TLSFirst
		o.ProxyPath = endpoint.Path
		o.User, o.Password, o.Token = endpoint.Username, string(endpoint.Password), string(s.Token)
		if s.Username == "" && o.Password == "" {
			// A URL's user without a password is a token.
			o.User, o.Token = "", cmp.Or(o.Token, o.User)
		}
		o.ClosedCB = c.closed
		o.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
				c.subscriptionsFull.Store(true)
			}
			c.tell(func(w Watcher) { w.Trouble(err) })
		}
		return nil
	})
	if !stop() && err == nil {
		c.Close()
		return nil, ctx.Err()
	}
	if err != nil {
		_ = dialed.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	if c.clustered = c.ConnectedClusterName() != ""; c.clustered {
		// The answer itself is of no interest, only that something is read.
		c.socket.giveUpWhenSilent(func() { _ = c.Flush() })
	}
	return c, nil
}

// Clustered means that the server has peers, which elect leaders and can take its place.
func (c *Conn) Clustered() bool { return c.clustered }

func (c *Conn) abort(error) { _ = c.socket.Close() }

func (c *Conn) closed(library *nats.Conn) {
	c.broken.Store(true)
	c.end()
	err := lost(library)
	c.tell(func(w Watcher) { w.Lost(err) })
}

func lost(library *nats.Conn) error {
	return drivers.Errorf(CodeConnect, "the connection was lost: %w", cmp.Or(library.LastError(), nats.ErrConnectionClosed))
}

func (c *Conn) tell(call func(Watcher)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for watcher := range c.watchers {
		c.tellOne(watcher, call)
	}
}

// tellOne keeps a watcher's panic from keeping the news from the others.
func (c *Conn) tellOne(watcher Watcher, call func(Watcher)) {
	defer drivers.Recover(c.log, c.abort)
	call(watcher)
}

// Watch adds a Watcher, which is not called after unwatch has returned.
func (c *Conn) Watch(watcher Watcher) (unwatch func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers[watcher] = struct{}{}
	if c.broken.Load() {
		watcher.Lost(lost(c.Conn))
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, watcher)
	}
}

// Sync waits until the server has read all that was sent.
func (c *Conn) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return c.FlushWithContext(ctx)
}

// Denies reports whether err is the server's refusal of the given subject, or
// of one that starts with it if prefix is set.
func Denies(err error, subject string, prefix bool) bool {
	quoted := strconv.Quote(subject)
	if prefix {
		quoted = quoted[:len(quoted)-1]
	}
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), quoted)
}

// Broken implements drivers.Pooled.
func (c *Conn) Broken() bool { return c.broken.Load() || c.subscriptionsFull.Load() }

// Close implements drivers.Pooled. It sends nothing more, so it cannot block.
func (c *Conn) Close() {
	_ = c.socket.Close()
	c.Conn.Close()
}
