package api_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/test/servers"
)

func TestErrorsOfTheRouterHaveTheAMBSSShape(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Routes().Get("/panic", func(http.ResponseWriter, *http.Request) { panic("private detail") })

	node.Do("GET /nowhere").Fails(404)
	refusal := node.Do("PATCH subscribers/orders")
	refusal.Fails(405, "PATCH")
	assert.Equal(t, "GET, PUT, DELETE", refusal.Header.Get("Allow"))
	panicked := node.Do("GET /panic")
	panicked.Fails(500)
	assert.NotContains(t, panicked.Body, "private detail")
	node.Do("GET subscribers/%00").Fails(400, "NUL")
	node.Do("POST subscribers", strings.Repeat(" ", 1<<20+1)).Fails(413)
	node.With("Accept", "text/html").Do("GET audit?limit=0").Fails(400, "query.limit")
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	for _, route := range []string{"GET subscribers/marker1", "GET subscribers/marker2", "GET /marker", "MARKER /healthz"} {
		node.Do(route)
	}
	metrics := node.Do("GET /metrics").Is(200).Body
	assert.Contains(t, metrics, `subfleet_api_requests_total{method="GET",route="/ambss/v1/subscribers/{id}",status="404"} 2`)
	assert.NotContains(t, strings.ToLower(metrics), "marker")
}

func TestDocsWorkOfflineAndEveryReferenceResolves(t *testing.T) {
	t.Parallel()
	visitor := apitest.Start(t).With("Authorization", "")
	page := visitor.Do("GET /ambss/swagger-ui/index.html").Is(200).Body
	assets := regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllStringSubmatch(page, -1)
	require.NotEmpty(t, assets)
	for _, asset := range assets {
		require.True(t, strings.HasPrefix(asset[1], "/ambss/swagger-ui/"), asset[1])
		visitor.Do("GET " + asset[1]).Is(200)
	}

	for _, path := range []string{"/ambss/v3/api-docs", "/ambss/schema.json"} {
		answer := visitor.Do("GET " + path).Is(200)
		assert.Contains(t, answer.Body, "maxConsecutiveDeadLetters")
		document := apitest.Decode[any](answer)
		for _, reference := range regexp.MustCompile(`"\$ref": ?"#/([^"]+)"`).FindAllStringSubmatch(answer.Body, -1) {
			target := document
			for name := range strings.SplitSeq(reference[1], "/") {
				object, _ := target.(map[string]any)
				target = object[name]
			}
			assert.NotNil(t, target, "%s: %s", path, reference[1])
		}
	}
}

func TestOpenAPIListsBothStatusesOfAPutThatCreates(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	document := apitest.Decode[struct {
		Paths map[string]map[string]struct{ Responses map[string]any }
	}](node.Do("GET /ambss/v3/api-docs").Is(200))
	for _, path := range []string{"/ambss/v1/bus/topics/{topic}", "/ambss/v1/bus/clients/{client}"} {
		assert.Contains(t, document.Paths[path]["put"].Responses, "201", path)
		assert.Contains(t, document.Paths[path]["put"].Responses, "204", path)
	}
}

func TestDatabaseOutageIs503AndPasses(t *testing.T) {
	t.Parallel()
	postgres := servers.NewPostgres(t)
	node := apitest.StartOn(t, postgres.URL)
	node.Do("GET /readyz").Is(200)

	postgres.Crash()
	node.Do("GET subscribers").Fails(503, "PostgreSQL")
	node.Do("POST subscribers", subscriber("orders", true)).Fails(503, "PostgreSQL")
	node.Do("GET /readyz").Fails(503, "PostgreSQL")
	node.Do("GET /healthz").Is(200)

	postgres.Start(t)
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
}

func TestDatabaseThatHangsIs503(t *testing.T) {
	t.Parallel()
	impatient := func(options *api.Options) { options.RequestTimeout = 200 * time.Millisecond }

	// The kernel accepts connections to it, and nothing answers them.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	cutOff := apitest.StartOn(t, "postgres://nobody@"+silent.Addr().String()+"/none?connect_timeout=600", impatient)
	cutOff.Do("GET workers").Fails(503, "in time")
	cutOff.Do("GET export").Fails(503, "in time")

	node := apitest.Start(t, impatient)
	blocker, err := node.Pool.Begin(t.Context())
	require.NoError(t, err)
	_, err = blocker.Exec(t.Context(), `LOCK TABLE workers`)
	require.NoError(t, err)
	node.Do("GET workers").Fails(503, "in time")
	require.NoError(t, blocker.Rollback(t.Context()))
}

func TestShutdownFailsReadinessAndFinishesRequests(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, func(options *api.Options) { options.ShutdownDelay = 5 * time.Second })
	entered, release := make(chan struct{}), make(chan struct{})
	node.Routes().Get("/slow", func(http.ResponseWriter, *http.Request) {
		close(entered)
		<-release
	})
	slow := meanwhile(node.Client, "GET /slow")
	<-entered

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		node.Stop()
	}()
	require.Eventually(t, func() bool { return node.Do("GET /readyz").Status == 503 }, apitest.WaitLimit, 5*time.Millisecond)
	node.Do("GET me").Is(200)
	require.Eventually(t, func() bool {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(node.URL, "http://"))
		return err != nil || connection.Close() != nil
	}, apitest.WaitLimit, 50*time.Millisecond)
	close(release)
	slow().Is(200)
	<-stopped
}

func TestLocationIsWhereTheClientReachesTheAPI(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	secure := apitest.Start(t, func(options *api.Options) { options.TLS = certified.TLS.Clone() })
	secure.URL = strings.Replace(secure.URL, "http:", "https:", 1)
	secure.HTTP.Transport = certified.Client().Transport
	node := apitest.Start(t)
	public := apitest.Start(t, func(options *api.Options) { options.PublicURL = "https://example.com/fleet/" })

	for want, client := range map[string]apitest.Client{
		node.URL:                     node.Client,
		secure.URL:                   secure.Client,
		"https://a.example.com":      node.With("Host", "a.example.com").With("X-Forwarded-Proto", "https").With("X-Forwarded-Port", "443"),
		"http://b.example.com:81":    node.With("X-Forwarded-Host", "b.example.com, inner").With("X-Forwarded-Port", "81"),
		"https://c.example.com:8443": node.With("Forwarded", `for=192.0.2.1;proto=https;host="c.example.com:8443", for=inner`),
		"https://example.com/fleet":  public.With("X-Forwarded-Host", "ignored"),
	} {
		id := servers.Name("s")
		assert.Equal(t, want+"/ambss/v1/subscribers/"+id, client.Do("POST subscribers", subscriber(id, false)).Is(201).Header.Get("Location"))
	}
}
