package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
)

const (
	urlsField     = "config.brokerConfig.brokerConnection.urls"
	passwordField = "config.brokerConfig.brokerConnection.password"
	filterField   = "config.delivery.filter"
)

// addOrders creates a stopped subscriber that has a stored password.
func (s *scene) addOrders() {
	s.t.Helper()
	s.Do("POST subscribers", `{"id": "orders", "startOnCreation": false, "config": {"factory": {"id": "kafka"},
		"brokerConfig": {"brokerConnection": {"urls": ["kafka://broker:9092"], "username": "app", "password": "stored"},
			"subscribeTopic": {"topics": ["orders"], "group": "shop"}},
		"handler": {"http": {"url": "http://app/orders"}}}}`).Is(201)
}

// stored returns a part of a subscriber's stored document, as JSON or text.
func (s *scene) stored(id string, path ...string) string {
	return apitest.Value[string](s.Node, `SELECT coalesce(document #>> $2, '') FROM subscribers WHERE id = $1`, id, path)
}

func (b *browser) shows(path, value string) {
	b.t.Helper()
	b.until("holds", `[id="field-`+path+`"]`, value)
}

func TestADraftOutlastsAVisitAndAReloadButItsSecretsAreNotStored(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	const storage = "JSON.stringify([sessionStorage, localStorage, document.cookie, history.state])"

	b.visit("#/subscribers/orders/edit")
	b.fill(filterField, "json.total > 100")
	b.fill(passwordField, "hush-1")
	b.fill(urlsField, "kafka://app:hush-3@broker:9092")
	b.fill("config.handler.http.url", "http://app/hooks/hush-2")
	b.click("Workers")
	b.back()
	b.sees("Your unsaved work is back")
	b.shows(passwordField, "hush-1")
	assert.Contains(t, evaluate[string](b, storage), "json.total > 100")
	assert.NotContains(t, evaluate[string](b, storage), "hush")

	b.do(chromedp.Reload())
	b.sees("Type this again: " + passwordField + ", " + urlsField + ", config.handler.http.url")
	b.shows(filterField, "json.total > 100")
	b.click("Save")
	b.sees("orders is saved")
	assert.Equal(t, "json.total > 100", s.stored("orders", "config", "delivery", "filter"))
	assert.Equal(t, "http://app/orders", s.stored("orders", "config", "handler", "http", "url"))
	assert.JSONEq(t, `["kafka://broker:9092"]`, s.stored("orders", "config", "brokerConfig", "brokerConnection", "urls"))
	assert.NotEmpty(t, s.stored("orders", "config", "brokerConfig", "brokerConnection", "password"))
	assert.NotContains(t, evaluate[string](b, storage), "draft")

	b.visit("#/new-subscriber")
	b.click("JSON")
	for _, text := range []string{
		`{"id": "a", "config": {"brokerConfig": {"brokerConnection": {"pasword": "hush", "urls": ["amqp://u:hush@h"], "tls": {"key": "hush"}}}}}`,
		`{"id": "a", "config": {"brokerConnection": {"password": "hush"}, "handler": {"http": {"headers": {"X-Key": "hush"}}}}}`,
		`{"id": "a", "config": {"handler": {"publish": {"brokerConnection": {"password": "hush"}}}}}`,
		`{"id": "a", "config": {"password": "hush`,
	} {
		b.fill("The document", text)
		assert.Contains(t, evaluate[string](b, storage), "draft")
		assert.NotContains(t, evaluate[string](b, storage), "hush", text)
	}

	b.click("Import")
	b.fill("yaml", "password: hush")
	b.click("Prune")
	b.click("Workers")
	b.click("Import")
	b.until("holds", "textarea", "password: hush")
	assert.NotContains(t, evaluate[string](b, storage), "hush")
	b.click("Discard it")
	b.lacks("unsaved work")
	b.until("holds", "[name=yaml]", "")
}

func TestASignInKeepsTheWorkAndRunsNothingThatWaited(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	b := openBrowser(t, s.URL)
	b.signIn(s.Token("admin-1", auth.Admin))

	b.visit("#/bus/new-client")
	b.fill("id", "billing")
	b.fill("password", "hunter2")
	evaluate[bool](b, spoilToken)
	b.click("Create")
	b.sees("Sign in again")
	b.signIn(s.Token("viewer-1", auth.Viewer))
	b.sees("Not for your role")
	b.click("Sign out")
	b.sees("You have not saved a new client")
	b.click("Keep it, and use another token")
	b.signIn(s.Token("admin-2", auth.Admin))
	b.shows("password", "hunter2")
	s.Do("GET bus/clients/billing").Is(404)
	b.click("Create")
	b.sees("billing is created")

	const file = "configurations: [{id: waited}]"
	b.click("Import")
	b.fill("yaml", file)
	b.click("Preview")
	b.sees("1 change")
	evaluate[bool](b, spoilToken)
	b.click("Apply")
	b.sees("Sign in again")
	b.signIn(s.Token("admin-3", auth.Admin))
	b.until("holds", "textarea", file)
	b.click("Preview")
	b.sees("1 change")
	s.Do("GET configurations/waited").Is(404)
}
