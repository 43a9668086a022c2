package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestASecretShowsNowhere(t *testing.T) {
	const marker = "MARKER7f3a"
	s := newScene(t, 0)
	// The debug level must be as tight as any other.
	worker := s.addWorker("--log-level", "debug")
	echo := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		response.WriteHeader(http.StatusUnprocessableEntity)
		_, _ = fmt.Fprint(response, request.URL, request.Header)
		_, _ = io.Copy(io.Discard, request.Body)
	}))
	defer echo.Close()
	handler := object{"http": object{
		"url": echo.URL + "/?token=" + marker + "q", "bearerToken": marker + "b", "headers": object{"X-Api-Key": marker + "h"},
	}}

	s.onEach(allBrokers, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 1)
		for name, host := range map[string]string{"refused": l.Broker.Addr, "down": fmt.Sprint("127.0.0.1:", servers.FreePort(t))} {
			address, err := url.Parse(l.Broker.URL)
			require.NoError(t, err)
			address.Host = host
			inField := l.Connection(address.String())
			inField["password"] = marker + servers.Password
			address.User = url.UserPassword("someone", marker+servers.Password)
			inURL := l.Connection(address.String())
			delete(inURL, "username")
			delete(inURL, "password")
			for form, connection := range map[string]object{"field": inField, "url": inURL} {
				config := l.config(nil)
				config["brokerConfig"].(object)["brokerConnection"], config["handler"] = connection, handler
				s.Create(l.Name+name+form, config)
				assert.Negative(t, s.AwaitPhase(l.Name+name+form, "retrying").ErrorCode)
			}
		}
		config := l.config(nil)
		config["handler"] = handler
		s.Create(l.Name, config)
		s.AwaitPhase(l.Name, "running")
		l.send(1)
		l.awaitDeadLetters(1)
		assert.NotContains(t, string(s.Do("GET subscribers/"+l.Name+"/dead-letters", nil)), marker)
	})

	dump, err := exec.CommandContext(t.Context(), servers.PostgresProgram(t, "pg_dump"), s.database).CombinedOutput()
	require.NoError(t, err, "%s", dump)
	require.Contains(t, string(dump), "X-Api-Key")
	places := map[string]string{
		"pg_dump": string(dump), "the worker's log": worker.Log(), "the API's log": s.api.Log(),
		"the worker's metrics": string(fleet.NewClient(t, worker.URL).Do("GET /metrics", nil)),
	}
	for _, path := range []string{"subscribers", "subscribers?resolved=false", "export", "audit?limit=1000", "workers", "/metrics"} {
		places[path] = string(s.Do("GET "+path, nil))
	}
	for place, text := range places {
		assert.NotContains(t, text, marker, place)
	}
}
