package api_test

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
)

// issuer is an OIDC provider that a test can take down.
type issuer struct {
	*mockoidc.MockOIDC
	down atomic.Bool
	// serving keeps a change of key apart from requests.
	serving sync.Mutex
}

func startIssuer(t *testing.T) *issuer {
	mock, err := mockoidc.NewServer(nil)
	require.NoError(t, err)
	provider := &issuer{MockOIDC: mock}
	require.NoError(t, mock.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			provider.serving.Lock()
			defer provider.serving.Unlock()
			if provider.down.Load() {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, r)
		})
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, mock.Start(listener, nil))
	t.Cleanup(func() { assert.NoError(t, mock.Shutdown()) })
	return provider
}

func (p *issuer) trustedBy(options *api.Options) {
	options.Auth = auth.Settings{
		Issuer: p.Issuer(), Audience: p.ClientID, RolesClaim: "groups", NameClaim: "preferred_username", AdminRole: "platform", UserRole: "on-call",
	}
}

// signIn goes through the authorization code flow, and returns a header.
func (p *issuer) signIn(t *testing.T, name, group string) string {
	p.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: name, Groups: []string{group}})
	discovered, err := oidc.NewProvider(t.Context(), p.Issuer())
	require.NoError(t, err)
	flow := oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: discovered.Endpoint(),
		RedirectURL: p.Addr() + "/callback", Scopes: []string{"openid", "profile", "groups"},
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, flow.AuthCodeURL("state"), nil)
	require.NoError(t, err)
	redirect, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer redirect.Body.Close()
	callback, err := redirect.Location()
	require.NoError(t, err)
	tokens, err := flow.Exchange(t.Context(), callback.Query().Get("code"))
	require.NoError(t, err)
	idToken, _ := tokens.Extra("id_token").(string)
	return "Bearer " + idToken
}

func TestOIDCSignInRolesAndKeyRotation(t *testing.T) {
	t.Parallel()
	provider := startIssuer(t)
	node := apitest.Start(t, provider.trustedBy)
	admin := node.With("Authorization", provider.signIn(t, "admin-2", "platform"))
	user := node.With("Authorization", provider.signIn(t, "user-1", "on-call"))
	assert.JSONEq(t, `{"name": "admin-2", "role": "ADMIN"}`, admin.Do("GET me").Is(200).Body)
	assert.JSONEq(t, `{"name": "user-1", "role": "USER"}`, user.Do("GET me").Is(200).Body)
	user.Do("GET audit").Fails(403, "platform", "groups")
	node.With("Authorization", provider.signIn(t, "guest-1", "sales")).Do("GET me").Fails(403)
	node.Do("GET me").Fails(401)

	for claim, cause := range map[string]string{"aud": "audience", "iss": "and this node trusts"} {
		claims := jwt.MapClaims{"iss": provider.Issuer(), "aud": provider.ClientID, "sub": "1", "groups": []string{"platform"}, "exp": time.Now().Add(time.Hour).Unix()}
		claims[claim] = "other"
		token, err := provider.Keypair.SignJWT(claims)
		require.NoError(t, err)
		node.With("Authorization", "Bearer "+token).Do("GET me").Fails(401, cause)
	}

	next, err := mockoidc.RandomKeypair(2048)
	require.NoError(t, err)
	provider.serving.Lock()
	provider.Keypair = next
	provider.serving.Unlock()
	node.With("Authorization", provider.signIn(t, "admin-2", "platform")).Do("GET audit").Is(200)
	require.Eventually(t, func() bool { return admin.Do("GET me").Status == 401 }, apitest.WaitLimit, 10*time.Millisecond)
}

func TestNodeOutlastsItsIssuer(t *testing.T) {
	t.Parallel()
	provider := startIssuer(t)
	header := provider.signIn(t, "admin-2", "platform")
	provider.down.Store(true)
	admin := apitest.Start(t, provider.trustedBy).With("Authorization", header)
	admin.Do("GET /healthz").Is(200)
	admin.Do("GET /readyz").Fails(503, "issuer")
	admin.Do("GET me").Fails(503, "issuer")

	provider.down.Store(false)
	require.Eventually(t, func() bool { return admin.Do("GET /readyz").Status == 200 }, apitest.WaitLimit, 20*time.Millisecond)
	provider.down.Store(true)
	admin.Do("GET me").Is(200)
}
