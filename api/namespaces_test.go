package api_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/handlers/httphandler"
	"subfleet/spec"
)

// startWithTeams has the namespaces red and blue, and returns blue's administrator too.
func startWithTeams(t testing.TB, blue string) (*apitest.Node, apitest.Client) {
	node := apitest.Start(t)
	node.Do("PUT namespaces/red", `{}`).Is(201)
	node.Do("PUT namespaces/blue", blue).Is(201)
	return node, node.InGroups("blue-1", "blue:ADMIN")
}

// reading is a Kafka subscriber with these members in its brokerConnection.
func reading(id, connection string) string {
	return fmt.Sprintf(`{"id": %q, "config": {"factory": {"id": "kafka"}, "handler": {"log": {}},
		"brokerConfig": {"brokerConnection": {%s}, "subscribeTopic": {"topics": ["t"]}}}}`, id, connection)
}

func TestANamespaceHasItsOwnIdsRolesAndRecords(t *testing.T) {
	t.Parallel()
	node, _ := startWithTeams(t, `{"groups": {"ADMIN": ["developers"], "VIEWER": ["support"]}}`)
	developer, support := node.InGroups("dev-1", "developers", "support"), node.InGroups("support-1", "support")
	assert.JSONEq(t, `{"name": "dev-1", "namespaces": {"blue": "ADMIN"}}`, developer.Do("GET me").Body)
	for _, id := range []string{"a", "b"} {
		node.Do("POST subscribers", reading(id, "")).Is(201)
		created := developer.Do("POST namespaces/blue/subscribers", reading(id, "")).Is(201)
		assert.Equal(t, node.URL+"/ambss/v1/namespaces/blue/subscribers/"+id, created.Header.Get("Location"))
	}
	// A group may also be the provider's name for a role of the fleet.
	node.Do("PUT namespaces/red", `{"groups": {"ADMIN": ["USER"]}}`).Is(204)
	assert.JSONEq(t, `{"name": "user-1", "role": "USER", "namespaces": {"blue": "USER", "red": "ADMIN"}}`, node.As("user-1", auth.User).Do("GET me").Body)
	support.Do("POST namespaces/blue/subscribers/a/stop").Fails(403, "blue:USER")
	first := support.Do("GET namespaces/blue/subscribers?limit=1&id=[ab]")
	assert.Equal(t, []string{"a", "b"}, append(ids(first), ids(support.Do(first.Next()))...))
	assert.Equal(t, "2", first.Header.Get("X-Total-Count"))

	node.AddDeadLetters("blue/b", "rejected", 1)
	overview := apitest.Decode[wire.Overview](support.Do("GET namespaces/blue/overview").Is(200))
	assert.Equal(t, []any{int64(2), "b", int64(1)}, []any{overview.Matches, overview.Subscribers[1].ID, overview.Subscribers[1].StoredDeadLetters})
	assert.Zero(t, apitest.Decode[wire.Overview](support.Do("GET namespaces/blue/overview?search=lue")).Matches)
	assert.Equal(t, []string{"pause a", "pause b"}, actions(developer.Do("POST namespaces/blue/pause")))
	assert.Equal(t, []string{"a", "b"}, startedIDs(node.Client))

	entries := apitest.Decode[[]wire.AuditEntry](developer.Do("GET namespaces/blue/audit?object=subscribers/a").Is(200))
	require.Len(t, entries, 2)
	assert.Equal(t, "subscribers/a", entries[0].Object)
	assert.NotContains(t, node.Do("GET audit").Body, "dev-1")
	assert.Equal(t, "blue blue/a, blue blue/b, default a, default b",
		apitest.Value[string](node, `SELECT string_agg(namespace || ' ' || id, ', ' ORDER BY namespace, id) FROM reporting.subscribers`))
	assert.Contains(t, node.Do("GET /metrics").Body, `subfleet_subscribers{namespace="blue",phase="stopped"} 2`)

	restored := apitest.Start(t)
	restored.Do("POST import", node.Do("GET export").Body).Is(200)
	restored.Do("POST namespaces/blue/import", developer.Do("GET namespaces/blue/export").Body).Is(200)
	assert.Equal(t, node.Do("GET namespaces").Body, restored.Do("GET namespaces").Body)
	developer.Do("POST namespaces/blue/import", `namespaces: [{id: blue}]`).Fails(400, "whole fleet")
	developer.Do("POST namespaces/blue/import", `bus: {topics: [{id: t}]}`).Fails(400, "whole fleet")

	node.Do("GET namespaces/nowhere/subscribers").Fails(404, "nowhere")
	for id, body := range map[string]string{"default": `{}`, "Big_Team": `{}`, "a": `{"limits": {"replicas": -1}}`, "b": `{"allow": {"destinations": ["http://x"]}}`} {
		node.Do("PUT namespaces/"+id, body).Fails(400)
	}
	read := node.Do("GET namespaces/blue").Is(200)
	node.With("If-Match", `"0"`).Do("PUT namespaces/blue", read.Body).Fails(412)
	node.With("If-Match", read.Header.Get("ETag")).Do("PUT namespaces/blue", read.Body).Is(204)
}

func TestLimitsHoldUnderConcurrentRequests(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{"limits": {"subscribers": 3, "replicas": 5}}`)
	var requests sync.WaitGroup
	for i := range 12 {
		requests.Go(func() {
			if answer := blue.Do("POST namespaces/blue/subscribers", reading(fmt.Sprint("s", i), "")); answer.Status != 201 {
				answer.Fails(409, "4 subscribers, and its limit is 3")
			}
		})
	}
	requests.Wait()
	held := ids(blue.Do("GET namespaces/blue/subscribers"))
	require.Len(t, held, 3)
	scaled := func(replicas int) string {
		return fileOf(strings.Replace(reading(held[0], ""), "{", fmt.Sprintf(`{"replicas": %d, `, replicas), 1))
	}
	blue.Do("POST namespaces/blue/import?dryRun=true", scaled(4)).Fails(409, "6 replicas, and its limit is 5")
	blue.Do("POST namespaces/blue/import?restart=true", scaled(3)).Is(200)
	node.Do("PUT namespaces/blue", `{"limits": {"replicas": 1}}`).Is(204)
	blue.Do("POST namespaces/blue/import?restart=true", scaled(2)).Is(200)
}

func TestANamespaceIsDeletedOnlyWhenEmptyAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{}`)
	blue.Do("POST namespaces/blue/subscribers", reading("a", "")).Is(201)
	blue.Do("POST namespaces/blue/configurations", `{"id": "c"}`).Is(201)
	blue.Do("POST namespaces/blue/subscribers/a/stop").Is(200)
	node.AddDeadLetters("blue/a", "rejected", 1)
	for _, step := range [][2]string{{"subscribers (blue/a)", "subscribers/a"}, {"configurations (blue/c)", "configurations/c"}, {"dead letters", "subscribers/a/dead-letters"}} {
		node.Do("DELETE namespaces/blue").Fails(405, step[0])
		require.Less(t, blue.Do("DELETE namespaces/blue/"+step[1]).Status, 300)
	}
	node.Do("DELETE namespaces/blue").Is(204)
	node.Do("DELETE namespaces/default").Fails(405)
	node.Do("PUT namespaces/blue", `{}`).Is(201)
	assert.JSONEq(t, `[]`, blue.Do("GET namespaces/blue/audit").Body)
	blue.Do("GET namespaces/blue/subscribers/a/history").Fails(404)
}

func TestANamespaceUsesOnlyWhatItIsAllowed(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{}`)
	using := func(topic, handler string) string {
		return `{"config": {"factory": {"id": "bus"}, "brokerConfig": {"subscribeTopic": {` + topic + `}}, "handler": {` + handler + `}}}`
	}
	const ours = `"topics": ["blue.in"]`
	cases := [][2]string{
		{using(ours, `"log": {}`), "allow.busTopics"},
		{using(ours, `"program": {"name": "run.py"}`), "allow.programs"},
		{using(ours, `"sql": {"pool": "ledger", "statement": "SELECT 1"}`), "allow.sqlPools"},
		{using(ours, `"table": {"pool": "ledger", "name": "t"}`), "allow.sqlPools"},
		{using(ours, `"http": {"url": "http://localhost:9000"}`), "loopback"},
	}
	for _, c := range cases {
		blue.Do("POST namespaces/blue/subscribers", c[0]).Fails(400, c[1])
	}
	node.Do("PUT namespaces/blue", `{"allow": {"busTopics": ["blue.*"], "programs": ["run.py"], "sqlPools": ["ledger"], "destinations": ["localhost"]}}`).Is(204)
	for _, c := range cases {
		blue.Do("POST namespaces/blue/subscribers", c[0]).Is(201)
	}
	for document, cause := range map[string]string{
		using(`"topics": ["blueXin"]`, `"log": {}`):                             "allow.busTopics",
		using(ours+`, "client": "billing"`, `"log": {}`):                        "clients",
		using(ours, `"publish": {"factory": {"id": "bus"}, "topic": "red.in"}`): "allow.busTopics",
		using(ours, `"http": {"url": "http://red.internal"}`):                   "allow.destinations",
	} {
		blue.Do("POST namespaces/blue/subscribers/validate?connect=true", document).Fails(400, cause)
	}
}

var sealedValue = regexp.MustCompile(`v[12]:[\w:-]+`)

func TestSecretsStayInTheirNamespace(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{}`)
	sealedIn := func(namespace string) string {
		node.Do("POST namespaces/"+namespace+"/subscribers", reading("a", `"username": "u", "password": "MARKER"`)).Is(201)
		return sealedValue.FindString(node.Do("GET namespaces/" + namespace + "/export").Body)
	}
	ofRed, ofDefault, ofBlue := sealedIn("red"), sealedIn("default"), sealedIn("blue")
	for secret, cause := range map[string]string{
		`{"sealed": "` + ofRed + `"}`:                                        "another namespace",
		`{"sealed": "` + ofDefault + `"}`:                                    "another namespace",
		`{"sealed": "` + strings.Replace(ofRed, ":red:", ":blue:", 1) + `"}`: "damaged",
		`{"sealed": "v2:blue:` + ofDefault[3:] + `"}`:                        "damaged",
		`{"secret": "red/password"}`:                                         "secret's name",
		`{"secret": "default/password"}`:                                     "secret's name",
		`{"secret": "../password"}`:                                          "secret's name",
	} {
		blue.Do("POST namespaces/blue/subscribers", reading("b", `"username": "u", "password": `+secret)).Fails(400, cause)
		blue.Do("POST namespaces/blue/configurations", `{"id": "c", "brokerConfig": {"brokerConnection": {"password": `+secret+`}}}`).Fails(400, cause)
	}
	node.Do("POST subscribers", reading("b", `"username": "u", "password": {"sealed": "`+ofRed+`"}`)).Fails(400, "another namespace")
	node.Do("POST subscribers", reading("b", `"username": "u", "password": {"secret": "red/password"}`)).Fails(400, "secret's name")
	blue.Do("POST namespaces/blue/subscribers", reading("b", `"username": {"secret": "user"}, "password": {"sealed": "`+ofBlue+`"}`)).Is(201)
	assert.Subset(t, apitest.Value[[]string](node, `SELECT needs FROM subscribers WHERE id = 'blue/b'`), []string{"secret:blue/user", spec.NeedNamespaces})

	const newKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAI="
	rotated := apitest.StartOn(t, node.Pool.Config().ConnString(), func(options *api.Options) { options.Keys, _ = spec.NewKeyring([]string{newKey, apitest.EncryptionKey}) })
	rotated.Do("POST reseal").Is(200)
	resealed := sealedValue.FindString(rotated.Do("GET namespaces/red/export").Body)
	assert.NotEqual(t, ofRed, resealed)
	assert.Empty(t, actions(rotated.Do("POST namespaces/red/import", fileOf(reading("a", `"username": "u", "password": "MARKER"`)))))
}

func TestASharedSecretGoesOnlyToItsOwnAddress(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{}`)
	shared := func(with, host string) string {
		return `configurations:
  - {id: kafka, sharedWith: [` + with + `], factory: {id: kafka},
     brokerConfig: {brokerConnection: {urls: ["kafka://` + host + `"], username: {secret: user}, password: MARKER}}}
  - {id: elsewhere, sharedWith: [blue], brokerConfig: {brokerConnection: {urls: ["kafka://elsewhere"]}}}
  - {id: private}`
	}
	node.Do("POST import?set=shop", shared("blue, red", "broker")).Is(200)
	using := func(connection string, references ...string) string {
		return strings.Replace(reading("a", connection), `"factory"`,
			`"$ref": ["/namespaces/default/configurations/`+strings.Join(references, `", "/namespaces/default/configurations/`)+`"], "factory"`, 1)
	}
	const create = "POST namespaces/blue/subscribers"
	blue.Do(create, using("", "private")).Fails(400, `there is no configuration "default/private"`)
	blue.Do(create, using("", "missing")).Fails(400, `there is no configuration "default/missing"`)
	for _, moved := range []string{
		using(`"urls": ["kafka://mine"]`, "kafka"), using("", "kafka", "elsewhere"), using(`"tls": {"insecureSkipVerify": true}`, "kafka"),
		using(`"tls": {"ca": {"secret": "my-authority"}}`, "kafka"), using(`"tls": {"serverName": "mine"}`, "kafka"),
	} {
		blue.Do(create, moved).Fails(400, "password: comes from the shared configuration", "username: comes from")
	}
	blue.Do(create+"/validate", using(`"urls": ["kafka://mine"], "username": "me", "password": "mine"`, "kafka")).Is(200)
	blue.Do("POST namespaces/blue/import?set=shop", fileOf(using("", "kafka"))).Is(200)
	assert.Contains(t, apitest.Value[[]string](node, `SELECT needs FROM subscribers WHERE id = 'blue/a'`), "secret:user")
	assert.NotContains(t, blue.Do("GET namespaces/blue/subscribers/a/configurations").Is(200).Body, `"red"`)

	// A read can be sent back, but its masks cannot make the secret the team's own.
	read := blue.Do("GET namespaces/blue/subscribers/a").Body
	blue.Do("PUT namespaces/blue/subscribers/a?restart=true", read).Is(204)
	blue.Do("PUT namespaces/blue/subscribers/a?restart=true", strings.Replace(read, `"/namespaces/default/configurations/kafka"`, "", 1)).Fails(400, "another namespace")
	assert.NotContains(t, blue.Do("GET namespaces/blue/export").Body, "sealed")

	assert.Equal(t, []string{"update kafka", "inherit blue/a"}, actions(node.Do("POST import?set=shop&prune=true&restart=true", shared("blue", "moved"))))
	node.Do("POST import?set=shop&restart=true", shared("red", "moved")).Fails(400, "blue/a")
	node.Do("DELETE configurations/kafka").Fails(405, "blue/a")
}

func TestATeamSeesOnlyTheHostOfASharedURL(t *testing.T) {
	t.Parallel()
	node, blue := startWithTeams(t, `{}`)
	for id, address := range map[string]string{"plain": "https://chat/HIDDEN?team=HIDDEN", "sealed": "https://chat/HIDDEN?token=MARKER"} {
		share := func(address string) {
			node.Do("POST import?restart=true", fmt.Sprintf(`configurations:
  - {id: %s, sharedWith: [blue], handler: {http: {url: %q, bearerToken: MARKER}}}
  - {id: neighbour, sharedWith: [blue], handler: {http: {url: "https://chat/neighbour"}}}`, id, address)).Is(200)
		}
		share(address + "0")
		written := strings.Replace(reading(id, ""), `"handler": {"log": {}}`, `"$ref": ["/namespaces/default/configurations/`+id+`"]`, 1)
		assert.NotContains(t, blue.Do("POST namespaces/blue/subscribers/validate", written).Is(200).Body, "HIDDEN")
		blue.Do("POST namespaces/blue/subscribers", written).Is(201)
		share(address)
		route := "namespaces/blue/subscribers/" + id
		for _, path := range []string{route, route + "/configurations", route + "/origins", "namespaces/blue/subscribers", "namespaces/blue/audit"} {
			shown := blue.Do("GET " + path).Is(200).Body
			assert.NotContains(t, shown, "HIDDEN", path)
			assert.Contains(t, shown, "https://chat/********", path)
		}

		// A read can be sent back, but the URL does not become the team's own, nor the mask its path.
		read := blue.Do("GET " + route).Body
		blue.Do("PUT "+route+"?restart=true", read).Is(204)
		blue.Do("PUT "+route+"?restart=true", strings.Replace(read, `"/namespaces/default/configurations/`+id+`"`, "", 1)).Fails(400, "http.url")
		blue.Do("POST namespaces/blue/subscribers", strings.Replace(read, `"id":"`+id+`"`, `"id":"copy"`, 1)).Fails(400, "url: is masked")
		blue.Do("PUT "+route+"?restart=true", strings.Replace(written, id+`"]`, id+`", "/namespaces/default/configurations/neighbour"]`, 1)).
			Fails(400, "bearerToken: comes from the shared configuration")
		assert.NotContains(t, blue.Do("GET namespaces/blue/export").Is(200).Body, "chat")

		keys, err := spec.NewKeyring([]string{apitest.EncryptionKey})
		require.NoError(t, err)
		plan, err := spec.Load([]byte(apitest.Value[string](node, `SELECT config::text FROM subscribers WHERE id = $1`, "blue/"+id)), spec.Secrets{Keys: keys})
		require.NoError(t, err)
		assert.Equal(t, address, string(plan.Handler.(*httphandler.Config).URL))
	}
}

func TestALaterNamespaceDoesNotInheritWhatWasSharedWithItsName(t *testing.T) {
	t.Parallel()
	node, _ := startWithTeams(t, `{}`)
	node.Do("POST configurations", `{"id": "kafka", "sharedWith": ["red", "blue"]}`).Is(201)
	node.Do("DELETE namespaces/blue").Fails(405, "sharedWith", "kafka")
	node.Do("PUT configurations/kafka", `{"sharedWith": ["red"]}`).Is(204)
	node.Do("DELETE namespaces/blue").Is(204)

	node.Do("PUT configurations/kafka", `{"sharedWith": ["red", "blue"]}`).Fails(400, `sharedWith[1]: there is no namespace "blue"`)
	node.Do("POST configurations", `{"id": "other", "sharedWith": ["blue"]}`).Fails(400, "sharedWith[0]")
	const file = "configurations: [{id: kafka, sharedWith: [blue]}]"
	node.Do("POST import", file).Fails(400, "sharedWith[0]")
	node.Do("POST import", file+"\nnamespaces: [{id: blue}]").Is(200)
}

func TestAViewerCannotTestAGuessOfAURLsPath(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	grouped := func(id, handler string) string {
		return strings.NewReplacer(`"log": {}`, handler, `"topics"`, `"group": "g", "topics"`).Replace(reading(id, ""))
	}
	inheriting := strings.Replace(reading("heir", ""), `"handler": {"log": {}}`, `"$ref": ["/configurations/chat", "/configurations/empty"]`, 1)
	stored := []string{
		`{"configurations": [{"id": "chat", "handler": {"http": {"url": "https://chat/GUESS"}}}, {"id": "empty"}], "subscribers": [` + inheriting + `]}`,
		fileOf(grouped("plain", `"http": {"url": "https://chat/GUESS"}`)),
		fileOf(strings.Replace(reading("sealed", ""), `"log": {}`, `"http": {"url": "https://u:password@chat/GUESS", "bearerToken": ""}`, 1)),
		fileOf(strings.Replace(reading("token", ""), `"log": {}`, `"http": {"url": "https://chat/GUESS", "bearerToken": "password"}`, 1)),
		`{"bus": {"topics": [{"id": "t", "public": true}], "clients": [{"id": "c", "address": "https://chat/GUESS",
			"subscriptions": [{"topic": "t", "callback": "body"}]}]}}`,
	}
	for _, file := range stored {
		node.Do("POST import", strings.ReplaceAll(file, "GUESS", "right")).Is(200)
	}
	viewer := node.As("viewer-1", auth.Viewer)
	plan := regexp.MustCompile(`"plan":"[^"]*"`)
	for _, file := range append(stored,
		strings.Replace(stored[2], "password", "********", 1),
		strings.Replace(stored[3], "password", "********", 1),
		`{"configurations": [{"id": "empty", "handler": {"http": {"url": "https://chat/GUESS"}}}]}`,
		fileOf(strings.Replace(inheriting, `"$ref"`, `"handler": {"http": {"url": "https://chat/GUESS"}}, "$ref"`, 1)),
		fileOf(grouped("rival", `"http": {"url": "https://chat/GUESS"}`)),
	) {
		answer := func(guess string) string {
			return plan.ReplaceAllString(viewer.Do("POST import?dryRun=true", strings.ReplaceAll(file, "GUESS", guess)).Is(200).Body, "")
		}
		assert.Equal(t, answer("right"), answer("wrong"), file)
	}

	// The plan that hid the change does not allow it.
	changed := strings.ReplaceAll(stored[1], "GUESS", "wrong")
	preview := apitest.Decode[wire.Report](viewer.Do("POST import?dryRun=true", changed))
	assert.True(t, preview.SecretsUncompared)
	node.Do("POST import?restart=true&plan="+preview.Plan, changed).Fails(412)
}

func TestAViewersDiffTellsNothingAboutASecret(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const client = `, "bus": {"clients": [{"id": "c", "password": "GUESS"}]}}`
	file := func(guess string) string {
		return strings.TrimSuffix(fileOf(withPassword("orders", guess)), "}") + strings.Replace(client, "GUESS", guess, 1)
	}
	node.Do("POST import", file("right-guess")).Is(200)
	viewer := node.As("viewer-1", auth.Viewer)
	assert.Len(t, actions(node.Do("POST import?dryRun=true", file("wrong-guess"))), 2)
	assert.Equal(t, viewer.Do("POST import?dryRun=true", file("right-guess")).Is(200).Body, viewer.Do("POST import?dryRun=true", file("wrong-guess")).Body)

	// An error that quotes a guess is not scrubbed if the guess is right.
	quoting := strings.Replace(withPassword("orders", "********"), `"handler"`, `"decoder": {"format": "right-guess"}, "delivery": {"key": "right-guess"}, "handler"`, 1)
	assert.NotContains(t, viewer.Do("POST subscribers/validate", quoting).Is(400).Body, "********")

	moved := strings.Replace(file("right-guess"), "9000/orders", "9001/new", 1)
	preview := viewer.Do("POST import?dryRun=true", moved).Is(200)
	assert.NotContains(t, preview.Body, "9000/orders")
	viewer.Do("POST subscribers/validate?connect=true", subscriber("orders", true)).Fails(403)
	node.Do("POST import?restart=true&plan="+apitest.Decode[wire.Report](preview).Plan, moved).Is(200)
}

// BenchmarkOneTeam measures a team of 500 subscribers, alone and as one of 200 such teams.
func BenchmarkOneTeam(b *testing.B) {
	node, blue := startWithTeams(b, `{}`)
	subscribers := make([]string, 500)
	for i := range subscribers {
		subscribers[i] = reading(fmt.Sprint("s", i), "")
	}
	file := fileOf(subscribers...)
	blue.Do("POST namespaces/blue/import?set=shop", file).Is(200)
	measure := func(fleet string) {
		node.Exec(`ANALYZE`)
		for _, request := range [][3]string{
			{"List", "GET namespaces/blue/subscribers"}, {"Overview", "GET namespaces/blue/overview"},
			{"Import", "POST namespaces/blue/import?set=shop&prune=true", file},
		} {
			b.Run(request[0]+fleet, func(b *testing.B) {
				for b.Loop() {
					blue.Do(request[1], request[2]).Is(200)
				}
			})
		}
	}
	measure("Alone")
	node.Exec(`INSERT INTO namespaces (id, document) SELECT 'team-' || n, jsonb_build_object('id', 'team-' || n) FROM generate_series(1, 199) n`)
	node.Exec(`INSERT INTO subscribers (id, document, config, needs, replicas, started, import_set)
		SELECT replace(id, 'blue', 'team-' || n), document, config, needs, replicas, started, import_set FROM subscribers, generate_series(1, 199) n`)
	measure("Among200")
}
