package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

// scalableFile describes orders, with more fields before its config.
func scalableFile(fields string) string {
	return `subscribers: [{id: orders, ` + fields + ` config: {factory: {id: kafka}, brokerConfig: {subscribeTopic: {topics: [t]}}, handler: {log: {}}}}]`
}

func replicasAndGeneration(node *apitest.Node) []int64 {
	return apitest.Value[[]int64](node, `SELECT ARRAY[replicas, generation] FROM subscribers`)
}

func TestScaleEditsTheDocumentAndRestartsNothing(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	admin := node.As("ada", auth.Admin)
	admin.Do("POST import", scalableFile("")).Is(200)
	generation := replicasAndGeneration(node)[1]

	node.As("ulf", auth.User).Do("PUT subscribers/orders/scale", `{"replicas": 3}`).Is(403)
	admin.Do("PUT subscribers/orders/scale", `{"replicas": 0}`).Fails(400, "replicas")
	admin.Do("PUT subscribers/absent/scale", `{"replicas": 3}`).Is(404)
	scaled := apitest.Decode[struct {
		Replicas int
		State    wire.State
	}](admin.Do("PUT subscribers/orders/scale", `{"replicas": 3}`).Is(200))
	assert.Equal(t, []int{3, 3}, []int{scaled.Replicas, scaled.State.Replicas})
	assert.Equal(t, []int64{3, generation}, replicasAndGeneration(node))
	assert.Contains(t, admin.Do("GET export").Body, "replicas: 3")
	assert.Contains(t, admin.Do("GET audit?action=scale").Body, `"before":{"replicas":1},"after":{"replicas":3},"differences":[{"path":"replicas","before":1,"after":3}]`)
	assert.Equal(t, "ada", apitest.Value[string](node, `SELECT actor FROM document_revisions WHERE number = 2`))

	// A file that changes only the number needs no restart either.
	admin.Do("POST import", scalableFile("replicas: 2,")).Is(200)
	assert.Equal(t, []int64{2, generation}, replicasAndGeneration(node))

	// A worker of the previous release would never hear of the new number.
	node.Exec(`INSERT INTO workers (name, version, abilities) VALUES ('old', '', '{factory:kafka,handler:log,version:1}')`)
	admin.Do("PUT subscribers/orders/scale", `{"replicas": 4}`).Is(200)
	assert.Greater(t, replicasAndGeneration(node)[1], generation)
}

func TestAnImportLeavesAutomaticScalingAlone(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth)
	node.Do("POST import", scalableFile("replicas: 2, maxReplicas: 8,")).Is(200)
	assert.True(t, apitest.Value[bool](node, `SELECT 'version:2' = ANY (needs) FROM subscribers`))
	node.Exec(`SELECT autoscale(id, generation, replicas, 6, 'w', 'test') FROM subscribers`)

	for _, file := range []string{scalableFile("replicas: 2, maxReplicas: 8,"), node.Do("GET export").Body} {
		assert.Empty(t, apitest.Decode[wire.Report](node.Do("POST import?dryRun=true", file).Is(200)).Changes)
	}
	node.Do("PUT subscribers/orders/scale", `{"replicas": 9}`).Fails(400, "maxReplicas", "is 8")
	node.Do("PUT subscribers/orders/scale", `{"replicas": 6}`).Is(200)
	node.Do("POST import", scalableFile("replicas: 2, maxReplicas: 8,")).Is(200)
	assert.EqualValues(t, 6, replicasAndGeneration(node)[0], "a deploy must not take away what was added by hand")
	for _, step := range []struct {
		fields   string
		replicas int64
	}{
		{"replicas: 2, maxReplicas: 8, workerSelector: {zone: a},", 6},
		{"replicas: 1, maxReplicas: 5,", 5},
		{"replicas: 7, maxReplicas: 9,", 7},
		{"replicas: 2,", 2},
	} {
		before := replicasAndGeneration(node)
		node.Do("POST import?restart=true", scalableFile(step.fields)).Is(200)
		after := replicasAndGeneration(node)
		assert.Equal(t, step.replicas, after[0], step.fields)
		assert.Greater(t, after[1], before[1], "workers read %s only at a start", step.fields)
	}
}

func TestScalingAndSelectorsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth)
	const file = `subscribers: [{id: s, %s config: {factory: {id: %s}, brokerConfig: %s, delivery: {ordering: %s}, handler: {log: {}}}}]`
	const stream = `{subscribeTopic: {stream: s}}`
	node.Do("POST import", fmt.Sprintf(file, "maxReplicas: 3,", "jetstream", stream, "key")).Fails(400, "maxReplicas", "set delivery.ordering to none")
	node.Do("POST import", fmt.Sprintf(file, "maxReplicas: 3,", "stan", `{brokerConnection: {clusterId: c}, subscribeTopic: {channel: c, queueGroup: g}}`, "none")).
		Fails(400, "maxReplicas", "cannot tell the backlog")
	node.Do("POST import", scalableFile("replicas: 3, maxReplicas: 2,")).Fails(400, "maxReplicas", "at least replicas")
	node.Do("POST import", scalableFile(`workerSelector: {zone: "a=b"},`)).Fails(400, "workerSelector.zone")
	node.Do("POST import", scalableFile(`workerSelector: {zone: },`)).Fails(400, "workerSelector.zone", "has no value")
	node.Do("PUT namespaces/blue", `{"workerSelector": {"zone": null}}`).Fails(400, "workerSelector.zone", "has no value")
	node.Do("POST import", fmt.Sprintf(file, "", "jetstream", stream, "key")).Is(200)
	node.Do("PUT subscribers/s/scale", `{"replicas": 2}`).Fails(400, "no order would hold")

	node.Do("PUT namespaces/blue", `{"workerSelector": {"zone": "a"}, "limits": {"replicas": 2}}`).Is(201)
	node.Do("POST namespaces/blue/import", scalableFile("workerSelector: {zone: b},")).Fails(400, "workerSelector.zone", "zone=a")
	node.Do("POST namespaces/blue/import", scalableFile("")).Is(200)
	node.Do("PUT namespaces/blue/subscribers/orders/scale", `{"replicas": 3}`).Fails(409, "limits.replicas")
	assert.Contains(t, node.Do("GET export").Body, "workerSelector:\n      zone: a")
}

func TestWorkersShowTheirLoadAndTheGaugeFollowsIt(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth)
	node.Do("POST import", scalableFile("")).Is(200)
	node.AddWorker("one").Report("orders", "running", "{}")
	node.AddWorker("two")
	node.Exec(`UPDATE workers SET abilities = abilities || '{label:zone=a,namespaceLabel:zone=a}' WHERE name = 'one'`)
	node.Exec(`UPDATE claims SET weight = 1234`)
	node.Exec(`INSERT INTO worker_cpu SELECT id, 95 FROM workers`)

	one := apitest.Decode[[]wire.Worker](node.Do("GET workers").Is(200))[0]
	assert.Equal(t, []int64{1234, 95}, []int64{one.Load, one.CPU})
	assert.Equal(t, map[string]string{"zone": "a"}, one.Labels)
	assert.NotContains(t, fmt.Sprint(one.Abilities), "zone")
	assert.Contains(t, node.Do("GET /metrics").Body, "\nsubfleet_workers_needed 4\n")
}

func TestTheStateShowsTheWarningOfAnyReplica(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth)
	node.Do("POST import", scalableFile("replicas: 3,")).Is(200)
	node.AddWorker("one").Report("orders", "running", "{}")
	for replica := range 3 {
		node.Exec(`UPDATE claims SET report = CASE WHEN replica = $1 THEN '{"warning": "lost"}' ELSE '{}'::jsonb END`, replica)
		assert.Equal(t, "lost", warningOf(node, "orders"))
	}
}

func TestTheStateShowsTheReasonOfAnyReplicaThatRuns(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth)
	node.Do("POST import", scalableFile("replicas: 3,")).Is(200)
	node.AddWorker("one").Report("orders", "running", "{}")
	for replica := range 3 {
		node.Exec(`UPDATE claims SET report = CASE WHEN replica = $1 THEN '{"reason": "held back"}' ELSE '{}'::jsonb END`, replica)
		assert.Contains(t, node.Do("GET subscribers/orders").Body, "held back")
	}
}

func TestTheGaugeLeavesOutReplicasThatNoWorkerCanRun(t *testing.T) {
	t.Parallel()
	for abilities, needed := range map[string]int{"{}": 1, "{label:zone=a}": 2} {
		node := apitest.Start(t, apitest.NoAuth)
		node.Do("POST import", scalableFile("workerSelector: {zone: a},")).Is(200)
		node.Exec(`UPDATE subscribers SET replicas = 5001`)
		node.AddWorker("one")
		node.Exec(`UPDATE workers SET abilities = (SELECT array_remove(needs, 'label:zone=a') FROM subscribers) || $1::text[]`, abilities)
		assert.Contains(t, node.Do("GET /metrics").Body, fmt.Sprintf("\nsubfleet_workers_needed %d\n", needed))
	}
}
