package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestAWorkerRefusesAPooler(t *testing.T) {
	t.Parallel()
	pooled := servers.ThroughPgBouncer(t, servers.EmptyDatabase(t), "transaction")
	output, err := exec.CommandContext(t.Context(), fleet.Binary(t), "worker", "--database-url", pooled).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "connection pooler")
}

// PgBouncer makes up process ids in this mode too, as Neon's direct endpoint does.
func TestAWorkerRunsBehindAProxyThatKeepsSessionsWhole(t *testing.T) {
	s := newScene(t, 0)
	proxied := fleet.StartWorker(t, servers.ThroughPgBouncer(t, s.database, "session"), "proxied")
	l := s.plan("jetstream", 4).subscribe(nil)
	l.send(20)
	l.AwaitAll()

	s.addWorker()
	proxied.Kill()
	l.await("the takeover", func(state fleet.State) bool { return state.Phase == "running" && state.Workers[0] == "worker-0" })
}
