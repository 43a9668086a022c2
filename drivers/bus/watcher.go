package bus

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
)

const (
	// pollInterval is how late a message is when its notification was lost.
	pollInterval = 2 * time.Second
	queryTimeout = 30 * time.Second
	// sharedConnections leaves half of a worker's pool to its own work.
	sharedConnections = 4
)

var watchers drivers.Pool[*watcher]

// watcher wakes all of a worker's consumers when their queues have new copies.
// It listens on one connection of its own, so that an idle consumer costs no
// query, timer or connection.
type watcher struct {
	pool *pgxpool.Pool
	// turns has a place for each query that may run at once.
	turns chan struct{}
	stop  context.CancelFunc
	// ended is closed when the watcher has stopped, and failure is set before that if it panicked.
	ended   chan struct{}
	failure error

	mu        sync.Mutex
	consumers map[int32]map[*consumer]struct{}
}

func acquireWatcher(ctx context.Context, env drivers.Env) (*watcher, func(), error) {
	key := drivers.Connection{}.PoolKey(fmt.Sprintf("%p", env.Database))
	return watchers.Acquire(ctx, key, func(ctx context.Context) (*watcher, error) {
		w := &watcher{
			pool: env.Database, turns: make(chan struct{}, sharedConnections), ended: make(chan struct{}),
			consumers: map[int32]map[*consumer]struct{}{},
		}
		ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
		go func() {
			defer close(w.ended)
			defer drivers.Recover(env.Log, func(err error) { w.failure = err })
			w.run(ctx)
		}()
		return w, nil
	})
}

// Broken implements drivers.Pooled. A watcher reconnects by itself, so only a panic ends it early.
func (w *watcher) Broken() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

// Close implements drivers.Pooled.
func (w *watcher) Close() {
	w.stop()
	<-w.ended
}

// query runs queries on the worker's pool, when it is their turn.
func (w *watcher) query(ctx context.Context, run func(context.Context, *db.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	select {
	case w.turns <- struct{}{}:
		defer func() { <-w.turns }()
		return run(ctx, db.New(w.pool))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *watcher) add(c *consumer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for queue := range c.topics {
		if w.consumers[queue] == nil {
			w.consumers[queue] = map[*consumer]struct{}{}
		}
		w.consumers[queue][c] = struct{}{}
	}
}

func (w *watcher) remove(c *consumer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for queue := range c.topics {
		if delete(w.consumers[queue], c); len(w.consumers[queue]) == 0 {
			delete(w.consumers, queue)
		}
	}
}

func (w *watcher) wake(queues []int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, queue := range queues {
		for c := range w.consumers[queue] {
			c.woken.Send()
		}
	}
}

func (w *watcher) run(ctx context.Context) {
	for {
		// While it cannot listen, the pool may still work. If that is down too,
		// the worker has lost its lease, and says so.
		_ = w.listen(ctx)
		_ = w.query(ctx, w.poll)
		if !wait.Sleep(ctx, pollInterval/4) {
			return
		}
	}
}

func (w *watcher) poll(ctx context.Context, queries *db.Queries) error {
	ctx, cancel := context.WithTimeout(ctx, 2*pollInterval)
	defer cancel()
	queues, err := queries.ListBusQueuesWithCopies(ctx)
	w.wake(queues)
	return err
}

func (w *watcher) listen(ctx context.Context) error {
	connecting, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(connecting, w.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(connecting) }() // The socket is closed in any case.
	// A frozen listener would keep the server from discarding notifications.
	if _, err := conn.Exec(connecting, "SET idle_session_timeout = '30s'; LISTEN "+bus.Channel); err != nil {
		return err
	}
	// Polling on this connection also shows that it is alive.
	for err == nil {
		if err = w.poll(ctx, db.New(conn)); err == nil {
			w.relay(ctx, conn)
		}
	}
	return err
}

// relay passes notifications on until it is time to poll, or the connection breaks.
func (w *watcher) relay(ctx context.Context, conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil || notification.Payload == "" {
			return
		}
		var queues []int32
		for text := range strings.SplitSeq(notification.Payload, ",") {
			if id, err := strconv.ParseInt(text, 10, 32); err == nil {
				queues = append(queues, int32(id))
			}
		}
		w.wake(queues)
	}
}
