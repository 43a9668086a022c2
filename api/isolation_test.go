package api_test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/spec"
)

// probe is how the walk calls a route that each namespace has.
type probe struct {
	query, body string
	// reveals means that its owner's answer holds the owner's mark.
	reveals bool
}

const (
	blueSubscriber = `{"config": {"$ref": ["/configurations/orders"], "handler": {"log": {}}}}`
	blueFile       = `{"configurations": [{"id": "theirs"}], "subscribers": []}`
)

// namespacedRoutes and fleetRoutes are all that the walk knows. A new route fails it until it is added to one.
var namespacedRoutes = map[string]probe{
	"GET /audit":    {reveals: true},
	"GET /export":   {reveals: true},
	"GET /overview": {reveals: true},
	"POST /import":  {query: "?set=shop&prune=true&restart=true&dryRun=true", body: blueFile},
	"POST /import/files": {
		query: "?set=shop&prune=true&restart=true&takeOver=true", body: `{"files": [{"content": "c3Vic2NyaWJlcnM6IFtd"}]}`,
	},
	"POST /pause":  {},
	"POST /resume": {},

	"GET /configurations":                           {reveals: true},
	"POST /configurations":                          {body: `{"id": "theirs"}`},
	"GET /configurations/{id}":                      {reveals: true},
	"PUT /configurations/{id}":                      {query: "?restart=true", body: `{}`},
	"DELETE /configurations/{id}":                   {},
	"GET /configurations/{id}/subscribers":          {reveals: true},
	"GET /configurations/{id}/revisions":            {reveals: true},
	"GET /configurations/{id}/revisions/{revision}": {reveals: true},
	"POST /configurations/{id}/rollback":            {query: "?restart=true", body: `{"revision": 1}`},

	"GET /subscribers":                           {reveals: true},
	"POST /subscribers":                          {body: `{"id": "theirs", "config": {"$ref": ["/configurations/theirs"]}}`},
	"POST /subscribers/validate":                 {body: `{"id": "theirs", "config": {"$ref": ["/configurations/orders"], "handler": {"log": {}}}}`},
	"POST /subscribers/try":                      {body: `{"subscriber": {"id": "theirs"}, "peek": {}}`},
	"GET /subscribers/{id}":                      {reveals: true},
	"PUT /subscribers/{id}":                      {query: "?restart=true", body: blueSubscriber},
	"DELETE /subscribers/{id}":                   {query: "?purge=true"},
	"GET /subscribers/{id}/configurations":       {reveals: true},
	"GET /subscribers/{id}/origins":              {reveals: true},
	"GET /subscribers/{id}/history":              {reveals: true},
	"GET /subscribers/{id}/revisions":            {reveals: true},
	"GET /subscribers/{id}/revisions/{revision}": {reveals: true},
	"POST /subscribers/{id}/rollback":            {query: "?restart=true", body: `{"revision": 1}`},
	"GET /subscribers/{id}/start":                {},
	"POST /subscribers/{id}/start":               {},
	"POST /subscribers/{id}/stop":                {body: `{"closeDurable": true}`},
	"POST /subscribers/{id}/seek":                {body: `{"position": "earliest"}`},
	"PUT /subscribers/{id}/scale":                {body: `{"replicas": 2}`},
	"POST /subscribers/{id}/skip":                {body: `{"id": "m1"}`},

	"GET /subscribers/{id}/dead-letters":                  {reveals: true},
	"DELETE /subscribers/{id}/dead-letters":               {},
	"GET /subscribers/{id}/dead-letters/causes":           {reveals: true},
	"GET /subscribers/{id}/dead-letters/{letter}":         {reveals: true},
	"GET /subscribers/{id}/dead-letters/{letter}/body":    {reveals: true},
	"DELETE /subscribers/{id}/dead-letters/{letter}":      {},
	"POST /subscribers/{id}/dead-letters/redrive":         {body: `{"ids": [1]}`},
	"POST /subscribers/{id}/dead-letters/{letter}/resend": {body: `{"body": "x"}`},
	"GET /subscribers/{id}/redrives":                      {},
	"GET /subscribers/{id}/redrives/{redrive}":            {},
	"POST /subscribers/{id}/redrives/{redrive}/cancel":    {},

	"GET /subscribers/{id}/tail":     {query: "?duration=1ms"},
	"GET /subscribers/{id}/messages": {query: "?id=m1"},

	"GET /subscribers/{id}/parked":          {reveals: true},
	"GET /subscribers/{id}/parked/{n}":      {reveals: true},
	"GET /subscribers/{id}/parked/{n}/body": {reveals: true},
	"POST /subscribers/{id}/parked/retry":   {body: `{"ids": [1]}`},
	"POST /subscribers/{id}/parked/skip":    {body: `{"ids": [1]}`},
}

// fleetRoutes are closed to a token that has only a namespace's roles, unless they are in openToTeams.
var (
	fleetRoutes = []string{
		"GET /workers", "POST /workers/{name}/drain", "POST /workers/{name}/undrain", "POST /reseal",
		"GET /namespaces/{ns}", "PUT /namespaces/{ns}", "DELETE /namespaces/{ns}",
		"GET /bus/topics", "GET /bus/topics/{topic}", "PUT /bus/topics/{topic}", "DELETE /bus/topics/{topic}",
		"GET /bus/clients", "GET /bus/clients/{client}", "PUT /bus/clients/{client}", "DELETE /bus/clients/{client}", "DELETE /bus/clients/{client}/password",
		"PUT /bus/clients/{client}/rights/{right}/{topic}", "DELETE /bus/clients/{client}/rights/{right}/{topic}",
		"PUT /bus/clients/{client}/subscriptions/{topic}", "DELETE /bus/clients/{client}/subscriptions/{topic}",
		"GET /bus/queues", "DELETE /bus/queues/{queue}", "DELETE /bus/queues/{queue}/messages",
		"POST /bus/topics/{topic}/messages", "GET /bus/clients/{client}/messages", "GET /bus/messages/{id}", "DELETE /bus/messages/{id}",
	}
	openToTeams = []string{"GET /me", "GET /namespaces"}
)

// theirMark is in everything that the walking team must not see.
const theirMark = "crimson"

// teamFile has the objects orders and, for any team but blue, theirs.
func teamFile(namespace string) string {
	file := `
configurations:
  - {id: orders, factory: {id: kafka}, brokerConfig: {brokerConnection: {urls: ["kafka://broker"], username: u, password: MARK}, subscribeTopic: {group: one, topics: [t]}}, adeliaPoolName: MARK}
  - {id: EXTRA, adeliaPoolName: MARK}
subscribers:
  - {id: orders, config: {$ref: [/configurations/orders], handler: {http: {url: "http://MARK"}}}}
  - {id: EXTRA, config: {$ref: [/configurations/orders], handler: {http: {url: "http://MARK"}}}}
  - {id: MARK, config: {$ref: [/configurations/orders], handler: {http: {url: "http://MARK"}}}}`
	if namespace == "blue" {
		return strings.NewReplacer("MARK", "azure", "EXTRA", "ours").Replace(file)
	}
	return strings.NewReplacer("MARK", theirMark, "EXTRA", "theirs").Replace(file)
}

// fillWithMessages gives a subscriber a dead letter, a redrive, a parked message and a history.
func fillWithMessages(node *apitest.Node, subscriber string) {
	node.Exec(`WITH letter AS (
		INSERT INTO dead_letters (subscriber_id, message_id, topic, body, headers, content_type, cause, detail, attempts)
		VALUES ($1, 'm1', 't', $2::text::bytea, '{}', '', $2, '', 1)
	), redrive AS (INSERT INTO redrives (subscriber_id) VALUES ($1)
	), history AS (INSERT INTO state_history (subscriber_id, replica, phase, reason, time) VALUES ($1, 0, 'running', $2, now() - interval '1m')
	), lane AS (INSERT INTO parking_lanes (subscriber_id, name, replica, epoch, token, key_rule, messages) VALUES ($1, '', 0, 1, 1, '', 1) RETURNING id)
	INSERT INTO parked_messages (subscriber_id, lane_id, key_hash, place, ordering_key, size, message_id, topic, body, headers, content_type,
		content_encoding, cause, detail, attempts, attempt_log, unavailable, blocking, received_at)
	SELECT $1, id, 1, 1, 'k', 1, 'm1', 't', $2::text::bytea, '{}', '', '', $2, '', 1, '[]', 0, true, now() FROM lane`, subscriber, theirMark)
}

// othersRows is every row, of every table, that is neither blue's nor the workers'.
func othersRows(node *apitest.Node) (rows []string) {
	for _, table := range apitest.Value[[]string](node, `SELECT array_agg(tablename::text ORDER BY tablename) FROM pg_tables WHERE schemaname = 'public'`) {
		rows = append(rows, apitest.Value[[]string](node,
			fmt.Sprintf(`SELECT coalesce(array_agg(t::text ORDER BY t::text), '{}') FROM %s t WHERE t::text NOT LIKE '%%blue/%%'`, table))...)
	}
	return rows
}

func documentedRoutes(node *apitest.Node) (routes []string) {
	document := apitest.Decode[struct {
		Paths map[string]map[string]struct{}
	}](node.Do("GET /ambss/v3/api-docs").Is(200))
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+strings.TrimPrefix(path, wire.Prefix))
		}
	}
	return routes
}

func TestNoRouteReachesAnotherNamespace(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `namespaces: [{id: red}, {id: blue}]`).Is(200)
	for _, namespace := range []string{"red", spec.DefaultNamespace} {
		node.Do("POST namespaces/"+namespace+"/import?set=shop", teamFile(namespace)).Is(200)
		// The first rows, which have the number 1, are those of red/orders.
		fillWithMessages(node, spec.FullID(namespace, "orders"))
		fillWithMessages(node, spec.FullID(namespace, "theirs"))
	}
	red, blue, before := node.InGroups("red-1", "red:ADMIN"), node.InGroups("blue-1", "blue:ADMIN"), othersRows(node)

	known := slices.Concat(fleetRoutes, openToTeams)
	for route := range namespacedRoutes {
		known = append(known, route, strings.Replace(route, " ", " /namespaces/{ns}", 1))
	}
	require.ElementsMatch(t, known, documentedRoutes(node), "each route must be in namespacedRoutes or in fleetRoutes")

	parameter := regexp.MustCompile(`\{[^}]*\}`)
	call := func(client apitest.Client, route, prefix, id string) apitest.Answer {
		request := strings.NewReplacer(" ", " "+wire.Prefix+prefix, "{id}", id, "{ns}", "red").Replace(route)
		return client.Do(parameter.ReplaceAllString(request, "1")+namespacedRoutes[route].query, namespacedRoutes[route].body)
	}
	for _, route := range fleetRoutes {
		answer := call(blue, route, "", "1")
		assert.Equal(t, http.StatusForbidden, answer.Status, "%s: %s", route, answer.Body)
	}
	for _, route := range openToTeams {
		assert.NotRegexp(t, `"(red|default)"`, call(blue, route, "", "").Is(200).Body, route)
	}
	blue.Do("PUT namespaces/blue", `{"allow": {"programs": ["any"]}}`).Fails(403)
	blue.Do("DELETE namespaces/blue").Fails(403)

	for _, route := range slices.Sorted(maps.Keys(namespacedRoutes)) {
		// This mends whatever the route before did to blue's own objects.
		blue.Do("DELETE namespaces/blue/configurations/theirs")
		blue.Do("POST namespaces/blue/import?set=shop&restart=true", teamFile("blue")).Is(200)
		if namespacedRoutes[route].reveals {
			assert.Contains(t, call(red, route, "/namespaces/red", "orders").Is(200).Body, theirMark, route)
		}
		for _, prefix := range []string{"/namespaces/red", "/namespaces/nowhere", "/namespaces/default", "/namespaces/blue%2F..%2Fred", ""} {
			answer := call(blue, route, prefix, "orders")
			assert.Equal(t, http.StatusForbidden, answer.Status, "%s under %s: %s", route, prefix, answer.Body)
		}
		if strings.Contains(route, "{id}") {
			for _, id := range []string{"theirs", "red%2Forders", "..%2Fred%2Forders", "default%2Forders"} {
				answer := call(blue, route, "/namespaces/blue", id)
				assert.Equal(t, http.StatusNotFound, answer.Status, "%s of %s: %s", route, id, answer.Body)
			}
			assert.Equal(t, http.StatusNotFound, call(node.Client, route, "", "red%2Forders").Status, route)
		}
		own := call(blue, route, "/namespaces/blue", "orders")
		assert.Less(t, own.Status, 500, "%s: %s", route, own.Body)
		assert.NotRegexp(t, theirMark+`|\bred\b`, own.Body, route)
		if regexp.MustCompile(`\{(letter|n|redrive)\}`).MatchString(route) {
			assert.Equal(t, http.StatusNotFound, own.Status, "%s: %s", route, own.Body)
		}
	}
	// The audit log has what red read of its own.
	assert.Equal(t, before, slices.DeleteFunc(othersRows(node), func(row string) bool { return strings.Contains(row, ",red-1,read-") }))
}
