package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// refusedWorker returns what a worker that must not start has printed.
func (s *scene) refusedWorker(flags ...string) string {
	s.t.Helper()
	output, err := exec.CommandContext(s.t.Context(), fleet.Binary(s.t), append([]string{"worker", "--database-url", s.database}, flags...)...).CombinedOutput()
	require.Error(s.t, err)
	return string(output)
}

func TestTwoFleetsOnOneBroker(t *testing.T) {
	first := newScene(t, 1)
	l := first.plan("jetstream", 2)
	id := l.Stream.Name
	first.Create(id, l.Config(l.Ledger.URL, nil))
	l.MustSend(l.Stream, 10)
	l.AwaitAll()

	second := &scene{t: t, database: servers.Database(t)}
	second.Client = fleet.StartAPI(t, second.database).Client
	second.addWorker()
	theirs := traffic.NewLedger(t, 2)
	second.Create(id, l.Config(theirs.URL, nil))
	assert.Contains(t, second.AwaitPhase(id, "retrying").Reason, "--fleet-name")
	assert.Contains(t, string(second.Do("GET /ambss/v1/subscribers/"+id, nil)), `"otherFleet"`)
	l.MustSend(l.Stream, 10)
	assert.Zero(t, l.AwaitAll().Repeated)
	assert.Zero(t, theirs.Tally().Delivered)

	// The worker that was started without the name must not read under the old one.
	named := second.addWorker("--fleet-name", "staging")
	second.Await(id, "the whole stream", func(state fleet.State) bool { return state.Delivered == 20 })
	assert.Same(t, named, second.owner(id))
	named.Stop(t)
	second.Await(id, "a worker with the name", func(state fleet.State) bool { return state.Phase == "pending" })
	assert.Contains(t, second.State(id).Reason, "fleet:staging")
	second.addWorker()
	second.AwaitPhase(id, "running")
	assert.Zero(t, second.State(id).Gaps)
	assert.Equal(t, 1, second.count(`SELECT count(*) FROM driver_notes WHERE name LIKE '%subfleet_staging_%'`))

	assert.Contains(t, second.refusedWorker("--fleet-name", "other"), `is named "staging"`)
	assert.Contains(t, second.refusedWorker("--fleet-name", "a_b"), "letters, digits and hyphens")
	first.Await(id, "its counters", func(state fleet.State) bool { return state.Delivered == 20 })
	assert.Contains(t, first.refusedWorker("--fleet-name", "production"), "would lose their positions")
	assert.Zero(t, first.count(`SELECT count(*) FROM fleet WHERE name <> ''`))
}
