package drivertest

import (
	"fmt"
	"maps"
	"net"
	"net/url"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
)

// marker is in every wrong secret, and must never come back.
const marker = "s3cr3tMarker"

func (w *Worker) firstURL() *url.URL {
	parsed, err := url.Parse(w.Connection["urls"].([]string)[0])
	require.NoError(w.scene.T, err)
	return parsed
}

func (w *Worker) deadURL() *url.URL {
	dead := w.firstURL()
	dead.Host = net.JoinHostPort(dead.Hostname(), deadPort)
	return dead
}

// expectRefusal checks that the worker cannot connect, and how that is reported.
func (w *Worker) expectRefusal() {
	s := w.scene
	s.T.Helper()
	_, subscribing := w.TrySubscribe()
	_, probing := w.Probe()
	for _, err := range []error{subscribing, probing} {
		require.Error(s.T, err)
		code, fatal := drivers.Classify(err)
		assert.Equal(s.T, s.harness.ConnectCode, code, "%v", err)
		assert.False(s.T, fatal, "%v", err)
	}
	publisher, connecting := w.Connect()
	if !assert.Error(s.T, connecting) {
		_ = publisher.Close()
	}
	assert.NotContains(s.T, fmt.Sprintf("%+v %+v %+v %s", subscribing, probing, connecting, s.log.String()), marker)
}

func (w *Worker) expectFlow() {
	w.scene.T.Helper()
	r := w.Subscribe()
	w.scene.Send(0, 3)
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)
}

func unreachable(s *Scene) {
	w := s.Worker()
	dead := w.deadURL()
	dead.User = url.UserPassword("user", marker)
	w.Connection["urls"] = []string{dead.String()}
	delete(w.Connection, "username")
	delete(w.Connection, "password")
	w.expectRefusal()
}

func secondAddress(s *Scene) {
	w := s.Worker()
	w.Connection["urls"] = []string{w.deadURL().String(), w.firstURL().String()}
	w.expectFlow()
}

func credentials(s *Scene) {
	wrong := s.Worker()
	wrong.Connection["password"] = marker + `#@:/%$"\`
	wrong.expectRefusal()

	inURL := s.Worker()
	address := inURL.firstURL()
	username, _ := inURL.Connection["username"].(string)
	address.User = url.UserPassword(username, inURL.Connection["password"].(string))
	inURL.Connection["urls"] = []string{address.String()}
	delete(inURL.Connection, "username")
	delete(inURL.Connection, "password")
	inURL.expectFlow()
}

func (w *Worker) withoutTLS(fields ...string) *Worker {
	settings := maps.Clone(w.Connection["tls"].(Object))
	for _, field := range fields {
		delete(settings, field)
	}
	w.Connection["tls"] = settings
	return w
}

func serverTLS(s *Scene) {
	s.Worker().withoutTLS("ca").expectRefusal()
	misnamed := s.Worker().withoutTLS()
	misnamed.Connection["tls"].(Object)["serverName"] = "other.invalid"
	misnamed.expectRefusal()
	s.Worker().expectFlow()
}

func mutualTLS(s *Scene) {
	s.Worker().withoutTLS("cert", "key").expectRefusal()
	s.Worker().expectFlow()
}
