package console_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/console"
)

// spoilToken makes the API refuse the stored token, as it does an expired one.
const spoilToken = `sessionStorage.tokens = JSON.stringify({...JSON.parse(sessionStorage.tokens), token: 'a.b.c'}), true`

func startIssuer(t *testing.T) (*mockoidc.MockOIDC, func(*api.Options)) {
	issuer, err := mockoidc.NewServer(nil)
	require.NoError(t, err)
	var serving sync.Mutex
	require.NoError(t, issuer.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serving.Lock()
			defer serving.Unlock()
			if r.URL.Path == mockoidc.AuthorizationEndpoint {
				assert.Equal(t, "S256", r.URL.Query().Get("code_challenge_method"))
			}
			next.ServeHTTP(w, r)
		})
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, issuer.Start(listener, nil))
	t.Cleanup(func() { _ = issuer.Server.Close() })
	return issuer, func(options *api.Options) {
		options.Auth = auth.Settings{Issuer: issuer.Issuer(), Audience: issuer.ClientID, RolesClaim: "groups", NameClaim: "preferred_username"}
		options.SignIn = console.Client{ID: issuer.ClientID, Secret: issuer.ClientSecret, Scopes: []string{"profile", "groups"}}
	}
}

func TestSigningInAtAnIssuerThroughTwoNodesUnderAPrefix(t *testing.T) {
	t.Parallel()
	issuer, trusting := startIssuer(t)
	balancer := httptest.NewUnstartedServer(nil)
	home := "http://" + balancer.Listener.Addr().String() + "/fleet"
	behindBalancer := func(options *api.Options) { options.PublicURL = home }
	s := newScene(t, trusting, behindBalancer)
	other := apitest.StartOn(t, s.database, trusting, behindBalancer)
	balancer.Config.Handler = http.StripPrefix("/fleet", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		node := s.URL
		if r.In.URL.Path == "/console/sign-in" {
			node = other.URL
		}
		r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(node, "http://")
	}})
	balancer.Start()
	t.Cleanup(balancer.Close)

	b := openBrowser(t, home)
	b.sees("Sign in to subfleet")
	b.photograph("sign-in")
	issuer.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "guest-1", Groups: []string{"sales"}})
	b.click("Continue with single sign-on")
	b.sees("lacks the role VIEWER or USER or ADMIN in the token's claim groups")

	b.visit("#/workers")
	issuer.QueueUser(&mockoidc.MockUser{Subject: "2", PreferredUsername: "admin-2", Groups: []string{"ADMIN"}})
	b.click("Continue with single sign-on")
	b.sees("admin-2", "No worker is running")
	assert.Equal(t, home+"/#/workers", evaluate[string](b, "location.href"))
	assert.Equal(t, http.StatusUnauthorized, evaluate[int](b, `fetch('ambss/v1/subscribers/x/start', {credentials: 'include'}).then(answer => answer.status)`))

	evaluate[bool](b, spoilToken)
	b.click("Audit")
	b.sees("No changes yet")

	b.click("Sign out")
	b.sees("Sign in to subfleet")
	assert.Zero(t, evaluate[int](b, "sessionStorage.length + localStorage.length + document.cookie.length"))
	b.do(chromedp.Navigate(home + "/?code=planted&state=planted"))
	b.sees("not begun in this tab")
}

func TestACodeNeedsItsVerifier(t *testing.T) {
	t.Parallel()
	issuer, trusting := startIssuer(t)
	node := apitest.Start(t, trusting).With("Authorization", "")
	node.HTTP.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	issuer.QueueUser(&mockoidc.MockUser{Subject: "1", Groups: []string{"USER"}})
	begun := apitest.Decode[struct{ URL string }](node.Do("POST /console/sign-in").Is(200))
	back, err := url.Parse(node.Do("GET " + begun.URL).Is(302).Header.Get("Location"))
	require.NoError(t, err)

	refused := node.Do("POST /console/token", fmt.Sprintf(`{"code": %q, "verifier": "another"}`, back.Query().Get("code")))
	refused.Fails(401, "invalid_grant")
	assert.NotContains(t, begun.URL+refused.Body, issuer.ClientSecret)
	node.Do("POST /console/token", `{"code": "alone"}`).Fails(400, "verifier")
	require.NoError(t, issuer.Server.Close())
	node.Do("POST /console/sign-in").Fails(503, "issuer")

	assert.ErrorContains(t, console.Client{ID: "console"}.Check(""), "--oidc-issuer")
	assert.ErrorContains(t, console.Client{Secret: "s"}.Check(issuer.Issuer()), "--oidc-client-id")
}

func TestAnEditOutlastsItsToken(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	b := openBrowser(t, s.URL)
	b.fill("token", "a.b.c")
	b.click("Sign in")
	b.sees("The token is not valid: it cannot be read as a JWT")
	b.signIn("Bearer " + s.Token("admin-1", auth.Admin))

	b.visit("#/new-configuration")
	b.fill("id", "kept")
	evaluate[bool](b, spoilToken)
	b.click("Create")
	b.sees("Sign in again")
	b.signIn(s.Token("admin-1", auth.Admin))
	b.sees("this was not done")
	s.Do("GET configurations/kept").Is(404)
	b.click("Create")
	b.sees("kept is created")
}

func TestOnlyTheConsolesFilesAreServed(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t).With("Authorization", "")
	page := node.Do("GET /").Is(200)
	assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotContains(t, page.Header.Get("Content-Security-Policy"), "unsafe")
	assert.Empty(t, page.Header.Get("Set-Cookie"))
	for _, path := range []string{"/console/", "/console/pages", "/console/%2e%2e/console.go", "/console/missing.js"} {
		node.Do("GET " + path).Fails(404)
	}
	node.Do("POST /console/token", `{}`).Fails(405)
}
