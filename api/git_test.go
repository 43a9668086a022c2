package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/spec"
)

func fileOf(subscribers ...string) string {
	return `{"subscribers": [` + strings.Join(subscribers, ",") + `]}`
}

func desired(state, subscriber string) string {
	return strings.Replace(subscriber, "{", `{"desired": "`+state+`", `, 1)
}

// actions lists what a report says, as "create orders".
func actions(answer apitest.Answer) (actions []string) {
	for _, change := range apitest.Decode[wire.Report](answer.Is(200)).Changes {
		actions = append(actions, string(change.Action)+" "+change.ID)
	}
	return actions
}

func startedIDs(client apitest.Client) []string {
	return ids(client.Do("GET subscribers?state.code=2"))
}

func TestAnImportLeavesAnotherSetsObjectsAlone(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import?set=shop", fileOf(subscriber("orders", false))).Is(200)
	for _, query := range []string{"set=billing&prune=true", "set=billing&dryRun=true"} {
		node.Do("POST import?"+query, fileOf(subscriber("orders", false))).Fails(409, `subscriber "orders" of the set "shop"`)
	}
	node.Do("POST import", fileOf(withPassword("orders", "new"))).Fails(409, `"shop"`)
	node.Do("POST import", fileOf(desired("started", subscriber("orders", false)))).Fails(409, `"shop"`)
	assert.Empty(t, actions(node.Do("POST import", fileOf(subscriber("orders", false)))))
	assert.Equal(t, []string{"adopt orders"}, actions(node.Do("POST import?set=billing&takeOver=true", fileOf(subscriber("orders", false)))))
}

func TestAPlanStandsForJustItsChanges(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	file := fileOf(withPassword("orders", "one"))
	const apply = "POST import?set=shop&prune=true&restart=true&plan="
	planOf := func(file string) string {
		return apitest.Decode[wire.Report](node.Do("POST import?set=shop&prune=true&dryRun=true", file).Is(200)).Plan
	}
	plan := planOf(file)
	node.Do(apply+plan, fileOf(withPassword("orders", "two"))).Fails(412, "plan")
	node.Do("POST subscribers", subscriber("unrelated", true)).Is(201)
	assert.Equal(t, []string{"create orders"}, actions(node.Do(apply+plan, "# A comment changes nothing.\n"+file)))

	file = fileOf(withPassword("orders", "two"))
	plan = planOf(file)
	node.Do("POST import?set=shop", fileOf(subscriber("late", true))).Is(200)
	node.Do(apply+plan, file).Fails(412)
	assert.Equal(t, []string{"update orders", "delete late"}, actions(node.Do(apply+planOf(file), file)))
}

func TestAnImportMendsDriftButEndsNoPause(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	file := fileOf(desired("started", subscriber("on", false)), desired("stopped", subscriber("off", true)), subscriber("free", true))
	node.Do("POST import?set=shop", file).Is(200)
	node.Do("POST subscribers", subscriber("other", true)).Is(201)
	require.Equal(t, []string{"free", "on", "other"}, startedIDs(node.Client))
	for _, route := range []string{"on/stop", "off/start", "free/stop"} {
		node.Do("POST subscribers/" + route).Is(200)
	}
	assert.Equal(t, []string{"start on", "stop off"}, actions(node.Do("POST import?set=shop&dryRun=true", file)))
	node.Do("POST import?set=shop", file).Is(200)
	require.Equal(t, []string{"on", "other"}, startedIDs(node.Client))
	assert.NotContains(t, node.Do("GET export").Body, "desired")
	node.Do("PUT subscribers/off", desired("started", subscriber("off", true))).Fails(400, "desired")

	node.Do("POST pause?set=shpo").Fails(404, "shpo")
	assert.Equal(t, []string{"pause on"}, actions(node.Do("POST pause?set=shop")))
	assert.Contains(t, node.Do("GET subscribers/on").Body, `"reasonCode":"paused"`)
	assert.Empty(t, actions(node.Do("POST import?set=shop", file)))
	assert.Equal(t, []string{"pause other"}, actions(node.Do("POST pause")))
	node.Do("POST subscribers/other/stop").Is(200)
	assert.Equal(t, []string{"resume on"}, actions(node.Do("POST resume")))
	assert.Equal(t, []string{"on"}, startedIDs(node.Client))
}

func TestAnImportDuringAPauseStartsNothing(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import?set=shop", fileOf(subscriber("on", true), subscriber("off", false))).Is(200)
	node.Do("POST pause?set=shop").Is(200)
	grown := fileOf(subscriber("on", true), desired("started", subscriber("off", false)), subscriber("new", true), subscriber("spare", false))
	assert.Equal(t, []string{"pause off", "create new", "pause new", "create spare"}, actions(node.Do("POST import?set=shop", grown)))
	node.Do("POST import?set=mail", fileOf(subscriber("mail", true))).Is(200)
	assert.Equal(t, []string{"mail"}, startedIDs(node.Client))

	node.Do("POST pause").Is(200)
	node.Do("POST import", fileOf(subscriber("loose", true))).Is(200)
	assert.Empty(t, startedIDs(node.Client))
	node.Do("POST resume").Is(200)
	node.Do("POST import", fileOf(subscriber("later", true))).Is(200)
	assert.Equal(t, []string{"later", "loose", "mail", "new", "off", "on"}, startedIDs(node.Client))
}

func TestRevisionsAreKeptComparedAndRolledBack(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST subscribers", withPassword("orders", "first-MARKER")).Is(201)
	node.Do("POST subscribers/orders/rollback?restart=true", `{}`).Fails(405, "no earlier revision")
	edited := strings.Replace(withPassword("orders", "second-MARKER"), "9000/orders", "9000/hidden-path", 1)
	node.As("admin-2", auth.Admin).Do("PUT subscribers/orders?restart=true", edited).Is(204)

	listed := node.Do("GET subscribers/orders/revisions").Is(200)
	revisions := apitest.Decode[[]wire.Revision](listed)
	require.Len(t, revisions, 2)
	assert.Equal(t, []string{"admin-2", "admin-1"}, []string{revisions[0].Actor, revisions[1].Actor})
	assert.Len(t, revisions[0].Differences, 2)
	assert.Contains(t, listed.Body, "hidden-path")
	assert.NotContains(t, listed.Body+apitest.Value[string](node, `SELECT json_agg(r)::text FROM document_revisions r`), "MARKER")
	assert.NotContains(t, node.As("user-1", auth.User).Do("GET subscribers/orders/revisions").Is(200).Body, "hidden-path")

	node.Do("POST subscribers/orders/rollback", `{}`).Fails(405, "restart=true")
	node.Do("POST subscribers/orders/rollback?restart=true", `{"revision": 9}`).Fails(404, "from 1 to 2")

	// A rollback works after the key that sealed the revision is retired.
	const newKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAI="
	withKeys := func(keys ...string) *apitest.Node {
		return apitest.StartOn(t, node.Pool.Config().ConnString(), func(options *api.Options) { options.Keys, _ = spec.NewKeyring(keys) })
	}
	withKeys(newKey, apitest.EncryptionKey).Do("POST reseal").Is(200)
	node = withKeys(newKey)
	assert.Equal(t, []string{"rollback orders"}, actions(node.Do("POST subscribers/orders/rollback?restart=true", `{}`)))
	assert.Empty(t, actions(node.Do("POST import", fileOf(withPassword("orders", "first-MARKER")))))
	assert.Empty(t, apitest.Decode[wire.Revision](node.Do("GET subscribers/orders/revisions/3?from=1").Is(200)).Differences)
	assert.Len(t, apitest.Decode[[]wire.AuditEntry](node.Do("GET audit?action=rollback")), 1)
}

func TestAConfigurationKeepsFiftyRevisionsAndRollsBackInWaves(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	for calls := 1; calls <= 52; calls++ {
		node.Do("POST import", fmt.Sprintf(`configurations: [{id: calls, delivery: {concurrency: %d}}]`, calls)).Is(200)
	}
	revisions := apitest.Decode[[]wire.Revision](node.Do("GET configurations/calls/revisions").Is(200))
	require.Len(t, revisions, 50)
	assert.EqualValues(t, 3, revisions[49].Revision)

	for _, id := range []string{"a", "b"} {
		node.Do("POST subscribers", strings.Replace(subscriber(id, true), `"factory"`, `"$ref": ["/configurations/calls"], "factory"`, 1)).Is(201)
	}
	assert.Equal(t, []string{"rollback calls", "inherit a", "inherit b"}, actions(node.Do("POST configurations/calls/rollback?restart=true", `{"revision": 7}`)))
	assert.Equal(t, 2, apitest.Value[int](node, `SELECT count(*) FROM subscribers WHERE held_config IS NOT NULL AND config #>> '{delivery,concurrency}' = '7'`))
}

// An import skips the subscribers that it finds unchanged, so it must notice a change of any value.
func TestAnImportNoticesEachSingleChange(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `subscribers: [{id: a, replicas: 1, config: {factory: {id: kafka}, delivery: {concurrency: 2},
  brokerConfig: {brokerConnection: {urls: ["kafka://one", "kafka://two"], username: {secret: user}, password: first}, subscribeTopic: {topics: [t, u]}},
  handler: {http: {url: "http://app:word@host/in", headers: {A: b}}}}}]`
	node.Do("POST import", file).Is(200)
	for _, edit := range [][2]string{
		{"replicas: 1", "replicas: 2"}, {"concurrency: 2", "concurrency: 3"}, {" delivery: {concurrency: 2},", ""}, {"//two", "//three"},
		{`, "kafka://two"`, ""}, {"secret: user", "secret: other"}, {"{secret: user}", "user"}, {"first", "second"}, {"first", "{secret: first}"},
		{"[t, u]", "[u, t]"}, {"word@", "other@"}, {"app:word@", ""}, {"A: b", "A: c"}, {"A: b", "A: b, C: d"},
	} {
		edited := strings.Replace(file, edit[0], edit[1], 1)
		for _, next := range []string{edited, file} {
			assert.Equal(t, []string{"update a"}, actions(node.Do("POST import?restart=true", next)), edit)
			assert.Empty(t, actions(node.Do("POST import", next)), edit)
		}
	}
}
