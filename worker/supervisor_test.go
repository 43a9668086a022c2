package worker_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/test/fleet"
)

func TestAClaimWhoseTakingWentUnansweredIsRun(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.replies.lose("TakeClaims", 2)
	s.subscribe()
	s.awaitOwner("a")
	assert.True(t, s.replies.allLost("TakeClaims"))
	s.MustSend(s.stream, 20)
	assert.Zero(t, s.AwaitAll().Repeated)
}

func TestAReportThatWentUnansweredIsCountedOnce(t *testing.T) {
	s := newScene(t)
	shutDown := s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	s.replies.lose("WriteSamples", 3)
	s.replies.lose("RecordSamples", 1)
	s.MustSend(s.stream, 50)
	s.AwaitAll()
	fleet.Eventually(t, "the lost answers", func() bool { return s.replies.allLost("WriteSamples") })
	shutDown()
	assert.Equal(t, 50, s.count("SELECT delivered FROM claims"))
	assert.Equal(t, 50, s.count("SELECT sum(delivered) FROM throughput"))

	s.addWorker("b")
	s.MustSend(s.stream, 10)
	s.await("the next owner's count", func(state wire.State) bool { return state.Delivered == 60 })
}

func TestAReleaseThatWentUnansweredStillMovesTheSubscriber(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	s.addWorker("b")
	stop := s.SendSteadily(s.stream, 100)
	s.replies.lose("ReportClaims", 1_000_000)
	s.drain("a")
	s.awaitOwner("b")
	s.replies.lose("ReportClaims", 0)
	stop()
	tally := s.AwaitAll()
	assert.Zero(t, tally.Repeated)
	s.await("a true count", func(state wire.State) bool { return state.Delivered == int64(tally.Delivered) })
}

func TestASeekWhoseEndWentUnansweredReplaysOnce(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	s.MustSend(s.stream, 20)
	s.AwaitAll()
	s.replies.lose("FinishSeek", 1)
	require.NoError(t, s.catalog.Seek(t.Context(), "test", s.stream.Name, "earliest"))
	s.await("the replay", func(state wire.State) bool { return state.Delivered >= 40 })
	assert.True(t, s.replies.allLost("FinishSeek"))
	s.MustSend(s.stream, 4)
	assert.Equal(t, 20, s.AwaitAll().Repeated)
}

func TestAWorkerKeepsItsClaimsOverALostHeartbeat(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	id := s.count("SELECT id FROM workers")
	s.replies.lose("ListLostWorkers", 1)
	fleet.Eventually(t, "the claim to be taken up again", func() bool { return s.count("SELECT epoch FROM claims") > 1 })
	s.awaitOwner("a")
	assert.Equal(t, id, s.count("SELECT id FROM workers"))
	assert.Zero(t, s.count("SELECT count(*) FROM worker_losses"))
	s.MustSend(s.stream, 20)
	s.AwaitAll()
}

func TestARegistrationThatWentUnansweredLeavesNoRow(t *testing.T) {
	s := newScene(t)
	s.replies.lose("RegisterWorker", 2)
	s.addWorker("a")
	assert.True(t, s.replies.allLost("RegisterWorker"))
	fleet.Eventually(t, "the removal of the spare rows", func() bool { return s.count("SELECT count(*) FROM workers") == 1 })
	s.subscribe()
	s.awaitOwner("a")
}

func TestAStopIsSeenWithoutItsNotification(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	// Only triggers on subscribers and workers notify, so this change is silent.
	_, err := s.pool.Exec(t.Context(), "UPDATE claims SET wanted = false, wanted_generation = wanted_generation + 1000")
	require.NoError(t, err)
	fleet.Eventually(t, "the release", func() bool { return s.count("SELECT count(worker_id) FROM claims") == 0 })
}

func TestTheClaimsOfADeletedSubscriberGo(t *testing.T) {
	s := newScene(t)
	s.addWorker("a")
	s.subscribe()
	s.awaitOwner("a")
	require.NoError(t, s.catalog.Stop(t.Context(), "test", s.stream.Name, catalog.StopOptions{}))
	require.NoError(t, s.catalog.DeleteSubscriber(t.Context(), "test", s.stream.Name, catalog.DeleteOptions{}))
	fleet.Eventually(t, "no claim", func() bool { return s.count("SELECT count(*) FROM claims") == 0 })
}

func TestALostWorkerDoesNotLookLiveWhileItIsRemoved(t *testing.T) {
	s := newScene(t)
	id := int32(s.count("INSERT INTO workers (name, version, abilities) VALUES ('dead', '', '{}') RETURNING id"))
	removal, err := s.pool.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = removal.Rollback(t.Context()) }()
	removed, err := db.New(removal).RemoveLostWorker(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, []string{"dead"}, removed)

	assert.Zero(t, s.count("SELECT count(*) FROM live_workers"))
	assert.Zero(t, s.count(fmt.Sprintf("SELECT pg_try_advisory_xact_lock(1937072748, %d)::integer", id)), "it could come back halfway")
}

func TestThreeLostWorkersMakeASuspectUntilAnEdit(t *testing.T) {
	s := newScene(t)
	s.subscribe()
	queries := db.New(s.pool)
	for lost := range 3 {
		assert.Zero(t, s.count("SELECT count(*) FROM suspect_claims"), "after %d losses", lost)
		id := int32(s.count("INSERT INTO workers (name, version, abilities) VALUES ('dead', '', '{}') RETURNING id"))
		_, err := queries.TakeClaims(t.Context(), db.TakeClaimsParams{WorkerID: id, SubscriberIds: []string{s.stream.Name}, Replicas: []int32{0}})
		require.NoError(t, err)
		_, err = queries.RemoveLostWorker(t.Context(), id)
		require.NoError(t, err)
	}
	assert.Equal(t, 1, s.count("SELECT count(*) FROM suspect_claims"))

	s.addWorker("cannot start children")
	s.awaitOwner("cannot start children")
	require.NoError(t, s.catalog.Seek(t.Context(), "test", s.stream.Name, "latest"))
	assert.Zero(t, s.count("SELECT count(*) FROM suspect_claims"))
}
