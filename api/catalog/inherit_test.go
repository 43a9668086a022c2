package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"subfleet/api/catalog"
	"subfleet/db"
)

// An edit writes subscribers 256 at a time, and these are two such groups.
func TestEditThatIsWrittenInGroupsIsStillOneEdit(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	subscribers := []string{subscriber("a", true)}
	for i := range 260 {
		subscribers = append(subscribers, subscriber(fmt.Sprint("m", i), false))
	}
	last := strings.Replace(subscriber("z", false), `"/configurations/broker"]`, `"/configurations/broker","/configurations/pair"]`, 1)
	subscribers = append(subscribers, strings.Replace(last, `"config"`, `"replicas":2,"config"`, 1))
	f.load(file(broker("1s")+`,{"id":"pair","delivery":{"concurrency":2}}`, subscribers...), catalog.ImportOptions{})
	edit := func(document string) error {
		return f.UpdateConfiguration(ctx, actor, "broker", []byte(document), restart)
	}

	const everything = `SELECT s::text FROM subscribers s UNION ALL SELECT c::text FROM configurations c
		UNION ALL SELECT c::text FROM claims c UNION ALL SELECT count(*)::text FROM audit_log ORDER BY 1`
	require.NoError(t, f.Stop(ctx, actor, "a", catalog.StopOptions{}))
	before := f.column(everything)
	f.refused(edit(strings.Replace(broker("2s"), `"timeout"`, `"ordering":"strict","timeout"`, 1)), catalog.Invalid, "subscribers[z].replicas")
	assert.Equal(t, before, f.column(everything), "the last subscriber undoes what was written for the others")

	const rolling = `SELECT string_agg(id, ' ' ORDER BY id) FROM subscribers WHERE held_config IS NOT NULL GROUP BY rollout`
	require.NoError(t, f.Start(ctx, actor, "a"))
	generation := f.generations()[0]
	require.NoError(t, edit(broker("2s")))
	assert.Empty(t, f.column(rolling))
	assert.NotEqual(t, generation, f.generations()[0], "the only started subscriber restarts at once")

	require.NoError(t, f.Start(ctx, actor, "z"))
	require.NoError(t, edit(broker("3s")))
	assert.Equal(t, []string{"a z"}, f.column(rolling))
	require.NoError(t, f.Start(ctx, actor, "m0"))
	require.NoError(t, edit(broker("4s")))
	assert.Equal(t, []string{"a m0 z"}, f.column(rolling))

	assert.Equal(t, []string{"4s"}, f.column(`SELECT DISTINCT config #>> '{delivery,timeout}' FROM subscribers`))
	assert.Equal(t, []string{"2"}, f.column(`SELECT config #>> '{delivery,concurrency}' FROM subscribers WHERE id = 'z'`))
	assert.Equal(t, []string{"update 1", "inherit 262"}, f.column(`SELECT action || ' ' || count(*) FROM audit_log
		WHERE time = (SELECT max(time) FROM audit_log) AND actor = '`+actor+`' GROUP BY action ORDER BY min(id)`))
}

func TestWorkersTakeClaimsDuringARollingEdit(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	f.load(file(broker("1s"), subscriber("a", true), subscriber("b", true)), catalog.ImportOptions{})
	var worker int32
	require.NoError(t, f.pool.QueryRow(ctx, `INSERT INTO workers (name, version, abilities) VALUES ('w', '', '{}') RETURNING id`).Scan(&worker))

	// This holds the edit up at its last statement.
	obstacle, err := f.pool.Begin(ctx)
	require.NoError(t, err)
	defer func() { _ = obstacle.Rollback(ctx) }()
	_, err = obstacle.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; LOCK audit_log IN SHARE MODE`)
	require.NoError(t, err)
	var editing errgroup.Group
	editing.Go(func() error { return f.UpdateConfiguration(ctx, actor, "broker", []byte(broker("2s")), restart) })
	require.Eventually(t, func() bool {
		return len(f.column(`SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'audit_log'::regclass
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)) > 0
	}, time.Minute, 20*time.Millisecond)

	taken, err := db.New(f.pool).TakeClaims(ctx, db.TakeClaimsParams{WorkerID: worker, SubscriberIds: []string{"a", "b"}, Replicas: []int32{0, 0}})
	require.NoError(t, err)
	require.NoError(t, obstacle.Rollback(ctx))
	require.NoError(t, editing.Wait())
	require.Len(t, taken, 2)
	assert.Equal(t, []string{string(taken[0].Config)}, f.column(`SELECT DISTINCT held_config FROM subscribers`), "they run what is held")
}
