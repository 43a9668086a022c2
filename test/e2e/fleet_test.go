package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestAWorkerClaimsOnlyWhatItCanRun(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("jetstream", 1)
	config := l.config(nil)
	config["brokerConfig"].(object)["brokerConnection"].(object)["password"] = object{"secret": "nats"}
	s.Create(l.Name, config)
	assert.Equal(t, "no worker can run it: none has secret:nats", s.State(l.Name).Reason)

	secrets := t.TempDir()
	able := s.addWorker("--secrets-dir", secrets)
	require.NoError(t, os.WriteFile(filepath.Join(secrets, "nats"), []byte("outdated\n"), 0o600))
	assert.Equal(t, []string{able.Name}, s.AwaitPhase(l.Name, "retrying").Workers)
	require.NoError(t, os.WriteFile(filepath.Join(secrets, "nats"), []byte(servers.Password+"\r\n"), 0o600))
	l.send(3)
	l.AwaitAll()

	copied := t.TempDir()
	require.NoError(t, os.Rename(filepath.Join(secrets, "nats"), filepath.Join(copied, "nats")))
	able = s.addWorker("--secrets-dir", copied)
	l.await("a move to the secret", func(state fleet.State) bool { return slices.Contains(state.Workers, able.Name) })

	s.Do("POST workers/"+able.Name+"/drain", nil)
	assert.Equal(t, "every worker that can run it is draining", s.AwaitPhase(l.Name, "pending").Reason)
}

// sharers creates subscribers that refer to the configuration "shared", and
// returns a function that edits it.
func sharers(s *scene, n int) (l *lane, edit func(handlerURL, brokerURL string)) {
	l = s.plan("nats", 1)
	document := func(handlerURL, brokerURL string) object {
		l.Stream.URL = brokerURL
		config := l.Config(handlerURL, nil)
		config["id"] = "shared"
		return config
	}
	s.Do("POST configurations", document(l.Ledger.URL, l.Broker.URL))
	for i := range n {
		s.Create(fmt.Sprint("s", i), object{"$ref": []string{"/configurations/shared"}})
	}
	for i := range n {
		s.AwaitPhase(fmt.Sprint("s", i), "running")
	}
	return l, func(handlerURL, brokerURL string) {
		s.Do("PUT configurations/shared?restart=true", document(handlerURL, brokerURL))
	}
}

func TestAJoiningWorkerGetsItsShareAndNothingElseMoves(t *testing.T) {
	s := newScene(t, 2)
	sharers(s, 30)
	runningOn := func(worker string) int {
		return s.count("SELECT count(*) FROM reporting.subscribers WHERE phase = 'running' AND '" + worker + "' = ANY (workers)")
	}
	const starts = "SELECT count(*) FROM reporting.state_history WHERE phase = 'starting'"
	fleet.Eventually(t, "halves", func() bool { return runningOn("worker-0") == 15 && runningOn("worker-1") == 15 })
	before := s.count(starts)
	s.addWorker()
	fleet.Eventually(t, "thirds", func() bool {
		return runningOn("worker-0") == 10 && runningOn("worker-1") == 10 && runningOn("worker-2") == 10
	})
	assert.Equal(t, 10, s.count(starts)-before)
}

func TestASharedEditRollsAndHaltsOnFailure(t *testing.T) {
	const subscribers = 6
	s := newScene(t, 1)
	l, edit := sharers(s, subscribers)

	edit(l.Ledger.URL, fmt.Sprint("nats://127.0.0.1:", servers.FreePort(t)))
	s.AwaitPhase("s0", "retrying")
	fleet.Eventually(t, "a wave to be overdue", func() bool {
		return s.count("SELECT count(*) FROM claims WHERE phase = 'retrying' AND phase_since < now() - interval '4 seconds'") > 0
	})
	assert.Equal(t, subscribers-1, s.count("SELECT count(*) FROM reporting.subscribers WHERE phase = 'running'"))
	assert.Contains(t, s.State("s1").Reason, "rolling edit")

	mended := newRecorder(t, http.StatusOK)
	edit(mended.url, l.Broker.URL)
	for i := range subscribers {
		s.Await(fmt.Sprint("s", i), "the edit", func(state fleet.State) bool { return state.Phase == "running" && state.Reason == "" })
	}
	l.send(1)
	mended.await(t, subscribers)
	assert.Zero(t, l.Tally().Calls)
}

func TestOnDatabaseLoss(t *testing.T) {
	s := newScene(t, 0)
	path := servers.NewProxy(t, s.database)
	worker := fleet.StartWorker(t, path.URL, "cut-off")
	pausing := s.plan("kafka", 4).subscribe(nil)
	continuing := []*lane{
		s.plan("kafka", 4).subscribe(object{"onDatabaseLoss": "continue"}),
		s.plan("rabbitmq", 1).subscribe(object{"onDatabaseLoss": "continue", "ordering": "none"}),
	}
	probe := fleet.NewClient(t, worker.URL)
	ready := func() int {
		status, _, _ := probe.Try("GET /readyz", nil)
		return status
	}
	assert.Equal(t, http.StatusOK, ready())

	path.Refuse()
	fleet.Eventually(t, "the worker to pause", func() bool { return strings.Contains(worker.Log(), "lost its lock") })
	assert.Equal(t, http.StatusServiceUnavailable, ready())
	pausing.send(8)
	for _, l := range continuing {
		l.send(1)
		l.AwaitAll()
	}
	assert.Zero(t, pausing.Tally().Calls)

	path.Restore(t)
	pausing.AwaitAll()
	for _, l := range continuing {
		l.await("the count of the outage", func(state fleet.State) bool { return state.Phase == "running" && state.Delivered == 1 })
	}
}

func TestHistoryIsPrunedToItsRetention(t *testing.T) {
	s := newScene(t, 0)
	s.query(`
		INSERT INTO state_history (time, subscriber_id, replica, phase)
		SELECT now() - n * interval '1 minute' - interval '30 seconds', 'old', 0, 'running' FROM generate_series(0, 25000) n;
		INSERT INTO throughput SELECT 'old', time, 1, 0, 0, 0 FROM state_history`)
	s.addWorker("--history-retention", "1h")
	s.addWorker("--history-retention", "1h")
	const rows = "SELECT greatest((SELECT count(*) FROM state_history), (SELECT count(*) FROM throughput))"
	fleet.Eventually(t, "pruning", func() bool { return s.count(rows) <= 60 })
	assert.GreaterOrEqual(t, s.count(rows), 55)
}
