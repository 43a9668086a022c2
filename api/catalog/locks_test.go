package catalog_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/catalog"
	"subfleet/db"
	"subfleet/test/servers"
)

// failures is a tracer that sees every statement's error, also those that the
// catalog would hide by trying again.
type failures struct {
	t     *testing.T
	count atomic.Int32
}

func (*failures) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (f *failures) TraceQueryEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if failure, fromServer := errors.AsType[*pgconn.PgError](data.Err); fromServer {
		f.count.Add(1)
		f.t.Errorf("%s\n%s\n%s", failure.Message, failure.Detail, failure.Where)
	}
}

// superviseOnce does what a worker's supervisor does in one turn: it reports on its
// claims, releases those that are out of date, and takes those that are free.
func superviseOnce(ctx context.Context, q *db.Queries, worker int32) error {
	own, err := q.ListOwnClaims(ctx, worker)
	if err != nil {
		return err
	}
	r := reportOn(own, worker)
	ones := slices.Repeat([]int64{1}, len(own))
	if err := q.WriteSamples(ctx, db.WriteSamplesParams{
		WorkerID: worker, SubscriberIds: r.SubscriberIds, Replicas: r.Replicas, Epochs: r.Epochs, Generations: r.Generations,
		Minutes: slices.Repeat([]time.Time{time.Now().Truncate(time.Minute)}, len(own)), Busy: r.Releases,
		Delivered: ones, Filtered: ones, Failures: ones, DeadLetters: ones, Gaps: ones, Lags: ones, HighestLags: ones,
	}); err != nil {
		return err
	}
	if _, err := q.RecordSamples(ctx, r.SubscriberIds); err != nil {
		return err
	}
	if _, err := q.ReportClaims(ctx, r); err != nil {
		return err
	}
	wanted := db.TakeClaimsParams{WorkerID: worker}
	for replica := range int32(8) {
		wanted.SubscriberIds, wanted.Replicas = append(wanted.SubscriberIds, "b", "a"), append(wanted.Replicas, 7-replica, 7-replica)
	}
	_, err = q.TakeClaims(ctx, wanted)
	return err
}

func TestRandomChangesNeverDeadlockWithWorkers(t *testing.T) {
	t.Parallel()
	failed := &failures{t: t}
	config, err := pgxpool.ParseConfig(servers.Database(t))
	require.NoError(t, err)
	config.MaxConns, config.ConnConfig.Tracer = 10, failed
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()

	ctx, c := t.Context(), catalog.New(pool, nil)
	document := func(id string, replicas int) []byte {
		return fmt.Appendf(nil, `{"id": %q, "replicas": %d, "config": {"factory": {"id": "nats"}, "subscribeTopic": {"subjects": ["s"]},
			"handler": {"log": {}}, "delivery": {"ordering": "none"}}}`, id, replicas)
	}
	ids := []string{"a", "b"}
	var workers, clients sync.WaitGroup
	var done atomic.Bool
	for _, id := range ids {
		_, err := c.CreateSubscriber(ctx, actor, document(id, 8))
		require.NoError(t, err)
		var worker int32
		require.NoError(t, pool.QueryRow(ctx, `INSERT INTO workers (name, version, abilities) VALUES ($1, '', '{}') RETURNING id`, id).Scan(&worker))
		workers.Go(func() {
			for !done.Load() && assert.NoError(t, superviseOnce(ctx, db.New(pool), worker)) {
				continue
			}
		})
	}
	for client := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(client, 0))
			for i := 0; i < 60 && failed.count.Load() == 0; i++ {
				var err error
				switch id := ids[random.IntN(len(ids))]; random.IntN(4) {
				case 0:
					err = c.Stop(ctx, actor, id, catalog.StopOptions{})
				case 1:
					err = c.Start(ctx, actor, id)
				default:
					err = c.UpdateSubscriber(ctx, actor, id, document(id, 4+random.IntN(5)), catalog.UpdateOptions{Restart: true})
				}
				if refusal, refused := errors.AsType[*catalog.Error](err); !refused || refusal.Fault != catalog.WrongState {
					assert.NoError(t, err)
				}
			}
		})
	}
	clients.Wait()
	done.Store(true)
	workers.Wait()
}

func TestAnImportLocksClaimsInTheOrderOfTheirKey(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	entry := func(id, subject string) string {
		return fmt.Sprintf(`{id: %s, config: {factory: {id: nats}, subscribeTopic: {subjects: [%s]}, handler: {log: {}}}}`, id, subject)
	}
	options := catalog.ImportOptions{Set: "s", Prune: true, Restart: true}
	f.load("subscribers: ["+entry("a", "old")+", "+entry("b", "old")+"]", options)

	worker, err := f.pool.Begin(ctx)
	require.NoError(t, err)
	_, err = worker.Exec(ctx, `SELECT FROM claims WHERE subscriber_id = 'a' FOR UPDATE`)
	require.NoError(t, err)
	var importing sync.WaitGroup
	importing.Go(func() {
		_, err := f.Import(ctx, actor, []byte("subscribers: ["+entry("a", "new")+"]"), options)
		assert.NoError(t, err)
	})
	assert.Eventually(t, func() bool {
		return len(f.column(`SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)) > 0
	}, time.Minute, 10*time.Millisecond)
	_, err = worker.Exec(ctx, `SELECT FROM claims WHERE subscriber_id = 'b' FOR UPDATE NOWAIT`)
	assert.NoError(t, err, "the import deleted b before it locked a")
	assert.NoError(t, worker.Rollback(ctx))
	importing.Wait()
}

func reportOn(own []db.ListOwnClaimsRow, worker int32) db.ReportClaimsParams {
	r := db.ReportClaimsParams{WorkerID: worker}
	for _, claim := range own {
		r.SubscriberIds, r.Replicas = append(r.SubscriberIds, claim.SubscriberID), append(r.Replicas, claim.Replica)
		r.Epochs, r.Generations = append(r.Epochs, claim.Epoch), append(r.Generations, claim.Generation)
		r.Releases, r.Phases = append(r.Releases, !claim.Current), append(r.Phases, "running")
		r.Reports = append(r.Reports, json.RawMessage(`{}`))
	}
	return r
}

// SKIP LOCKED does wait if a row's writer commits at just the wrong instant, which random changes seldom hit.
func TestAReportLocksClaimsInTheOrderOfTheirKey(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	f.load(`subscribers: [{id: a, replicas: 8, config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}},
  delivery: {ordering: none}}}]`, catalog.ImportOptions{})
	exec := func(sql string) {
		_, err := f.pool.Exec(ctx, sql)
		require.NoError(t, err, sql)
	}
	var worker int32
	require.NoError(t, f.pool.QueryRow(ctx, `INSERT INTO workers (name, version, abilities) VALUES ('w', '', '{}') RETURNING id`).Scan(&worker))
	for replica := 7; replica >= 0; replica-- {
		exec(fmt.Sprintf(`UPDATE claims SET worker_id = %d WHERE replica = %d`, worker, replica))
	}
	own, err := db.New(f.pool).ListOwnClaims(ctx, worker)
	require.NoError(t, err)
	slices.SortFunc(own, func(a, b db.ListOwnClaimsRow) int { return int(b.Replica - a.Replica) })

	// With an earlier snapshot the report fails at a claim that has changed. The
	// claims that it had locked by then keep the id of its transaction.
	reporting, err := f.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	require.NoError(t, err)
	defer func() { _ = reporting.Rollback(ctx) }()
	var transaction string
	require.NoError(t, reporting.QueryRow(ctx, `SELECT pg_current_xact_id()::xid::text`).Scan(&transaction))
	exec(`UPDATE claims SET phase_since = now() WHERE replica = 3`)
	_, err = db.New(reporting).ReportClaims(ctx, reportOn(own, worker))
	require.ErrorContains(t, err, "SQLSTATE 40001")
	assert.Equal(t, []string{"0", "1", "2"}, f.column(`SELECT replica::text FROM claims WHERE xmax::text = '`+transaction+`' ORDER BY replica`))
}
