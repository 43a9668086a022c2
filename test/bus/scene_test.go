// Package bus uses the built-in bus and its dialects through the built binary.
package bus

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = fleet.Object

// scene is a database and two API nodes. Its caller is an administrator.
type scene struct {
	caller
	database string
	pool     *pgxpool.Pool
	nodes    []*servers.Process
}

// caller sends each request to the other node than the last.
type caller struct {
	t      testing.TB
	urls   []string
	turn   *atomic.Int64
	header http.Header
}

const noAuth = "--no-auth"

func newScene(t *testing.T, flags ...string) *scene {
	t.Parallel()
	return startScene(t, servers.Database(t), flags...)
}

func startScene(t testing.TB, database string, flags ...string) *scene {
	s := &scene{caller: caller{t: t, turn: new(atomic.Int64), header: http.Header{}}, database: database}
	if !slices.Contains(flags, noAuth) {
		private, public, err := auth.GenerateKeyPair()
		require.NoError(t, err)
		file := filepath.Join(t.TempDir(), "public.pem")
		require.NoError(t, os.WriteFile(file, public, 0o600))
		token, err := auth.Sign(private, auth.Grant{Caller: auth.Caller{Name: "admin-1", Role: auth.Admin}, Audience: auth.DefaultAudience, Lifetime: time.Hour})
		require.NoError(t, err)
		s.caller, flags = s.with("Authorization", "Bearer "+token), append(flags, "--jwt-public-key", file)
	}
	for range 2 {
		s.urls = append(s.urls, s.addNode(flags...))
	}
	var err error
	s.pool, err = db.Connect(t.Context(), database, 2)
	require.NoError(t, err)
	t.Cleanup(s.pool.Close)
	return s
}

func (s *scene) addNode(flags ...string) (url string) {
	address := fmt.Sprint("127.0.0.1:", servers.FreePort(s.t))
	flags = slices.Concat(flags, []string{"--listen", address, "--shutdown-delay", "0s"})
	s.nodes = append(s.nodes, fleet.Run(s.t, "API is listening", "api", s.database, flags...))
	return "http://" + address
}

func (s *scene) addWorker(name string) *fleet.Worker { return fleet.StartWorker(s.t, s.database, name) }

func value[T any](s *scene, query string, args ...any) (result T) {
	s.t.Helper()
	require.NoError(s.t, s.pool.QueryRow(s.t.Context(), query, args...).Scan(&result))
	return result
}

// load imports a file, in which HASH stands for a cheap hash of the password "pass:word".
func (s *scene) load(file string) {
	s.t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(s.t, err)
	s.do("POST import?restart=true", strings.ReplaceAll(file, "HASH", `"`+string(hash)+`"`)).is(200)
}

const password = "pass:word"

func (s *scene) state(id string) fleet.State {
	s.t.Helper()
	return decode[struct{ State fleet.State }](s.do("GET subscribers/" + id).is(200)).State
}

func (s *scene) awaitEmptyBus() {
	s.t.Helper()
	fleet.Eventually(s.t, "an empty bus", func() bool {
		return value[bool](s, `SELECT NOT EXISTS (SELECT FROM bus_messages UNION SELECT FROM bus_copies UNION SELECT FROM bus_shares)
			AND (SELECT coalesce(sum(change), 0) = 0 FROM bus_depths)`)
	})
}

func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	if c.header.Set(name, value); value == "" {
		c.header.Del(name)
	}
	return c
}

func credentials(client, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(client + ":" + password))
}

func (c caller) as(client string) caller {
	return c.with("Authorization", "Basic "+credentials(client, password))
}

func (c caller) nobody() caller { return c.with("Authorization", "") }

var web = &http.Client{Timeout: fleet.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// try sends a request such as "GET bus/topics", with its path exactly as
// written. A path with no leading slash is under /ambss/v1.
func (c caller) try(route string, body ...string) (answer, error) {
	method, target, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(target, "/") {
		target = wire.Prefix + "/" + target
	}
	node := c.urls[int(c.turn.Add(1))%len(c.urls)]
	request, err := http.NewRequestWithContext(c.t.Context(), method, node, strings.NewReader(strings.Join(body, "")))
	if err != nil {
		return answer{}, err
	}
	request.URL.Opaque, request.URL.RawQuery, _ = strings.Cut(target, "?")
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	response, err := web.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{t: c.t, route: route, status: response.StatusCode, header: response.Header, body: string(text)}, err
}

func (c caller) do(route string, body ...string) answer {
	c.t.Helper()
	a, err := c.try(route, body...)
	require.NoError(c.t, err, route)
	return a
}

func (c caller) pull(client string) []bus.Envelope {
	c.t.Helper()
	return decode[[]bus.Envelope](c.do("GET bus/clients/" + client + "/messages?limit=1000").is(200))
}

func bodies(messages []bus.Envelope) (all []string) {
	for _, message := range messages {
		all = append(all, *message.Body)
	}
	return all
}

type answer struct {
	t           testing.TB
	route, body string
	status      int
	header      http.Header
}

// is requires the status, and each part in the body.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	require.Equal(a.t, status, a.status, "%s answered %s", a.route, a.body)
	for _, part := range parts {
		assert.Contains(a.t, strings.ReplaceAll(a.body, `\"`, `"`), part, a.route)
	}
	return a
}

// equals requires the status, and the body: that JSON, or none.
func (a answer) equals(status int, body string) {
	a.t.Helper()
	if a.is(status); body == "" {
		assert.Empty(a.t, a.body, a.route)
	} else {
		assert.JSONEq(a.t, body, a.body, a.route)
	}
}

func decode[T any](a answer) (result T) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.body), &result), "%s answered %s", a.route, a.body)
	return result
}

// endpoint is a handler that keeps the requests that it gets.
type endpoint struct {
	t      testing.TB
	url    string
	status atomic.Int32

	mu    sync.Mutex
	calls []call
}

type call struct {
	path, body string
	header     http.Header
	status     int
}

func newEndpoint(t testing.TB, status int32) *endpoint {
	e := &endpoint{t: t}
	e.status.Store(status)
	e.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		e.mu.Lock()
		defer e.mu.Unlock()
		status := int(e.status.Load())
		e.calls = append(e.calls, call{r.Method + " " + r.URL.Path, string(body), r.Header, status})
		w.WriteHeader(status)
	})
	return e
}

func serve(t testing.TB, handle http.HandlerFunc) (url string) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// await returns the calls that got the status and hold the text, once there are n.
func (e *endpoint) await(n, status int, text string) (calls []call) {
	e.t.Helper()
	fleet.Eventually(e.t, fmt.Sprintf("%d calls with %q answered %d", n, text, status), func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		calls = slices.DeleteFunc(slices.Clone(e.calls), func(c call) bool { return c.status != status || !strings.Contains(c.body, text) })
		return len(calls) >= n
	})
	return calls
}

func bodiesOf(calls []call) (all []string) {
	for _, c := range calls {
		all = append(all, c.body)
	}
	return all
}

func subscriberOf(topic, url string) string {
	return fmt.Sprintf(`{"id": %q, "config": {"factory": {"id": "bus"}, "subscribeTopic": {"topics": [%[1]q]}, "handler": {"http": {"url": %q}}}}`, topic, url)
}
