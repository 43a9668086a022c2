package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// awaitInTeam waits until a subscriber of the namespace team is in a phase, with a text in its reason or error.
func (s *scene) awaitInTeam(id, phase, text string) (state wire.State) {
	s.t.Helper()
	fleet.Eventually(s.t, id+" being "+phase+" "+text, func() bool {
		state = fleet.Get[struct{ State wire.State }](s.Client, "namespaces/team/subscribers/"+id).State
		return state.Phase == phase && strings.Contains(state.Reason+state.ErrorMessage, text)
	})
	return state
}

func TestWorkersKeepANamespaceToItsFilesAndDestinations(t *testing.T) {
	secrets, address := t.TempDir(), servers.NATS(t).URL
	require.NoError(t, os.Mkdir(filepath.Join(secrets, "team"), 0o700))
	for _, name := range []string{"broker", "only-default", "team/broker"} {
		require.NoError(t, os.WriteFile(filepath.Join(secrets, name), []byte(address), 0o600))
	}
	s := newScene(t, 1, "--secrets-dir", secrets)
	reading := func(id string, url any) object {
		return object{"id": id, "config": object{
			"factory": object{"id": "nats"}, "handler": object{"log": object{}},
			"brokerConfig": object{
				"brokerConnection": object{"urls": []any{url}, "username": servers.Username, "password": servers.Password},
				"subscribeTopic":   object{"subjects": []string{"s"}},
			},
		}}
	}
	s.Do("PUT namespaces/team", object{})
	// The API cannot see an address in a file, and the worker already has a connection to this one.
	hidden := reading("hidden", object{"secret": "broker"})
	s.Do("POST subscribers", hidden)
	s.AwaitPhase("hidden", "running")
	s.Do("POST namespaces/team/subscribers", hidden)
	s.Do("POST namespaces/team/subscribers", reading("borrowing", object{"secret": "only-default"}))
	s.awaitInTeam("hidden", "retrying", "loopback")
	s.awaitInTeam("borrowing", "pending", "secret:team/only-default")
	assert.Contains(t, string(s.Do("POST namespaces/team/subscribers/validate?connect=true", hidden)), "loopback")

	s.Do("PUT namespaces/team", object{"allow": object{"destinations": []string{"127.0.0.1"}}})
	s.Do("POST namespaces/team/subscribers", reading("plain", address))
	s.awaitInTeam("hidden", "running", "")
	s.awaitInTeam("plain", "running", "")

	s.Do("PUT namespaces/team", object{"allow": object{"destinations": []string{"*.team.internal"}}})
	s.awaitInTeam("hidden", "retrying", "allow.destinations")
	assert.Equal(t, wire.ReasonNotAllowed, s.awaitInTeam("plain", "failed", "allow.destinations").ReasonCode)
	assert.Equal(t, "running", s.State("hidden").Phase)
}

func TestWorkersKeepANamespaceToItsBusTopics(t *testing.T) {
	s := newScene(t, 1)
	s.Do("POST import", `{namespaces: [{id: team, allow: {busTopics: ["team.*"]}}], bus: {topics: [{id: team.in}, {id: team.out}, {id: other}]}}`)
	s.Do("POST import", `subscribers: [{id: watcher, startOnCreation: false,
  config: {factory: {id: bus}, subscribeTopic: {topics: [team.out, other]}, handler: {log: {}}}}]`)
	s.Do("POST namespaces/team/import", `subscribers: [{id: router,
  config: {factory: {id: bus}, subscribeTopic: {topics: [team.in]}, handler: {publish: {factory: {id: bus}, topicExpression: body}}}}]`)
	s.Do("POST bus/topics/team.in/messages", "other")
	s.Do("POST bus/topics/team.in/messages", "team.out")
	fleet.Eventually(t, "one refused and one forwarded", func() bool {
		state := s.awaitInTeam("router", "running", "")
		return state.DeadLetters == 1 && state.Delivered == 1
	})
	assert.Contains(t, string(s.Do("GET namespaces/team/subscribers/router/dead-letters", nil)), "allow.busTopics")
	assert.Zero(t, s.count(`SELECT depth FROM reporting.bus_queues WHERE topic = 'other'`))

	s.Do("PUT namespaces/team", object{})
	s.awaitInTeam("router", "failed", "allow.busTopics")
}
