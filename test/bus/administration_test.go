package bus

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/wire"
	"subfleet/test/servers"
)

const routing = `
configurations:
  - id: signed
    handler: {http: {bearerToken: marker}}
bus:
  topics:
    orders: {name: Orders}
    "a b/c": {public: true}
  clients:
    - id: shop
      password: marker
      rights: {publish: [orders]}
    - id: billing
      address: http://127.0.0.1:1/billing
      rights: {subscribe: [orders]}
      subscriptions:
        - {topic: orders, callback: flexberry, configuration: signed, expiresAt: 2099-01-01T01:00:00+01:00}
        - {topic: "a b/c", callback: envelope, maxMessages: 5}
`

func changes(a answer) (all []string) {
	for _, change := range decode[wire.Report](a.is(200)).Changes {
		all = append(all, strings.Join([]string{string(change.Action), change.Kind, change.ID}, " "))
	}
	return all
}

func TestTheBusIsImportedExportedAndPruned(t *testing.T) {
	s := newScene(t, noAuth)
	planned := changes(s.do("POST import?set=s&dryRun=true", routing))
	s.do("GET bus/topics").equals(200, `[]`)
	assert.Equal(t, planned, changes(s.do("POST import?set=s", routing)))
	assert.Subset(t, planned, []string{"create bus/topic a b/c", "create bus/client shop", "create subscriber bus-callback:billing:orders"})
	assert.Empty(t, changes(s.do("POST import?set=s", routing)))
	s.do("GET subscribers/bus-callback:billing:orders").is(200, "http://127.0.0.1:1/billing/Message", `"bearerToken":"********"`)
	const callback = "subscribers/bus-callback:billing:orders"
	s.do("PUT "+callback+"?restart=true", s.do("GET "+callback).body).is(405, "change that subscription")
	s.do("DELETE "+callback).is(405, "change that subscription")
	s.do("GET bus/topics/a%20b%2Fc").equals(200, `{"id": "a b/c", "public": true}`)
	s.do("POST bus/topics/a%20b%2Fc/messages").is(200, `"copies":1`)

	read := s.do("GET bus/clients/shop").is(200, `"password":"********"`).body
	s.do("PUT bus/clients/shop", read).is(204)
	s.do("DELETE bus/clients/billing/rights/subscribe/orders").is(204)
	export := s.do("GET export").is(200, "sealedPassword: v1:", "suspended: true").body
	assert.Empty(t, changes(s.do("POST import", export)))
	audit := s.do("GET audit").is(200, "bus/clients/shop", "bus/topics/orders").body
	assert.NotContains(t, export+audit+read, "marker")
	assert.NotContains(t, export+audit+read+value[string](s, `SELECT json_agg(c)::text FROM reporting.bus_clients c`), "$2a$")

	restored := startScene(t, servers.Database(t), noAuth)
	restored.load(export)
	assert.Equal(t, export, restored.do("GET export").body)
	restored.with("Authorization", "Basic "+credentials("shop", "marker")).do("POST bus/topics/orders/messages").is(200)

	moved := strings.NewReplacer("127.0.0.1:1", "127.0.0.1:2", "bearerToken: marker", "bearerToken: other").Replace(routing)
	s.do("POST import?set=s", moved).is(405, "restart")
	s.do("POST import?set=s&restart=true", moved).is(200)
	s.do("GET subscribers/bus-callback:billing:orders").is(200, "127.0.0.1:2")
	s.do("POST import?set=s&prune=true&restart=true", "bus: {}").is(200)
	assert.Equal(t, "configurations: []\nsubscribers: []\n", s.do("GET export").body)
	s.do("GET subscribers").equals(200, `[]`)
}

func TestBadAdministrationChangesNothing(t *testing.T) {
	s := newScene(t, noAuth)
	s.do("PUT bus/topics/orders", `{}`).is(201)
	s.do("PUT bus/topics/orders", `{"name": "Orders"}`).is(204)
	s.do("PUT bus/clients/c", `{}`).is(201)
	stale := s.with("If-Match", s.do("GET bus/clients/c").header.Get("ETag"))
	stale.do("PUT bus/clients/c", `{"rights": {"publish": ["orders"]}}`).is(204)
	s.do("PUT bus/topics/read", `{}`).is(201)
	s.do("POST subscribers", subscriberOf("read", "http://127.0.0.1:1")).is(201)
	before := s.do("GET audit").body

	for body, cause := range map[string]string{
		`{"adress": "http://h"}`:                             "address",
		`{"id": "other"}`:                                    "differs",
		`{"id": []}`:                                         "differs",
		`{"address": "ftp://h"}`:                             "http://",
		`{"address": "http://u:marker@h"}`:                   "only a host and a path",
		`{"name": "a\u0000"}`:                                "NUL",
		`{"password": "********"}`:                           "no password is stored",
		`{"sealedPassword": "plain"}`:                        "sealedPassword: the sealed secret is damaged",
		`{"sealedPassword": "v1:00:", "password": "marker"}`: "cannot be given with",
		`{"subscriptions": [{"topic": "orders", "suspended": true, "expiresAt": "0000-01-01T00:00:00+01:00"}]}`: "expiresAt",
		`{"passwordHash": "plain"}`:                                     "not a bcrypt hash",
		`{"rights": {"call": ["missing"]}}`:                             `rights.call[0]: the topic "missing" is not declared`,
		`{"subscriptions": [{"topic": "orders"}]}`:                      "add it to rights.subscribe",
		`{"subscriptions": [{"topic": "orders", "expiresAt": "soon"}]}`: "expiresAt",
		`{"subscriptions": [{"topic": "orders", "callback": "body"}]}`:  "needs the client's address",
		`{"address": "http://h", "subscriptions": [{"topic": "orders", "suspended": true, "callback": "body", "configuration": "none"}]}`: `no configuration "none"`,
	} {
		assert.NotContains(t, s.do("PUT bus/clients/c", body).is(400, cause).body, "marker")
	}
	stale.do("PUT bus/clients/c", `{}`).is(412)
	stale.do("DELETE bus/clients/c").is(412)
	s.do("POST subscribers", subscriberOf("bus-callback:c:orders", "http://127.0.0.1:1")).is(400, "id: is that of a callback")
	s.do("PUT bus/clients/a:b", `{}`).is(400, "colon")
	s.do("PUT bus/clients/nobody/rights/publish/orders").is(404)
	s.do("PUT bus/clients/c/rights/own/orders").is(400)
	s.do("DELETE bus/clients/c/subscriptions/orders").is(404)
	s.do("DELETE bus/topics/orders").is(405, "used by clients (c)")
	s.do("POST import", "bus:\n  topics: [{id: new}]\n  clients:\n    - id: d\n      exposes: [none]\n").is(400, "bus.clients[d].exposes[0]", "line 5")
	s.do("POST import", "bus:\n  clients:\n    - id: d\n      sealedPassword: v1:00:AA\n").is(400, "bus.clients[d].sealedPassword", "line 4", "key 00")
	s.do("POST import", "bus: {topic: []}").is(400, "topics")
	s.do("POST import", "bus: {topics: [{id: a b}, {id: a b}]}").is(400, "twice")
	assert.Equal(t, before, s.do("GET audit").body)
}
