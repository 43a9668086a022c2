package worker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
	"subfleet/worker"
)

func TestMain(m *testing.M) { servers.Main(m) }

// scene is one subscriber on a database of its own, with workers in this process.
type scene struct {
	*traffic.Ledger
	t       *testing.T
	url     string
	pool    *pgxpool.Pool
	catalog *catalog.Catalog
	keys    *spec.Keyring
	stream  *traffic.Stream
	replies *lostReplies
}

func newScene(t *testing.T) *scene { return newSceneOn(t, "jetstream") }

func newSceneOn(t *testing.T, factory string) *scene {
	t.Parallel()
	s := &scene{t: t, url: servers.Database(t), Ledger: traffic.NewLedger(t, 4), replies: &lostReplies{left: map[string]int{}}}
	s.pool = s.connect(func(*pgx.ConnConfig) {})
	keys, err := spec.NewKeyring([]string{fleet.EncryptionKey})
	require.NoError(t, err)
	s.keys, s.catalog = keys, catalog.New(s.pool, keys)
	s.stream = traffic.NewStream(t, factory, traffic.Broker(t, factory, false))
	return s
}

func (s *scene) connect(change func(*pgx.ConnConfig)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(s.url)
	require.NoError(s.t, err)
	change(config.ConnConfig)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(s.t, err)
	s.t.Cleanup(pool.Close)
	return pool
}

func (s *scene) subscribe() {
	document, err := json.Marshal(fleet.Object{"id": s.stream.Name, "config": s.stream.Config(s.URL, nil)})
	require.NoError(s.t, err)
	_, err = s.catalog.CreateSubscriber(s.t.Context(), "test", document)
	require.NoError(s.t, err)
}

// addWorker returns a function that shuts the worker down and waits for it.
func (s *scene) addWorker(name string, changes ...func(*worker.Options)) (shutDown func()) {
	options := worker.Options{
		Name: name, Keys: s.keys, Database: s.connect(s.replies.install), Dial: new(net.Dialer).DialContext,
		MessageMemory: 64 << 20, HistoryRetention: time.Hour, Log: slog.New(slog.NewTextHandler(s.t.Output(), nil)),
	}
	for _, change := range changes {
		change(&options)
	}
	node := worker.New(options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, node.Run(ctx)) })
	shutDown = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(shutDown)
	fleet.Eventually(s.t, "the worker's lock", node.Ready)
	return shutDown
}

func (s *scene) await(what string, wanted func(wire.State) bool) (state wire.State) {
	s.t.Helper()
	fleet.Eventually(s.t, what, func() bool {
		state = wire.State{}
		require.NoError(s.t, s.pool.QueryRow(s.t.Context(), "SELECT state FROM subscriber_states").Scan(&state))
		return wanted(state)
	})
	return state
}

func (s *scene) awaitOwner(name string) {
	s.t.Helper()
	s.await("the owner "+name, func(state wire.State) bool {
		return state.Phase == wire.PhaseRunning && strings.Join(state.Workers, ",") == name
	})
}

func (s *scene) count(sql string) (n int) {
	s.t.Helper()
	require.NoError(s.t, s.pool.QueryRow(s.t.Context(), sql).Scan(&n))
	return n
}

func (s *scene) drain(name string) {
	_, err := db.New(s.pool).DrainWorker(s.t.Context(), name)
	require.NoError(s.t, err)
}

// lostReplies breaks a connection after the server has committed a query, and
// before the client has read the answer.
type lostReplies struct {
	mu   sync.Mutex
	left map[string]int
}

// lose drops the next answers to the query with that name in queries/.
func (l *lostReplies) lose(query string, times int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left[query] = times
}

func (l *lostReplies) allLost(query string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.left[query] == 0
}

func (l *lostReplies) install(config *pgx.ConnConfig) {
	config.Tracer = l
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &losingConn{Conn: conn}, err
	}
}

func (l *lostReplies) TraceQueryStart(ctx context.Context, conn *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	name, _, _ := strings.Cut(strings.TrimPrefix(query.SQL, "-- name: "), " ")
	if l.left[name] > 0 {
		l.left[name]--
		conn.PgConn().Conn().(*losingConn).doomed.Store(true)
	}
	return ctx
}

func (*lostReplies) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

type losingConn struct {
	net.Conn
	doomed, executing atomic.Bool
}

// Write lets a statement be prepared; its execution begins with a Bind message.
func (c *losingConn) Write(data []byte) (int, error) {
	if c.doomed.Load() && data[0] == 'B' {
		c.executing.Store(true)
	}
	return c.Conn.Write(data)
}

func (c *losingConn) Read(into []byte) (int, error) {
	const readyForQuery = "Z\x00\x00\x00\x05I"
	for {
		n, err := c.Conn.Read(into)
		if err != nil || !c.executing.Load() {
			return n, err
		}
		if bytes.HasSuffix(into[:n], []byte(readyForQuery)) {
			_ = c.Close()
			return 0, io.ErrUnexpectedEOF
		}
	}
}
