package console_test

import (
	"net/url"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestAdministeringTheBus(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	const topic = `a/b?#%<i>"x"</i>`
	b := openBrowser(t, s.URL)
	b.click("Bus")
	b.sees("No topic is declared")
	b.click("New topic")
	b.fill("id", topic)
	b.fill("description", hostile)
	b.click("Create")
	b.sees(topic+" is created", hostile, "private")
	b.click("New topic")
	b.fill("id", topic)
	b.click("Create")
	b.until("hasProblem", "id", "exists already")
	b.click("Cancel")
	b.click("Discard")

	b.click("Clients")
	b.click("New client")
	b.fill("id", "billing")
	b.fill("password", "hunter2")
	b.fill("rights.subscribe", topic)
	b.fill("subscriptions", `[{"topic": `+strconv.Quote(topic)+`}]`)
	b.click("Create")
	b.sees("billing is created", "receives")
	hash := apitest.Value[string](s.Node, `SELECT password_hash FROM bus_clients`)
	assert.NotEmpty(t, hash)
	publish := func() { s.Do("POST bus/topics/"+url.PathEscape(topic)+"/messages", "hello").Is(200) }
	publish()
	b.click("Edit", "billing")
	b.fill("name", "Billing team")
	b.click("Save")
	b.sees("Billing team")
	assert.Equal(t, hash, apitest.Value[string](s.Node, `SELECT password_hash FROM bus_clients`))
	b.tour("full", "#/bus", "#/bus/clients", "#/bus/topics/"+url.PathEscape(topic)+"/edit", "#/bus/clients/billing/edit", "#/bus/queues")

	b.click("Purge", "billing")
	b.sees("the next 1 message")
	publish()
	b.click("Purge")
	b.lacks("Purge this queue?")
	assert.Equal(t, 1, apitest.Value[int](s.Node, `SELECT depth FROM bus_subscriptions`), "the later message stays")
	b.click("Clients")
	b.click("Delete", "receives")
	b.sees("This discards the 1 message")
	publish()
	b.click("Delete")
	b.sees("has changed meanwhile", "This discards the 2 messages")
	b.click("Delete")
	b.sees("No clients yet")
}
