package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/fleet"
)

// killsItsWorker answers the start event, and kills its parent at the first message.
const killsItsWorker = `#!/bin/sh
read start
echo '{"id":"1","outcome":"done"}'
read message && kill -9 $PPID
`

func TestASubscriberThatKillsItsWorkersIsStoppedAndItsNeighboursGoOn(t *testing.T) {
	programs := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(programs, "killer"), []byte(killsItsWorker), 0o700))
	s := newScene(t, 1, "--programs-dir", programs)
	neighbours := s.lanes([]string{"jetstream", "jetstream"}, 4, nil)
	killer := s.plan("jetstream", 1)
	config := killer.config(nil)
	config["handler"] = object{"program": object{"name": "killer"}}
	s.Create(killer.Name, config)
	s.AwaitPhase(killer.Name, "running")
	killer.send(1)

	// The worker is started again whenever it dies, as a process manager would.
	for range 3 {
		fleet.Eventually(t, "the worker's death", func() bool { return s.count("SELECT count(*) FROM live_workers") == 0 })
		s.addWorker("--programs-dir", programs)
	}
	for _, l := range neighbours {
		l.send(40)
	}
	state := s.AwaitPhase(killer.Name, "failed")
	assert.Equal(t, wire.ReasonKillsWorkers, state.ReasonCode)
	assert.Contains(t, state.Reason, "signal: killed")
	for _, l := range neighbours {
		l.AwaitAll()
		l.await("isolation", func(state fleet.State) bool { return state.ReasonCode == wire.ReasonIsolated })
	}

	s.query("UPDATE worker_losses SET expires_at = now()")
	for _, l := range neighbours {
		l.await("the return to the worker", func(state fleet.State) bool {
			return state.Phase == "running" && state.Workers[0] == "worker-3"
		})
	}
	fleet.Eventually(t, "the end of the children", func() bool { return s.count("SELECT count(*) FROM workers") == 1 })

	killer.edit(1, killer.config(nil))
	s.Start(killer.Name)
	killer.AwaitAll()
}
