package upgrade

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// changedOnPurpose turns the release's answers into today's.
var changedOnPurpose = strings.NewReplacer(
	"redis://:57#leaked@", "redis://:********@",
	"https://app:********@ss/leaked@", "https://app:********@",
)

// assertHolds requires all that was in an old JSON value. Objects may have gained members.
func assertHolds(t *testing.T, old, now any, path string) {
	switch old := old.(type) {
	case map[string]any:
		members, _ := now.(map[string]any)
		for name, member := range old {
			assertHolds(t, member, members[name], path+"."+name)
		}
	case []any:
		if items, _ := now.([]any); assert.Len(t, items, len(old), path) {
			for i, item := range old {
				assertHolds(t, item, items[i], fmt.Sprintf("%s[%d]", path, i))
			}
		}
	default:
		assert.Equal(t, old, now, path)
	}
}

func TestEveryReadAnswersAsTheReleaseDid(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	var answers map[string]any
	require.NoError(t, json.Unmarshal([]byte(changedOnPurpose.Replace(read(t, "answers.json"))), &answers))
	require.NotEmpty(t, answers)
	// The audit log sorts first, and so is read before the reading of dead letters adds to it.
	for _, path := range slices.Sorted(maps.Keys(answers)) {
		assertHolds(t, answers[path], apitest.Decode[any](node.Do("GET "+path).Is(200)), path)
	}
	assert.Equal(t, "3 0.1 9007199254740993 9007199254740993.3",
		apitest.Value[string](node, `SELECT concat_ws(' ', count, min, max, sum) FROM reporting.window_fields`))
	assert.Equal(t, "earliest", apitest.Value[string](node, `SELECT seek FROM subscribers WHERE id = 'readings'`))
	node.With("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("billing:billing-password"))).
		Do("GET bus/clients/billing/messages").Is(200)
}

func TestANewWorkerGoesOnWhereTheReleaseStopped(t *testing.T) {
	t.Parallel()
	database, hook := migratedDatabase(t), newHook(t, true)
	node := startNode(t, database)
	fleet.StartWorker(t, database, "new", "--secrets-dir", hook.secretsDir)
	node.Do("POST subscribers/orders/start").Is(200)
	hook.await("waiting 2")
	assert.ElementsMatch(t, []string{"waiting 1", "waiting 2", redrivenBody}, hook.await(redrivenBody))
	node.Await(`SELECT status = 'done' AND succeeded = 1 FROM redrives`)
}

func TestTheReleasesExportChangesNothingAndRestoresAll(t *testing.T) {
	t.Parallel()
	migrated, restored := startNode(t, migratedDatabase(t)), startNode(t, servers.Database(t))
	for _, change := range apitest.Decode[wire.Report](migrated.Do("POST import?dryRun=true", read(t, "export.yaml")).Is(200)).Changes {
		assert.Equal(t, "misread", change.ID, "only the clear password is to be sealed")
	}
	restored.Do("POST import", read(t, "export.yaml")).Is(200)
	for _, path := range []string{"configurations", "bus/topics", "bus/clients", "subscribers/legacy/origins", "subscribers/orders/origins", "subscribers/readings/origins"} {
		assert.JSONEq(t, migrated.Do("GET "+path).Is(200).Body, restored.Do("GET "+path).Is(200).Body, path)
	}
	keys, err := spec.NewKeyring([]string{fleet.EncryptionKey})
	require.NoError(t, err)
	for _, node := range []*apitest.Node{migrated, restored} {
		plan, err := spec.Load(apitest.Value[json.RawMessage](node, `SELECT config FROM subscribers WHERE id = 'legacy'`), spec.Secrets{Keys: keys})
		require.NoError(t, err)
		assert.Subset(t, plan.Secrets, []string{"sealed@url", "sealed-password"})
	}
}

func TestPasswordsThatTheReleaseLeftInClearAreHiddenAndThenSealed(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	const stored = `SELECT document::text FROM configurations WHERE id = 'misread'`
	require.Contains(t, apitest.Value[string](node, stored), "57#leaked")
	export := node.Do("GET export").Is(200).Body
	assert.NotContains(t, export+apitest.Value[string](node, `SELECT json_agg(a)::text FROM reporting.audit_log a`), "leaked")
	startNode(t, servers.Database(t)).Do("POST import", export).Is(200)

	node.Do("POST reseal").Is(200)
	assert.NotContains(t, apitest.Value[string](node, stored), "leaked")
	node.Do("PUT configurations/misread", node.Do("GET configurations/misread").Body).Is(204)
}

func TestASubscriberThatTheReleaseDeletedCanBePurged(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	node.Do("DELETE subscribers/returns?purge=true").Is(204)
	node.Do("GET subscribers/returns/dead-letters").Fails(404)
	assert.NotContains(t, node.Do("GET bus/queues").Is(200).Body, "returns")
}

func TestWhatTheReleaseStoredIsTheFirstRevision(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	const path = "subscribers/legacy?resolved=false"
	before := node.Do("GET subscribers/legacy/origins").Is(200).Body
	revisions := apitest.Decode[[]wire.Revision](node.Do("GET subscribers/legacy/revisions").Is(200))
	require.Len(t, revisions, 1)
	assert.NotEmpty(t, revisions[0].Actor)
	assert.NotContains(t, node.Do("GET configurations/misread/revisions").Is(200).Body, "leaked")

	node.Do("PUT subscribers/legacy?restart=true", strings.Replace(node.Do("GET "+path).Body, `"config":{`, `"config":{"keyDecoder":{"format":"json"},`, 1)).Is(204)
	node.Do("POST subscribers/legacy/rollback?restart=true", `{}`).Is(200)
	assert.JSONEq(t, before, node.Do("GET subscribers/legacy/origins").Body)

	node.Do("POST reseal").Is(200)
	assert.NotContains(t, apitest.Value[string](node, `SELECT json_agg(r)::text FROM document_revisions r`), "leaked")
}

func TestWhatTheReleaseStoredIsInTheDefaultNamespaceAndItsWorkersRunNoOther(t *testing.T) {
	t.Parallel()
	node := startNode(t, migratedDatabase(t))
	assert.Equal(t, node.Do("GET subscribers").Body, node.Do("GET namespaces/default/subscribers").Is(200).Body)
	assert.Equal(t, []string{"default"}, apitest.Value[[]string](node, `SELECT array_agg(DISTINCT namespace) FROM (
		SELECT namespace FROM reporting.subscribers UNION ALL SELECT namespace FROM reporting.audit_log
		UNION ALL SELECT namespace FROM reporting.dead_letters UNION ALL SELECT namespace FROM reporting.windows) n`))

	node.Do("PUT namespaces/team", `{"allow": {"busTopics": ["*"]}}`).Is(201)
	node.Do("POST namespaces/team/import", `subscribers: [{id: orders, config: {factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {log: {}}}}]`).Is(200)
	// The release writes needs without knowing of namespaces, and its workers take only what they meet all needs of.
	node.Exec(`UPDATE subscribers SET needs = '{version:1}', held_config = config, held_needs = '{version:1}' WHERE id LIKE '%orders'`)
	node.Exec(`UPDATE subscribers SET started = false, stop_mode = 'durable' WHERE id = 'team/orders'`)
	assert.Equal(t, []string{"subscriber team/orders", "task team/orders"}, apitest.Value[[]string](node, `SELECT ARRAY(
		SELECT 'subscriber ' || id FROM subscribers WHERE $1 = ANY (needs) AND $1 = ANY (held_needs)
		UNION ALL SELECT 'task ' || subscriber_id FROM tasks WHERE $1 = ANY (needs))`, spec.NeedNamespaces))
}

func TestASubscriberOfTheReleaseParksAndThenNeedsANewWorker(t *testing.T) {
	t.Parallel()
	database, hook := migratedDatabase(t), newHook(t, true)
	node := startNode(t, database)
	fleet.StartWorker(t, database, "new", "--secrets-dir", hook.secretsDir)
	hook.failing.Store(true)
	node.Do("POST subscribers/orders/start").Is(200)
	node.Await(`SELECT state -> 'blocked' <> '[]' FROM subscriber_states WHERE id = 'orders'`)
	node.Do("POST subscribers/orders/stop").Is(200)
	node.Await(`SELECT 'feature:parking' = ANY (needs) FROM subscribers WHERE id = 'orders'`)
	assert.NotEmpty(t, apitest.Decode[[]json.RawMessage](node.Do("GET subscribers/orders/parked").Is(200)))

	hook.failing.Store(false)
	node.Do("POST subscribers/orders/start").Is(200)
	hook.await("waiting 1")
	hook.await("waiting 2")
	node.Await(`SELECT 'feature:parking' <> ALL (needs) FROM subscribers WHERE id = 'orders'`)
}
