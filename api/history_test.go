package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
)

func phaseChanges(node *apitest.Node) []wire.PhaseChange {
	return apitest.Decode[wire.History](node.Do("GET subscribers/orders/history").Is(200)).States
}

func TestHistoryFollowsAChangeOfCause(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	worker := node.AddWorker("w")
	worker.Report("orders", "retrying", `{"reasonCode": "handlerUnavailable", "reason": "the handler is down"}`)
	since := apitest.Value[time.Time](node, `SELECT phase_since FROM claims`)
	worker.Report("orders", "retrying", `{"reasonCode": "handlerUnavailable", "reason": "the handler is still down"}`)
	worker.Report("orders", "retrying", `{"reasonCode": "brokerError", "reason": "the broker is down"}`)
	var reasons []string
	for _, change := range phaseChanges(node) {
		reasons = append(reasons, *change.Reason)
	}
	assert.Equal(t, []string{"the handler is down", "the broker is down"}, reasons)
	assert.Equal(t, since, apitest.Value[time.Time](node, `SELECT phase_since FROM claims`))
}

func TestHistoryDatesALossByTheWorkersLastPulse(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	worker := node.AddWorker("w")
	worker.Report("orders", "running", `{}`)
	node.Exec(`UPDATE state_history SET time = now() - interval '10 minutes'`)
	lostAt := apitest.Value[time.Time](node, `INSERT INTO worker_pulses VALUES ($1, now() - interval '75 seconds') RETURNING next_due`, worker.ID)
	require.Len(t, phaseChanges(node), 1)

	showsTheLoss := func() {
		changes := phaseChanges(node)
		require.Len(t, changes, 2)
		assert.Equal(t, wire.PhasePending, changes[1].Phase)
		assert.WithinDuration(t, lostAt, changes[1].Time, 0)
		assert.Equal(t, []string{"running, ended", "pending, lasts"}, apitest.Value[[]string](node, `
			SELECT array_agg(phase || CASE WHEN ended_at = $1 THEN ', ended' WHEN ended_at IS NULL THEN ', lasts' END ORDER BY time)
			FROM reporting.state_history`, lostAt))
	}
	worker.Die()
	node.Await(`SELECT count(*) = 0 FROM live_workers`)
	showsTheLoss()
	// The next worker to start does this.
	node.Exec(`DELETE FROM workers`)
	showsTheLoss()
}
