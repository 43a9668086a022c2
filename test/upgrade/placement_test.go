package upgrade

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
	"subfleet/worker/placement"
)

func TestTheReleasesClaimsWeighTheSameAndItsWritesKeepANamespacesSelector(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	assert.Equal(t, []int32{placement.QuietWeight}, apitest.Value[[]int32](node, `SELECT array_agg(DISTINCT weight) FROM claims`))

	node.Do("PUT namespaces/team", `{"allow": {"busTopics": ["*"]}, "workerSelector": {"zone": "a"}}`).Is(201)
	node.Do("POST namespaces/team/import", `subscribers: [{id: orders, config: {factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {log: {}}}}]`).Is(200)
	node.Exec(`UPDATE subscribers SET needs = '{version:1}' WHERE id = 'team/orders'`)
	assert.Contains(t, apitest.Value[[]string](node, `SELECT needs FROM subscribers WHERE id = 'team/orders'`), "namespaceLabel:zone=a")
}

// BenchmarkMixedPlacement has a worker of the release share busy and quiet subscribers with
// a new one, and with a new one whose rules forbid them all. Their claims must come to rest.
func BenchmarkMixedPlacement(b *testing.B) {
	database, broker := servers.Database(b), traffic.Broker(b, "jetstream", false)
	api := fleet.StartAPI(b, database).Client
	runRelease(b, "worker is ready", "worker", database, "--name", "old")
	var ids []string
	var ledgers []*traffic.Ledger
	for i := range 8 {
		stream, ledger := traffic.NewStream(b, "jetstream", broker), traffic.NewLedger(b, 4)
		api.Create(stream.Name, stream.Config(ledger.URL, fleet.Object{"ordering": "none"}))
		api.AwaitPhase(stream.Name, "running")
		if ids, ledgers = append(ids, stream.Name), append(ledgers, ledger); i >= 6 {
			defer ledger.SendSteadily(stream, 200)()
		}
	}
	fleet.StartWorker(b, database, "new", "--label", "zone=a")
	fleet.StartWorker(b, database, "forbidding", "--deny-destination", "127.0.0.0/8")
	conn, err := pgx.Connect(b.Context(), database)
	require.NoError(b, err)
	defer conn.Close(b.Context())
	claims := func() (summary string) {
		require.NoError(b, conn.QueryRow(b.Context(), `SELECT string_agg(line, ', ' ORDER BY line) FROM (
			SELECT format('%s has %s at epochs %s', w.name, count(*), sum(epoch)) AS line
			FROM claims JOIN workers w ON w.id = worker_id GROUP BY w.name) lines`).Scan(&summary))
		return summary
	}
	time.Sleep(5 * time.Second)
	settled := claims()
	b.Log(settled)
	assert.Contains(b, settled, "new has")
	assert.NotContains(b, settled, "forbidding")
	time.Sleep(40 * time.Second)
	assert.Equal(b, settled, claims())

	for _, replicas := range []int{3, 1} {
		api.Do(fmt.Sprintf("PUT subscribers/%s/scale", ids[7]), fleet.Object{"replicas": replicas})
		ledgers[7].AwaitEveryKey()
	}
	for i := range 2 {
		id := fmt.Sprint("selective-", i)
		api.Do("POST subscribers", fleet.Object{"id": id, "workerSelector": fleet.Object{"zone": "a"}, "config": fleet.Object{
			"factory": fleet.Object{"id": "bus"}, "subscribeTopic": fleet.Object{"topics": []string{id}}, "handler": fleet.Object{"log": fleet.Object{}},
		}})
		assert.Equal(b, []string{"new"}, api.AwaitPhase(id, "running").Workers)
	}
}
