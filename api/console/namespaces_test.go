package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/auth"
)

func TestATeamSeesItsOwnNamespace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.addUnrunnable("of-default", true)
	b := openBrowser(t, s.URL)
	b.signIn(s.Token("admin-1", auth.Admin))
	b.click("Namespaces")
	b.click("New namespace")
	b.fill("id", "payments")
	b.fill("groups.USER", "on-call")
	b.fill("limits.subscribers", "7")
	b.click("Create")
	b.sees("0 of 7", "on-call")
	s.Do("PUT namespaces/shipping", `{"groups": {"VIEWER": ["on-call"]}}`).Is(201)
	for _, namespace := range []string{"payments", "shipping"} {
		s.Do("POST namespaces/"+namespace+"/import",
			`subscribers: [{id: of-`+namespace+`, config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	}

	b = openBrowser(t, s.URL)
	b.signIn(s.Token("user-1", "", "on-call"))
	b.sees("of-payments")
	b.lacks("of-default", "of-shipping", "Bus", "New subscriber")
	b.click("Pause…")
	b.click("Pause")
	b.sees("Paused 1 subscriber")
	assert.Contains(t, s.Do("GET namespaces/payments/subscribers/of-payments").Body, `"paused"`)
	b.fill("namespace", "shipping")
	b.sees("of-shipping", "VIEWER")
	b.lacks("of-payments", "Pause…")
	b.photograph("namespace")
}

func TestTheEditorKnowsASharedConfiguration(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Do("POST import", `{namespaces: [{id: team}], configurations: [{id: nats, sharedWith: [team], factory: {id: nats}}]}`).Is(200)
	s.Do("POST namespaces/team/import", `subscribers: [{id: a, desired: stopped,
  config: {$ref: [/namespaces/default/configurations/nats], subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	b := openBrowser(t, s.URL)
	b.signIn(s.Token("dev-1", "", "team:ADMIN"))
	b.visit("#/subscribers/a/edit")
	b.until("has", `[data-path$="subscribeTopic.subjects"]`)
	b.fill("config.delivery.concurrency", "3")
	b.click("Save")
	s.Await(`SELECT config #>> '{delivery,concurrency}' = '3' IS TRUE FROM subscribers`)
}
