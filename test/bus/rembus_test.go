package bus

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func (s *scene) loadComponents(address string) {
	s.load(fmt.Sprintf(`
bus:
  clients:
    - {id: admin, passwordHash: HASH, admin: true}
    - {id: server, passwordHash: HASH, address: %q}
    - {id: user, passwordHash: HASH}
    - {id: away, address: "http://127.0.0.1:%d"}`, address, servers.FreePort(s.t)))
}

func TestRembusCalls(t *testing.T) {
	s := newScene(t, "--rembus-timeout", "4s")
	var hung atomic.Int32
	s.loadComponents(serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var arguments []any
		assert.NoError(t, json.Unmarshal(body, &arguments))
		switch r.URL.Path {
		case "/sum":
			fmt.Fprint(w, arguments[0].(float64)+arguments[1].(float64))
		case "/greet":
			fmt.Fprintf(w, `"hello %s, from %s"`, arguments[0], r.Header.Get("Rembus-Caller"))
		case "/fail":
			http.Error(w, "division by zero", http.StatusInternalServerError)
		case "/hang":
			hung.Add(1)
			<-r.Context().Done()
		}
	}))
	admin, server, user := s.as("admin"), s.as("server"), s.as("user")
	user.do("GET /rembus/sum", "[1, 2]").equals(403, `"sum: method unknown"`)
	admin.do("POST /rembus/expose/sum/away").equals(200, "")
	user.do("GET /rembus/sum", "[1, 2]").equals(403, `"sum: method unavailable"`)
	for _, method := range []string{"sum", "sum", "greet", "fail", "hang", "nothing"} {
		server.do("POST /rembus/expose/"+method+"/server").equals(200, "")
	}
	for range 4 {
		user.do("GET /rembus/sum", "[1.5, 2.0]").equals(200, "3.5")
	}
	user.do("GET /rembus/greet", `"Julia"`).equals(200, `"hello Julia, from user"`)
	s.with("Authorization", credentials("user", password)).do("GET /rembus/greet", `["world"]`).equals(200, `"hello world, from user"`)
	user.do("GET /rembus/nothing").equals(200, "null")
	user.do("GET /rembus/fail").equals(403, `"division by zero"`)
	user.do("GET /rembus/hang").equals(403, `"hang: no answer within 4s"`)
	assert.EqualValues(t, 1, hung.Load())
	user.do("GET /rembus/sum", "[1,").is(400, "not JSON")
	user.do("GET /rembus/version").equals(200, `"dev"`)
	user.do("GET /rembus/uptime").is(200, "up for")
	s.as("stranger").do("GET /rembus/version").is(404)
	s.nobody().do("GET /rembus/version").is(404)

	admin.do("POST /rembus/authorize/user/greet").equals(200, "")
	user.do("GET /rembus/greet", `"x"`).equals(403, `"greet: method unavailable"`)
	server.do("POST /rembus/expose/greet/server").equals(403, `"unauthorized"`)
	admin.do("POST /rembus/authorize/server/greet").is(200)
	user.do("GET /rembus/greet", `"x"`).is(200)
	admin.do("POST /rembus/unauthorize/user/greet").equals(200, "")
	user.do("GET /rembus/greet", `"x"`).equals(403, `"unauthorized"`)

	user.do("POST /rembus/unexpose/nothing/server").is(403)
	server.do("POST /rembus/unexpose/nothing/server").equals(200, "")
	server.do("POST /rembus/unexpose/nothing/server").is(403)
	user.do("GET /rembus/nothing").equals(403, `"nothing: method unknown"`)

	guarded := s.caller
	guarded.urls = []string{s.addNode(noAuth, "--deny-destination", "127.0.0.0/8")}
	guarded.do("GET /rembus/sum", "[1, 2]").equals(403, `"sum: method unavailable"`)
}

func TestRembusPublishing(t *testing.T) {
	s := newScene(t, "--bus-open", "rembus")
	component := newEndpoint(t, 200)
	s.loadComponents(component.url)
	s.addWorker("w")
	admin, server, user, guest := s.as("admin"), s.as("server"), s.as("user"), s.nobody()
	user.do("POST /rembus/news", `"unheard"`).equals(200, "")
	s.as("stranger").do("POST /rembus/news").is(403)
	for _, other := range []caller{user, guest, s.with("Authorization", credentials("away", ""))} {
		other.do("POST /rembus/subscribe/news/away").is(403)
		other.do("POST /rembus/private_topic/news").is(403)
	}
	for range 2 {
		server.do("POST /rembus/subscribe/news/server").equals(200, "")
		admin.do("POST /rembus/subscribe/news/later").equals(200, "")
	}
	user.do("POST /rembus/news", `[1, 2]`).equals(200, "")
	guest.do("POST /rembus/news", `{"a": 1}`).equals(200, "")
	user.do("POST /rembus/news").equals(200, "")
	calls := component.await(3, 200, "")
	assert.Equal(t, []string{`[1, 2]`, `[{"a": 1}]`, `[]`}, bodiesOf(calls))
	assert.Equal(t, "POST /news", calls[0].path)
	assert.Equal(t, []string{`[1, 2]`, `{"a": 1}`, ``}, bodies(s.pull("later")))

	// A component that had never connected gets all once it has an address.
	later := newEndpoint(t, 200)
	document := decode[object](s.do("GET bus/clients/later").is(200))
	document["address"] = later.url
	changed, err := json.Marshal(document)
	require.NoError(t, err)
	s.do("PUT bus/clients/later", string(changed)).is(204)
	later.await(3, 200, "")

	admin.do("POST /rembus/private_topic/news").equals(200, "")
	user.do("POST /rembus/news", `"refused"`).is(403, "no right to publish")
	guest.do("POST /rembus/news", `"refused"`).is(403, "private")
	user.do("POST /rembus/subscribe/news/user").equals(403, `"unauthorized"`)
	admin.do("POST /rembus/authorize/user/news").is(200)
	admin.do("POST /rembus/authorize/later/news").is(200)
	user.do("POST /rembus/news", `"private"`).is(200)
	later.await(1, 200, "private")
	admin.do("POST /rembus/public_topic/news").equals(200, "")
	assert.Zero(t, value[int](s, `SELECT count(*) FROM reporting.bus_rights`))
	user.do("POST /rembus/news", `"public"`).is(200)
	assert.Equal(t, `["public"]`, component.await(4, 200, "")[3].body)

	server.do("POST /rembus/unsubscribe/news/server").equals(200, "")
	server.do("POST /rembus/unsubscribe/news/server").is(403)
	admin.do("POST /rembus/unsubscribe/news/nobody").is(403)
	s.do("GET subscribers/bus-callback:server:news").is(404)
}

func TestRembusAdministration(t *testing.T) {
	s := newScene(t, noAuth)
	s.loadComponents("http://127.0.0.1:1")
	own := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	s.addNode(noAuth, "--rembus-listen", own)
	admin, root := s.as("admin"), s.as("admin")
	root.urls = []string{"http://" + own}

	s.as("user").do("GET /rembus/admin/broker_config").is(403)
	admin.do("GET /rembus/admin/other").is(403, "unknown")
	root.do("POST /subscribe/a%2Fb/user").is(200)
	root.do("POST /expose/sum/server").is(200)
	root.do("GET /ambss/v1/subscribers").is(404)
	const saved = `{"subscribers": {"a/b": ["user"]}, "exposers": {"sum": ["server"]}}`
	admin.do("GET /rembus/admin/broker_config").equals(200, saved)

	s.do("PUT bus/clients/former", `{}`).is(201)
	admin.do("GET /rembus/admin/save_config").equals(200, "")
	s.do("DELETE bus/clients/former").is(204)
	for _, change := range []string{"unsubscribe/a%2Fb/user", "unexpose/sum/server", "private_topic/a%2Fb", "subscribe/new/server", "subscribe/empty/user", "new"} {
		admin.do("POST /rembus/"+change, "1").is(200)
	}
	admin.do("GET /rembus/admin/load_config").equals(200, "")
	admin.do("GET /rembus/admin/broker_config").equals(200, saved)
	assert.Len(t, s.pull("server"), 1, "what waits in a later subscription is kept")
	s.do("GET bus/clients/former").is(404)

	node := s.nodes[2]
	root.do("GET /admin/enable_debug").equals(200, "")
	assert.Contains(t, node.Log(), "level=DEBUG")
	root.do("GET /admin/disable_debug").equals(200, "")
	root.do("GET /admin/shutdown").equals(200, "")
	fleet.Eventually(t, "the node's end", func() bool { return !node.Running() })
	require.NoError(t, node.Wait(t))
	assert.Equal(t, 1, strings.Count(node.Log(), "level=DEBUG"))
	admin.do("GET /rembus/admin/broker_config").equals(200, saved)
	s.do("GET audit?actor=client:admin&action=shutdown").is(200, `"object":"bus"`)
}
