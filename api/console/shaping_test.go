package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestARequestIsShapedInTheForm(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST subscribers", `{"id": "crm", "startOnCreation": false, "config": {"factory": {"id": "nats"},
		"brokerConfig": {"brokerConnection": {"username": {"secret": "former"}}, "subscribeTopic": {"subjects": ["in"]}},
		"handler": {"http": {"url": "https://crm.example.com", "forwardHeaders": []}}}}`).Is(201)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	b.visit("#/subscribers/crm/edit")
	b.fill("config.brokerConfig.brokerConnection.username", "user")
	evaluate[int](b, `[...document.querySelectorAll('details')].map(more => more.open = true).length`)
	for name, value := range map[string]string{
		"method": "PUT", "path": `"customers"`, "body": `{"name": json.name}`, "obeyStop": "true",
		"headerExpressions": `{"X-Tenant": "topic"}`, "statuses": `{"404": "done"}`,
	} {
		b.fill("config.handler.http."+name, value)
	}
	b.click("Save")
	b.until("hasProblem", "config.handler.http.path", "must give a list")
	b.fill("config.handler.http.path", `["customers", key]`)
	b.click("Save")
	b.sees("crm is saved")
	assert.JSONEq(t, `{"factory": {"id": "nats"},
		"brokerConfig": {"brokerConnection": {"username": {"secret": "user"}}, "subscribeTopic": {"subjects": ["in"]}},
		"handler": {"http": {"url": "https://crm.example.com", "forwardHeaders": [], "method": "PUT", "path": "[\"customers\", key]",
			"body": "{\"name\": json.name}", "obeyStop": true, "headerExpressions": {"X-Tenant": "topic"}, "statuses": {"404": "done"}}}}`,
		apitest.Value[string](s.Node, `SELECT document ->> 'config' FROM subscribers`))
}
