package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/fleet"
)

func TestHistoryKeepsAShortBacklogAndTheTimeOfAKill(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("redis-streams", 10)
	l.Answer(always(http.StatusServiceUnavailable))
	l.send(1000)
	l.subscribe(nil).await("the backlog", func(state fleet.State) bool { return state.Lag != nil && *state.Lag == 1000 })
	l.Answer(nil)
	l.AwaitAll()
	l.awaitNoLag()
	history := func() wire.History { return fleet.Get[wire.History](s.Client, "subscribers/"+l.Name+"/history") }
	assert.True(t, slices.ContainsFunc(history().Throughput, func(step wire.Throughput) bool { return step.Lag != nil && *step.Lag >= 1000 }))

	s.workers[0].Kill()
	fleet.Eventually(t, "the loss and an overdue pulse", func() bool {
		return s.count("SELECT count(*) FROM worker_pulses WHERE next_due < now() AND NOT EXISTS (SELECT FROM live_workers)") == 1
	})
	stillDown, whileDown := time.Now(), history().States
	loss := whileDown[len(whileDown)-1]
	require.Equal(t, wire.PhasePending, loss.Phase)
	assert.True(t, loss.Time.Before(stillDown))

	s.addWorker()
	s.AwaitPhase(l.Name, wire.PhaseRunning)
	afterwards := history().States
	require.Greater(t, len(afterwards), len(whileDown))
	assert.Equal(t, whileDown, afterwards[:len(whileDown)])
}
