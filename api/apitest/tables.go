package apitest

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Worker is a worker as the tables show it: a row, and a held lock. It does
// nothing by itself, so that a test decides what happens and when.
type Worker struct {
	ID int32

	node *Node
	lock *pgx.Conn
}

// AddWorker adds a live worker that can run every subscriber stored so far.
func (n *Node) AddWorker(name string) *Worker {
	n.t.Helper()
	lock, err := pgx.ConnectConfig(n.t.Context(), n.Pool.Config().ConnConfig)
	require.NoError(n.t, err)
	worker := &Worker{node: n, lock: lock, ID: Value[int32](n, `
		INSERT INTO workers (name, version, abilities)
		VALUES ($1, 'test', ARRAY(SELECT DISTINCT unnest(needs) FROM subscribers)) RETURNING id`, name)}
	n.t.Cleanup(worker.Die)
	_, err = lock.Exec(n.t.Context(), "SELECT pg_advisory_lock(1937072748, $1)", worker.ID)
	require.NoError(n.t, err)
	return worker
}

// Die drops the worker's lock.
func (w *Worker) Die() { _ = w.lock.Close(context.Background()) }

// Report claims a subscriber as it is now, in a phase and with a JSON report.
func (w *Worker) Report(subscriber, phase, report string) {
	w.node.t.Helper()
	w.node.Exec(`UPDATE claims SET worker_id = $1, epoch = epoch + 1, generation = wanted_generation, phase = $3, report = $4
		WHERE subscriber_id = $2`, w.ID, subscriber, phase, report)
}

// Release gives up a stopped subscriber.
func (w *Worker) Release(subscriber string) {
	w.node.t.Helper()
	w.node.Exec(`UPDATE claims SET worker_id = NULL, epoch = epoch + 1, phase = 'stopped', report = '{}' WHERE subscriber_id = $1`, subscriber)
}

// Answer waits for a task of a kind, and stores a JSON result for it.
func (w *Worker) Answer(kind, result string) {
	w.node.t.Helper()
	w.node.Await(`SELECT EXISTS (SELECT FROM tasks WHERE kind = $1 AND result IS NULL)`, kind)
	w.node.Exec(`UPDATE tasks SET result = $2 WHERE kind = $1 AND result IS NULL`, kind, result)
}

// Await polls until a query selects true.
func (n *Node) Await(query string, args ...any) {
	n.t.Helper()
	for deadline := time.Now().Add(WaitLimit); !Value[bool](n, query, args...); time.Sleep(10 * time.Millisecond) {
		require.True(n.t, time.Now().Before(deadline), "waited in vain for %s", query)
	}
}

// AddDeadLetters stores letters with the keys key-1, key-2 and so on, and the
// bodies {"n":1}, {"n":2} and so on.
func (n *Node) AddDeadLetters(subscriber, cause string, count int) {
	n.t.Helper()
	n.Exec(`INSERT INTO dead_letters (subscriber_id, message_id, topic, key, body, headers, content_type, cause, detail, attempts)
		SELECT $1, ('m' || i)::bytea, 'orders', ('key-' || i)::bytea, ('{"n":' || i || '}')::bytea, '{}', 'application/json', $2, 'answer ' || i, 10
		FROM generate_series(1, $3) i`, subscriber, cause, count)
}
