package worker_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func (s *scene) exec(sql string, args ...any) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), sql, args...)
	require.NoError(s.t, err)
}

func (s *scene) awaitDelivered(count int64) {
	s.t.Helper()
	s.await("the count", func(state wire.State) bool { return state.Delivered == count })
}

func TestSteadyTrafficChangesAClaimOnlyOnceAMinute(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	began, changes := time.Now(), 0
	const version = "SELECT xmin::text::integer FROM claims"
	for round, last := int64(1), s.count(version); round <= 4; round++ {
		s.MustSend(s.stream, 5)
		s.awaitDelivered(5 * round)
		assert.EqualValues(t, 5*round, s.count("SELECT sum(delivered) FROM reporting.throughput"))
		if now := s.count(version); now != last {
			last, changes = now, changes+1
		}
	}
	assert.LessOrEqual(t, changes, 1+int(time.Since(began).Minutes()))
}

func TestCountsOutlastTheLossOfTheSamples(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.MustSend(s.stream, 20)
	s.awaitDelivered(20)
	// This is what a crash of PostgreSQL does.
	s.exec("TRUNCATE replica_samples")
	s.replies.lose("ListLostWorkers", 1)
	fleet.Eventually(t, "the claim to be taken up again", func() bool { return s.count("SELECT epoch FROM claims") > 1 })
	assert.Equal(t, 20, s.count("SELECT delivered FROM claims"))
	assert.Equal(t, 20, s.count("SELECT sum(delivered) FROM throughput"))
}

// owner plays a worker that holds one replica.
type owner struct {
	*scene
	id        int32
	claim     db.TakeClaimsRow
	delivered int64
}

func (s *scene) takeClaim(replica int32) *owner {
	o := &owner{scene: s, id: int32(s.count("INSERT INTO workers (name, version, abilities) VALUES ('w', '', '{}') RETURNING id"))}
	claims, err := db.New(s.pool).TakeClaims(s.t.Context(), db.TakeClaimsParams{WorkerID: o.id, SubscriberIds: []string{s.stream.Name}, Replicas: []int32{replica}})
	require.NoError(s.t, err)
	require.Len(s.t, claims, 1)
	o.claim = claims[0]
	return o
}

func (o *owner) sample(minute time.Time, highestLag int64) {
	none := []int64{0}
	require.NoError(o.t, db.New(o.pool).WriteSamples(o.t.Context(), db.WriteSamplesParams{
		WorkerID: o.id, SubscriberIds: []string{o.claim.SubscriberID}, Replicas: []int32{o.claim.Replica},
		Epochs: []int64{o.claim.Epoch}, Generations: []int64{o.claim.Generation}, Minutes: []time.Time{minute},
		Delivered: []int64{o.delivered}, Filtered: none, Failures: none, DeadLetters: none, Gaps: none,
		Lags: none, HighestLags: []int64{highestLag}, Busy: []bool{false},
	}))
}

func (s *scene) record() (passedOver []string) {
	passedOver, err := db.New(s.pool).RecordSamples(s.t.Context(), []string{s.stream.Name})
	require.NoError(s.t, err)
	return passedOver
}

func TestCountsAndMinutesStayTrueThroughLostOwnersAndCrashes(t *testing.T) {
	s := newScene(t)
	s.subscribe()
	s.exec("UPDATE subscribers SET replicas = 2")
	owners := []*owner{s.takeClaim(0), s.takeClaim(1)}
	minute := time.Now().Truncate(time.Minute)
	random := rand.New(rand.NewPCG(1, 2))
	var total int64
	minutes := map[int64]int64{}
	for step := range 120 {
		replica := random.Int32N(2)
		switch o := owners[replica]; random.IntN(8) {
		case 0:
			s.record()
			minute = minute.Add(time.Minute)
		case 1:
			s.exec("DELETE FROM workers WHERE id = $1", o.id)
			owners[replica] = s.takeClaim(replica)
			// A former owner that has not noticed yet is not heard.
			o.delivered += 1000
			o.sample(minute, 0)
		case 2:
			require.NoError(t, db.New(s.pool).RecordAbandonedSamples(t.Context()))
			s.exec("TRUNCATE replica_samples")
			owners[0].sample(minute, 0)
			owners[1].sample(minute, 0)
		default:
			more := 1 + random.Int64N(9)
			o.delivered, total, minutes[minute.Unix()] = o.delivered+more, total+more, minutes[minute.Unix()]+more
			o.sample(minute, 0)
		}
		require.EqualValues(t, total, s.count("SELECT delivered FROM reporting.subscribers"), "step %d", step)
		for _, view := range []string{"throughput_minutes", "reporting.throughput"} {
			var shown map[int64]int64
			require.NoError(t, s.pool.QueryRow(t.Context(), `
				SELECT coalesce(jsonb_object_agg(extract(epoch FROM minute)::bigint, delivered), '{}') FROM `+view).Scan(&shown))
			require.Equal(t, minutes, shown, "%s at step %d", view, step)
		}
	}
}

func TestAMinutesLagIsTheSumOfItsReplicasHighest(t *testing.T) {
	s := newScene(t)
	s.subscribe()
	s.exec("UPDATE subscribers SET replicas = 2")
	first, second, minute := s.takeClaim(0), s.takeClaim(1), time.Now().Truncate(time.Minute)
	first.sample(minute, 30)
	second.sample(minute, 4)
	s.exec("DELETE FROM workers WHERE id = $1", first.id)
	s.takeClaim(0).sample(minute, 20)
	assert.Equal(t, 34, s.count("SELECT lag FROM throughput_minutes"))
	s.record()
	second.sample(minute, 5)
	s.record()
	assert.Equal(t, 34, s.count("SELECT lag FROM throughput"))
}

func TestSamplesWaitForALockedClaimAndOutlastADelete(t *testing.T) {
	s := newScene(t)
	s.subscribe()
	o := s.takeClaim(0)
	o.sample(time.Now().Truncate(time.Minute), 0)
	require.NoError(t, pgx.BeginFunc(t.Context(), s.pool, func(edit pgx.Tx) error {
		_, err := edit.Exec(t.Context(), "SELECT FROM claims FOR NO KEY UPDATE")
		o.delivered = 7
		o.sample(time.Now().Truncate(time.Minute), 0)
		assert.Equal(t, []string{s.stream.Name}, s.record())
		return err
	}))
	s.exec("DELETE FROM workers")
	require.NoError(t, s.catalog.Stop(t.Context(), "test", s.stream.Name, catalog.StopOptions{}))
	require.NoError(t, s.catalog.DeleteSubscriber(t.Context(), "test", s.stream.Name, catalog.DeleteOptions{}))
	assert.Equal(t, 7, s.count("SELECT sum(delivered) FROM throughput"))
	assert.Zero(t, s.count("SELECT count(*) FROM replica_samples"))
}

func TestAStandbyShowsTheRecordedMinutes(t *testing.T) {
	t.Parallel()
	primary := servers.NewPostgres(t)
	primary.Execute(t, "INSERT INTO throughput VALUES ('orders', now(), 3, 0, 0, 0, 0)")
	conn, err := pgx.Connect(t.Context(), primary.Standby(t).URL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var delivered int
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT delivered FROM reporting.throughput").Scan(&delivered))
	assert.Equal(t, 3, delivered)
}
