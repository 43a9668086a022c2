package api_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

var publicRoutes = []string{
	"GET /healthz", "HEAD /healthz", "GET /readyz", "HEAD /readyz", "GET /metrics",
	"GET /", "GET /console/*", "GET /console/setup.json", "GET /console/settings.json",
	"GET /ambss/v3/api-docs", "GET /ambss/swagger-ui", "GET /ambss/swagger-ui/*", "GET /ambss/schema.json",
}

// userRoutes are all that USER may call; a new route is for ADMIN until it is added here.
var userRoutes = []string{
	"GET /configurations", "GET /configurations/{id}", "GET /configurations/{id}/subscribers",
	"GET /subscribers", "GET /subscribers/{id}", "GET /subscribers/{id}/configurations", "GET /subscribers/{id}/origins",
	"GET /subscribers/{id}/start", "POST /subscribers/{id}/start", "POST /subscribers/{id}/stop",
	"GET /subscribers/{id}/history", "GET /subscribers/{id}/redrives", "GET /subscribers/{id}/redrives/{redrive}",
	"GET /bus/topics", "GET /bus/topics/{topic}", "GET /bus/clients", "GET /bus/clients/{client}", "GET /bus/queues",
	"GET /subscribers/{id}/revisions", "GET /subscribers/{id}/revisions/{revision}",
	"GET /configurations/{id}/revisions", "GET /configurations/{id}/revisions/{revision}", "POST /pause", "POST /resume",
	"POST /import", "POST /import/files", "POST /subscribers/validate", "GET /namespaces", "GET /namespaces/{ns}",
	"GET /workers", "GET /me", "GET /overview",
}

func TestEveryRouteAsksForItsRole(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	nobody, roleless, user := node.With("Authorization", ""), node.As("guest-1", "GUEST"), node.As("user-1", auth.User)
	parameters := regexp.MustCompile(`\{[^}]*\}|\*`)
	node.Do("PUT namespaces/1", `{}`).Is(201)
	viewer := node.As("viewer-1", auth.Viewer)
	var public, forUser, notForViewer []string
	require.NoError(t, chi.Walk(node.Routes(), func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		route := method + " " + pattern
		request := parameters.ReplaceAllString(route, "1")
		answer := nobody.Do(request)
		// The bus's dialects refuse in their own ways.
		if regexp.MustCompile(`^/(RestService|rembus|des)/`).MatchString(pattern) {
			assert.Contains(t, answer.Body, "a bus client's id and password", route)
			assert.Contains(t, user.Do(request).Body, "this needs the role ADMIN", route)
			return nil
		}
		if answer.Status != http.StatusUnauthorized {
			public = append(public, route)
			return nil
		}
		assert.Contains(t, answer.Header.Get("WWW-Authenticate"), "Bearer", route)
		roleless.Do(request).Fails(403)
		if strings.Contains(route, "/import") {
			user.Do(request, `{"files": [{"content": ""}]}`).Fails(403)
			request += "?dryRun=true"
		}
		// A namespace's twin of a route asks for the same role.
		inNamespace := node.InGroups("user-2", "1:USER").Do(request).Status != http.StatusForbidden
		allowed := user.Do(request).Status != http.StatusForbidden
		if strings.Contains(route, "{ns}/") {
			assert.Equal(t, slices.Contains(userRoutes, strings.Replace(route, wire.Prefix+"/namespaces/{ns}", "", 1)), inNamespace, route)
			assert.Equal(t, allowed, inNamespace, route)
		} else if allowed {
			forUser = append(forUser, strings.Replace(route, wire.Prefix, "", 1))
			if viewer.Do(request).Status == http.StatusForbidden {
				notForViewer = append(notForViewer, forUser[len(forUser)-1])
			}
		}
		if strings.HasPrefix(route, "DELETE") && strings.HasSuffix(route, "{ns}") {
			defer node.Do("PUT namespaces/1", `{}`)
		}
		assert.False(t, slices.Contains([]int{401, 403, 500}, node.Do(request).Status), route)
		return nil
	}))
	assert.ElementsMatch(t, publicRoutes, public)
	assert.ElementsMatch(t, userRoutes, forUser)
	assert.ElementsMatch(t, []string{
		"GET /subscribers/{id}/start", "POST /subscribers/{id}/start", "POST /subscribers/{id}/stop", "POST /pause", "POST /resume",
	}, notForViewer)
}

func TestWithoutAuthForeignPagesAreRefused(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.NoAuth, func(options *api.Options) { options.PublicURL = "https://fleet.example.com" })
	curl := node.With("Authorization", "").With("Content-Type", "application/x-www-form-urlencoded")
	curl.Do("POST subscribers", subscriber("orders", false)).Is(201)
	browser := curl.With("User-Agent", "Mozilla/5.0").With("Accept-Language", "en")

	for name, client := range map[string]apitest.Client{
		"another site":    browser.With("Sec-Fetch-Site", "cross-site"),
		"another port":    browser.With("Sec-Fetch-Site", "same-site"),
		"by its origin":   curl.With("Origin", "http://other.example.com"),
		"a sandbox":       curl.With("Origin", "null"),
		"by its referrer": browser.With("Referer", "http://other.example.com/page"),
		"with no trace":   browser,
		"a rebound name":  browser.With("Sec-Fetch-Site", "same-origin").With("Host", "other.example.com:8080"),
	} {
		t.Log(name)
		client.Do("GET subscribers/orders/start").Fails(403)
	}
	browser.With("Origin", "http://other.example.com").Do("POST subscribers", subscriber("other", true)).Fails(403)
	assert.Equal(t, 1, apitest.Value[int](node, `SELECT count(*) FROM audit_log`))

	for name, client := range map[string]apitest.Client{
		"curl":           curl,
		"localhost":      curl.With("Host", "localhost:8080"),
		"the public URL": curl.With("Host", "fleet.example.com"),
		"its own page":   browser.With("Sec-Fetch-Site", "same-origin"),
		"its own origin": browser.With("Origin", node.URL),
		"a typed URL":    browser.With("Sec-Fetch-Site", "none"),
	} {
		t.Log(name)
		client.Do("GET subscribers/orders/start").Is(200)
		client.Do("POST subscribers/orders/stop", `{}`).Is(200)
	}
	browser.With("Sec-Fetch-Site", "cross-site").Do("GET /ambss/swagger-ui/index.html").Is(200)
}
