package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestTheTableHandlerIsSetUpInTheForm(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST subscribers", `{"id": "copy", "startOnCreation": false, "config": {"factory": {"id": "kafka"},
		"brokerConfig": {"subscribeTopic": {"topics": ["in"]}}, "handler": {"log": {}}}}`).Is(201)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	b.visit("#/subscribers/copy/edit")
	b.fill("config.handler", "table")
	evaluate[int](b, `[...document.querySelectorAll('details')].map(more => more.open = true).length`)
	for name, value := range map[string]string{
		"pool": "main", "name": "a.b.c", "envelope": "debezium", "exactlyOnce": "true", "encodings": `{"price": "decimal(2)"}`,
	} {
		b.fill("config.handler.table."+name, value)
	}
	b.click("Save")
	b.until("hasProblem", "config.handler.table.name", "SCHEMA.TABLE")
	b.fill("config.handler.table.name", "customers")
	b.click("Save")
	b.sees("copy is saved")
	assert.JSONEq(t, `{"table": {"pool": "main", "name": "customers", "envelope": "debezium", "exactlyOnce": true, "encodings": {"price": "decimal(2)"}}}`,
		apitest.Value[string](s.Node, `SELECT document -> 'config' ->> 'handler' FROM subscribers`))
}
