package console_test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/console"
	"subfleet/db/embedded"
	"subfleet/test/servers"
)

// signInAt fills in the issuer's two forms, and returns the query with which it sends the visitor back.
func signInAt(t *testing.T, address string) url.Values {
	cookies, err := cookiejar.New(nil)
	require.NoError(t, err)
	visitor := &http.Client{Jar: cookies, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if next.URL.Host != before[0].URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	page, err := visitor.Get(address)
	for _, form := range []url.Values{{"prompt": {"login"}, "login": {"dev-1"}, "password": {"any"}}, {"prompt": {"consent"}}} {
		require.NoError(t, err)
		require.NoError(t, page.Body.Close())
		require.Equal(t, http.StatusOK, page.StatusCode, page.Header.Get("Location"))
		page, err = visitor.PostForm(page.Request.URL.String(), form)
	}
	require.NoError(t, err)
	defer page.Body.Close()
	back, err := page.Location()
	require.NoError(t, err)
	return back.Query()
}

func TestARealIssuersGroupsGiveRolesAndRenewalFollowsThem(t *testing.T) {
	t.Parallel()
	installed := filepath.Join(embedded.CacheDir(), "oidc-provider")
	require.DirExists(t, installed, "run scripts/install.sh test")
	script, err := filepath.Abs("testdata/issuer.mjs")
	require.NoError(t, err)
	groupsFile, port := filepath.Join(t.TempDir(), "groups"), strconv.Itoa(servers.FreePort(t))
	setGroups := func(groups string) { require.NoError(t, os.WriteFile(groupsFile, []byte(groups), 0o600)) }
	node := apitest.Start(t, func(options *api.Options) {
		home := "http://" + options.Listener.Addr().String() + "/"
		servers.Run(t, servers.Command{Path: servers.Program(t, "node"), Args: []string{script, installed, port, home, groupsFile}, Ready: "is listening"})
		options.Auth = auth.Settings{Issuer: "http://127.0.0.1:" + port, Audience: "subfleet", RolesClaim: "groups"}
		options.SignIn = console.Client{ID: "subfleet", Secret: "client-secret", Scopes: []string{"groups"}}
	})
	node.Exec(`INSERT INTO namespaces (id, document) VALUES ('payments', '{"id": "payments", "groups": {"ADMIN": ["payments-dev"], "VIEWER": ["support"]}}')`)
	type tokens struct{ Token, RefreshToken string }
	holding := func(held tokens) apitest.Client { return node.With("Authorization", "Bearer "+held.Token) }
	renew := func(held tokens) apitest.Answer {
		return node.Do("POST /console/token", fmt.Sprintf(`{"refreshToken": %q}`, held.RefreshToken))
	}

	setGroups("everyone payments-dev")
	begun := apitest.Decode[struct{ URL, State, Verifier string }](node.Do("POST /console/sign-in").Is(200))
	back := signInAt(t, begun.URL)
	require.Equal(t, begun.State, back.Get("state"), back)
	first := apitest.Decode[tokens](node.Do("POST /console/token", fmt.Sprintf(`{"code": %q, "verifier": %q}`, back.Get("code"), begun.Verifier)).Is(200))
	assert.JSONEq(t, `{"name": "dev-1", "namespaces": {"payments": "ADMIN"}}`, holding(first).Do("GET me").Body)
	holding(first).Do("POST namespaces/payments/configurations", `{"id": "a"}`).Is(201)
	holding(first).Do("GET configurations").Fails(403)

	setGroups("support")
	second := apitest.Decode[tokens](renew(first).Is(200))
	assert.NotEqual(t, first.RefreshToken, second.RefreshToken)
	holding(second).Do("GET namespaces/payments/configurations/a").Is(200)
	holding(second).Do("DELETE namespaces/payments/configurations/a").Fails(403)

	setGroups("everyone")
	renew(second).Fails(403, "no role in a namespace")
	renew(first).Fails(401, "invalid_grant")
}
