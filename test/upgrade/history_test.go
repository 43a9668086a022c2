package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
)

func TestTheReleasesAuditIsSearchedAndItsWorkersGetATrueHistory(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	entries := apitest.Decode[[]wire.AuditEntry](node.Do("GET audit?object=ORDERS&action=create").Is(200))
	require.Len(t, entries, 2, "a subscriber and a topic of the bus have that id")
	assert.Empty(t, entries[0].Differences)

	// Such a worker gives no reason code, and writes no pulse.
	node.Do("POST subscribers/orders/start").Is(200)
	worker := node.AddWorker("old")
	worker.Report("orders", "retrying", `{"reason": "the handler is down"}`)
	worker.Report("orders", "retrying", `{"reason": "the broker is down", "errorCode": 1}`)
	worker.Die()
	node.Await(`SELECT count(*) = 0 FROM live_workers`)
	changes := apitest.Decode[wire.History](node.Do("GET subscribers/orders/history").Is(200)).States
	require.GreaterOrEqual(t, len(changes), 3)
	var reasons []string
	for _, change := range changes[len(changes)-3:] {
		require.NotNil(t, change.Reason)
		reasons = append(reasons, *change.Reason)
	}
	assert.Equal(t, []string{"the handler is down", "the broker is down", "its worker was lost"}, reasons)
}
