package httphandler_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
	"subfleet/internal/egress"
)

func TestBadSettingsAreNamed(t *testing.T) {
	const address = "http://localhost"
	for want, bad := range map[string]settings{
		"url: must begin with http":           {"url": "localhost:9000"},
		"with path or query":                  {"url": "https://h/crm/${json.id}"},
		"url: holds {...}":                    {"url": "https://h/customers/{id}"},
		"write %7B":                           {"url": "https://h/customers?id={{ json.id }}"},
		"path: holds ${...}":                  {"url": address, "path": `["customers", "${json.id}"]`},
		"body: holds ${...}":                  {"url": address, "body": `{"name": "${json.name}"}`},
		"bearerToken: holds ${...}":           {"url": address, "bearerToken": "${TOKEN}"},
		"import --var":                        {"url": address, "headers": settings{"X-Key": "Key ${KEY}"}},
		"oauth2.clientSecret: holds ${":       {"url": address, "oauth2": settings{"tokenUrl": address, "clientId": "c", "clientSecret": "${SECRET}"}},
		"method: give either":                 {"url": address, "method": "PUT", "methodExpression": `"PUT"`},
		"path: the expression gives string":   {"url": address, "path": `"/a/b"`},
		"query: the expression gives list":    {"url": address, "query": `[1]`},
		"trailingSlash: needs path":           {"url": address, "trailingSlash": true},
		"headerExpressions.Host: cannot come": {"url": address, "headerExpressions": settings{"Host": "topic"}},
		"headerExpressions.a: sets the same":  {"url": address, "headers": settings{"A": "1"}, "headerExpressions": settings{"a": "topic"}},
		"headerExpressions.TE: is subfleet's": {"url": address, "headerExpressions": settings{"TE": "topic"}},
		"statuses.4xx: is not a status":       {"url": address, "statuses": settings{"4xx": "done"}},
		"statuses.404: ":                      {"url": address, "statuses": settings{"404": "fine"}},
		"url: must have a port":               {"url": "http://localhost:99999"},
		"tls: needs a url":                    {"url": address, "tls": settings{"serverName": "x"}},
		"headers.A: holds a line break":       {"url": address, "headers": settings{"A": "1\r\nB: 2"}},
		"headers.A B: is not a valid":         {"url": address, "headers": settings{"A B": "1"}},
		"headers.Content-Length: is subflee":  {"url": address, "headers": settings{"Content-Length": "1"}},
		"bearerToken: sets the Authorizatio":  {"url": "http://u:p@localhost", "bearerToken": "t"},
		"signingSecrets[0]: must be base64":   {"url": address, "signingSecrets": []string{"whsec_!"}},
		"oauth2.tokenUrl: must begin":         {"url": address, "oauth2": settings{"tokenUrl": "ftp://x", "clientId": "c"}},
	} {
		_, err := handlertest.Decode(t, httphandler.Kind, bad)
		assert.ErrorContains(t, err, want)
	}
}

func TestCredentialsAreSentAndNeverEchoed(t *testing.T) {
	const password = `p#@:/%$"\`
	requests := make(chan *http.Request, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		http.Error(w, r.Header.Get("Authorization"), http.StatusInternalServerError)
	})
	basic := open(t, strings.Replace(address, "//", "//"+url.UserPassword("app", password).String()+"@", 1))
	assert.Equal(t, "Basic ********", handlertest.Send(t, basic, "x").Detail)
	user, got, _ := (<-requests).BasicAuth()
	assert.Equal(t, "app "+password, user+" "+got)

	assert.Equal(t, "Bearer ********", handlertest.Send(t, open(t, address, settings{"bearerToken": password}), "x").Detail)
	assert.Equal(t, "Bearer "+password, (<-requests).Header.Get("Authorization"))
}

func TestStandardWebhooks(t *testing.T) {
	secrets := []string{"whsec_b2xkIHNlY3JldA==", "whsec_bmV3IHNlY3JldA=="}
	ids := make(chan string, 1)
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, secret := range secrets {
			receiver, _ := webhooks.NewWebhook(secret)
			assert.NoError(t, receiver.Verify(body, r.Header))
		}
		ids <- r.Header.Get("Webhook-Id")
	})
	id := func(batched bool, bodies ...string) string {
		env := handlertest.Env()
		env.Batched = batched
		handlertest.Open(t, httphandler.Kind, settings{"url": address, "signingSecrets": secrets}, env).Handle(t.Context(), handlertest.Bodies(bodies...))
		return <-ids
	}
	first := id(false, "a")
	assert.Equal(t, first, id(false, "a"))
	assert.NotEqual(t, first, id(true, "a", "b"))
}

func TestOAuth2(t *testing.T) {
	t.Parallel()
	var issued, oldest atomic.Int32
	tokenURL := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "app" || secret != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client", "error_description": "wrong is wrong"}`)
			return
		}
		assert.Equal(t, "a b orders", r.FormValue("scope")+" "+r.FormValue("audience"))
		fmt.Fprintf(w, `{"access_token": "token%d", "expires_in": 3600}`, issued.Add(1))
	})
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer token", oldest.Load()+1) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	grant := settings{"tokenUrl": tokenURL, "clientId": "app", "clientSecret": "right", "scopes": []string{"a", "b"}, "params": settings{"audience": "orders"}}
	handler := open(t, address, settings{"oauth2": grant})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { assert.Equal(t, done, handlertest.Send(t, handler, "x").Outcome) })
	}
	callers.Wait()
	assert.EqualValues(t, 1, issued.Load())

	oldest.Add(1)
	assert.Equal(t, unavailable, handlertest.Send(t, handler, "x").Outcome)
	assert.Eventually(t, func() bool { return handlertest.Send(t, handler, "x").Outcome == done }, handlertest.Patience, 50*time.Millisecond)

	grant["clientSecret"] = "wrong"
	result := handlertest.Send(t, open(t, address, settings{"oauth2": grant}), "x")
	assert.Equal(t, unavailable, result.Outcome)
	assert.Equal(t, "the token endpoint answered 401 invalid_client", result.Detail)
}

func serveTLS(t *testing.T, clientAuth tls.ClientAuthType) (server *httptest.Server, cert, key string) {
	server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Subfleet-Request-Id"] = r.Header["Subfleet-Request-Id"]
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	server.TLS = &tls.Config{ClientAuth: clientAuth}
	server.StartTLS()
	t.Cleanup(server.Close)
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return server, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func TestMutualTLS(t *testing.T) {
	server, cert, key := serveTLS(t, tls.RequireAnyClientCert)
	untrusted := handlertest.Send(t, open(t, server.URL), "x")
	assert.Equal(t, unavailable, untrusted.Outcome)
	assert.Contains(t, untrusted.Detail, "unknown authority")
	assert.Equal(t, unavailable, handlertest.Send(t, open(t, server.URL, settings{"tls": settings{"ca": cert}}), "x").Outcome)

	handler := open(t, server.URL, pipelining, settings{"tls": settings{"ca": cert, "cert": cert, "key": key}})
	assert.Equal(t, done, handlertest.Send(t, handler, "x").Outcome)
	assert.Equal(t, outcomes{done, done}, pipeline(t, handler, strings.Repeat("x", 1<<20), "y"))
}

// The handlers' host names are never resolved: only the proxy is dialled.
func TestProxyFromTheEnvironment(t *testing.T) {
	origin, cert, _ := serveTLS(t, tls.NoClientCert)
	seen := make(chan string, 1)
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Method + " " + r.RequestURI + " " + r.Header.Get("Proxy-Authorization")
		if r.Method != http.MethodConnect {
			return
		}
		upstream, _ := net.Dial("tcp", origin.Listener.Addr().String())
		client, _, _ := http.NewResponseController(w).Hijack()
		defer upstream.Close()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 Connected\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	})
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		t.Setenv(name, strings.Replace(proxy, "//", "//u:p@", 1))
	}
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	env := handlertest.Env()
	env.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		switch {
		case egress.IsCheckOnly(ctx) && address == "orders.invalid:80", egress.IsCheckOnly(ctx) && address == "orders.invalid:443":
			return nil, nil
		case "http://"+address == proxy:
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return nil, errors.New("refused by the rules")
	}
	send := func(s settings) string {
		result := handlertest.Send(t, handlertest.Open(t, httphandler.Kind, s, env), "x")
		if result.Outcome != done {
			return result.Detail
		}
		return <-seen
	}
	assert.Equal(t, "POST http://orders.invalid/in Basic dTpw", send(settings{"url": "http://orders.invalid/in"}))
	assert.Equal(t, "CONNECT orders.invalid:443 Basic dTpw", send(settings{"url": "https://orders.invalid", "tls": settings{"ca": cert, "serverName": "example.com"}}))
	assert.Equal(t, "refused by the rules", send(settings{"url": "http://denied.invalid"}))
	assert.Contains(t, send(settings{"url": "http://orders.invalid", "oauth2": settings{"tokenUrl": "http://denied.invalid", "clientId": "c"}}), "refused by the rules")
}
