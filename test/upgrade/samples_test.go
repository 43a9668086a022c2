package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestAWorkerOfTheReleaseCountsOnFromALostWorkersSample(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	const shown = `SELECT concat_ws(' ', delivered, lag) FROM reporting.subscribers WHERE id = 'readings'`
	assert.Equal(t, "3", apitest.Value[string](node, shown))
	node.Exec(`INSERT INTO replica_samples SELECT subscriber_id, replica, epoch, date_trunc('minute', now()), 10, 0, 0, 0, 0, 99, 99, true
		FROM claims WHERE subscriber_id = 'readings' AND replica = 0`)
	// The release adds to the claim's counters, and has the lag in its report.
	node.Exec(`UPDATE claims SET worker_id = $1, epoch = epoch + 1, generation = wanted_generation, phase = 'running',
		report = '{"lag": 5}', delivered = delivered + 100 WHERE subscriber_id = 'readings' AND replica = 0`, node.AddWorker("old").ID)
	assert.Equal(t, "113 5", apitest.Value[string](node, shown))
	node.Exec(`SELECT record_samples('{readings}')`)
	assert.Equal(t, "113 5", apitest.Value[string](node, shown))
}
