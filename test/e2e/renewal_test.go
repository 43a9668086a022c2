package e2e

import (
	"crypto/tls"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"subfleet/message"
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
	stops := map[*lane]func(){}
	for _, factory := range []string{"redis-streams", "redis-pubsub"} {
		l := &lane{traffic.NewStream(t, factory, broker), traffic.NewLedger(t, 4), s}
		config := l.config(nil)
		config["brokerConfig"].(object)["brokerConnection"] = object{"urls": []string{broker.URL}, "username": file("user"), "password": file("password")}
		s.Create(l.Name, config)
		s.AwaitPhase(l.Name, "running")
		stops[l] = l.SendSteadily(l.Stream, 50)
		l.AwaitDelivered(1)
	}

	writeSecrets(t, dir, map[string]string{"user": "renewed", "password": "password-2"})
	client := redis.NewClient(&redis.Options{Addr: broker.Addr, Username: broker.Username, Password: broker.Password})
	defer client.Close()
	fleet.Eventually(t, "only the new login", func() bool {
		clients := client.ClientList(t.Context()).Val()
		return strings.Contains(clients, "user=renewed") && !strings.Contains(clients, "user=former")
	})
	for l, stop := range stops {
		stop()
		l.assertUndisturbed(t)
	}
}

// The secret is the broker's address, so that two proxies show which one is in use.
func TestASubscriberThatMustNotRestartGetsAReplacedSecretWithNoMessageLost(t *testing.T) {
	dir := t.TempDir()
	cases := map[string]object{
		"nats": {}, "nats in a group": {"queueGroup": "g"}, "redis-pubsub": {},
		"mqtt3": {"cleanSession": true, "clientId": "device"}, "mqtt5": {"qos": 0}, "mqtt5 shared": {"cleanSession": true, "shared": true},
		"nats in a group, in order": {"queueGroup": "g"}, "mqtt5 shared, in order": {"cleanSession": true, "shared": true},
		"rabbitmq": {"autoAck": true}, "rabbitmq autoDelete": {}, "rabbitmq autoDelete, in order": {},
	}
	newScene(t, 1, "--secrets-dir", dir).onEach(slices.Collect(maps.Keys(cases)), func(t *testing.T, s *scene, name string) {
		l := s.plan(strings.Fields(name)[0], 4)
		maps.Copy(l.Topic, cases[name])
		if strings.Contains(name, "autoDelete") {
			l.Name += "-passing"
			l.Topic["queue"] = object{"name": l.Name, "autoDelete": true}
		}
		former, renewed := l.Broker.Proxy(t), l.Broker.Proxy(t)
		writeSecrets(t, dir, map[string]string{l.Name: former.URL})
		unordered := strings.Contains(name, " ") && !strings.HasSuffix(name, "in order")
		config := l.config(nil)
		if unordered {
			config = l.config(object{"ordering": "none"})
		}
		config["brokerConfig"].(object)["brokerConnection"].(object)["urls"] = []object{file(l.Name)}
		s.Create(l.Name, config)
		s.AwaitPhase(l.Name, "running")
		stop := l.SendSteadily(l.Stream, 100)
		l.AwaitDelivered(1)

		writeSecrets(t, dir, map[string]string{l.Name: renewed.URL})
		fleet.Eventually(t, "only the new address", func() bool { return former.Connections() == 0 && renewed.Connections() == 1 })
		l.AwaitDelivered(l.Tally().Delivered + 100)
		stop()
		if unordered {
			fleet.Eventually(t, "every message", func() bool { return l.Tally().Missing == 0 })
		} else {
			l.AwaitAll()
		}
		state := s.State(l.Name)
		assert.Zero(t, state.Failures+state.DeadLetters+state.Gaps)
		// A stand-in repeats what comes as it leaves. On a slow machine, so do the
		// brokers that wait for acknowledgements, for what is unfinished.
		if !strings.HasSuffix(name, "in order") && !strings.Contains(name, "autoDelete") && name != "mqtt3" {
			assert.Zero(t, l.Tally().Repeated)
		}
	})
}

func TestARegistrysReplacedTokenIsUsedWithNoRestart(t *testing.T) {
	dir := t.TempDir()
	writeSecrets(t, dir, map[string]string{"token": "token-1"})
	s := newScene(t, 1, "--secrets-dir", dir)
	registry := srfake.New(srfake.WithAuth("Bearer token-2"))
	defer registry.Close()
	registry.SeedSchema("numbers", 1, 1, sr.Schema{Schema: `"long"`})
	stream, handler := traffic.NewStream(t, "nats", servers.NATS(t)), newRecorder(t, http.StatusOK)
	config := stream.Config(handler.url, object{"ordering": "none"})
	config["decoder"] = object{"format": "avro", "registry": object{"url": registry.URL(), "bearerToken": file("token")}}
	s.Create(stream.Name, config)
	s.AwaitPhase(stream.Name, "running")
	require.NoError(t, stream.Publish(t.Context(), message.Message{Body: []byte("\x00\x00\x00\x00\x01\x0e")}))

	writeSecrets(t, dir, map[string]string{"token": "token-2"})
	state := s.Await(stream.Name, "the message's end", func(state fleet.State) bool { return state.Delivered+state.Gaps > 0 })
	require.Zero(t, state.Gaps)
	assert.Equal(t, "7", string(handler.await(t, 1)[0].body))
}

// RabbitMQ ends the connections of a user that is deleted, as the proxy does here.
func TestRabbitMQLosesNothingWhenTheFormerSecretIsWithdrawn(t *testing.T) {
	dir := t.TempDir()
	newScene(t, 1, "--secrets-dir", dir).onEach([]string{"autoAck", "not durable"}, func(t *testing.T, s *scene, name string) {
		l := s.plan("rabbitmq", 4)
		if name == "autoAck" {
			l.Topic["autoAck"] = true
		} else {
			l.Topic["queue"].(object)["durable"] = false
		}
		former, renewed := l.Broker.Proxy(t), l.Broker.Proxy(t)
		writeSecrets(t, dir, map[string]string{l.Name: former.URL})
		config := l.config(nil)
		config["brokerConfig"].(object)["brokerConnection"].(object)["urls"] = []object{file(l.Name)}
		s.Create(l.Name, config)
		s.AwaitPhase(l.Name, "running")
		stop := l.SendSteadily(l.Stream, 100)
		l.AwaitDelivered(1)

		writeSecrets(t, dir, map[string]string{l.Name: renewed.URL})
		former.Refuse()
		fleet.Eventually(t, "the new address", func() bool { return renewed.Connections() > 0 })
		l.AwaitDelivered(l.Tally().Delivered + 100)
		stop()
		l.AwaitAll()
		state := s.State(l.Name)
		assert.Zero(t, state.Failures+state.DeadLetters)
	})
}
