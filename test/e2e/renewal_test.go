package e2e

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

func writeSecrets(t *testing.T, dir string, byName map[string]string) {
	for name, text := range byName {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600))
	}
}

func file(name string) object { return object{"secret": name} }

func (l *lane) assertUndisturbed(t *testing.T) {
	tally, state := l.AwaitAll(), l.scene.State(l.Name)
	assert.Zero(t, tally.Repeated)
	assert.Zero(t, state.Failures+state.DeadLetters+state.Gaps)
}

// Core NATS keeps nothing, so a restart would show as a gap.
func TestAHandlersReplacedSecretsAreUsedWithNoRestart(t *testing.T) {
	dir, first, second := t.TempDir(), servers.TLS(t), servers.NewCertificates(t)
	writeSecrets(t, dir, map[string]string{"ca": first.CA.Text, "cert": first.ClientCert.Text, "key": first.ClientKey.Text, "token": "token-1"})
	s := newScene(t, 1, "--secrets-dir", dir)
	l := s.plan("nats", 4)
	var latest atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		latest.Store(request.Header.Get("Authorization") + " " + request.TLS.PeerCertificates[0].Issuer.CommonName)
		l.Ledger.ServeHTTP(response, request)
	}))
	server.TLS = first.ServerConfig()
	server.TLS.ClientAuth, server.TLS.ClientCAs = tls.RequireAnyClientCert, nil
	server.StartTLS()
	defer server.Close()
	awaitLogin := func(token string, issuer *servers.Certificates) {
		want := "Bearer " + token + " " + issuer.ClientConfig().Certificates[0].Leaf.Issuer.CommonName
		fleet.Eventually(t, want, func() bool { return latest.Load() == want })
	}

	config := l.config(nil)
	config["handler"] = object{"http": object{
		"url": server.URL, "bearerToken": file("token"), "tls": object{"ca": file("ca"), "cert": file("cert"), "key": file("key")},
	}}
	s.Create(l.Name, config)
	s.AwaitPhase(l.Name, "running")
	assert.Contains(t, string(s.Do("GET subscribers/"+l.Name, nil)), `"ca":{"secret":"ca"}`)
	stop := l.SendSteadily(l.Stream, 50)
	awaitLogin("token-1", first)

	writeSecrets(t, dir, map[string]string{"cert": second.ClientCert.Text})
	fleet.Eventually(t, "a warning that the key does not fit", func() bool { return strings.Contains(s.workers[0].Log(), "the former secret stays in use") })
	writeSecrets(t, dir, map[string]string{"key": second.ClientKey.Text, "token": "token-2"})
	awaitLogin("token-2", second)
	stop()
	l.assertUndisturbed(t)
}

func TestABrokersReplacedLoginIsUsedWithNoMessageFailed(t *testing.T) {
	dir := t.TempDir()
	writeSecrets(t, dir, map[string]string{"user": "former", "password": "password-1"})
	s := newScene(t, 1, "--secrets-dir", dir)
	broker := servers.NewRedis(t, "user former on >password-1 ~* &* +@all", "user renewed on >password-2 ~* &* +@all")
	l := &lane{traffic.NewStream(t, "redis-streams", broker), traffic.NewLedger(t, 4), s}
	config := l.config(nil)
	config["brokerConfig"].(object)["brokerConnection"] = object{"urls": []string{broker.URL}, "username": file("user"), "password": file("password")}
	s.Create(l.Name, config)
	stop := l.SendSteadily(l.Stream, 50)
	l.AwaitDelivered(1)

	writeSecrets(t, dir, map[string]string{"user": "renewed", "password": "password-2"})
	client := redis.NewClient(&redis.Options{Addr: broker.Addr, Username: broker.Username, Password: broker.Password})
	defer client.Close()
	fleet.Eventually(t, "only the new login", func() bool {
		clients := client.ClientList(t.Context()).Val()
		return strings.Contains(clients, "user=renewed") && !strings.Contains(clients, "user=former")
	})
	stop()
	l.assertUndisturbed(t)
}
