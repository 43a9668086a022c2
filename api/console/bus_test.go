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
	assert.Less(t, s.Do("POST bus/topics/"+url.PathEscape(topic)+"/messages", "hello").Status, 300)
	b.click("Edit", "billing")
	b.fill("name", "Billing team")
	b.click("Save")
	b.sees("Billing team")
	assert.Equal(t, hash, apitest.Value[string](s.Node, `SELECT password_hash FROM bus_clients`))
	b.tour("full", "#/bus", "#/bus/clients", "#/bus/topics/"+url.PathEscape(topic)+"/edit", "#/bus/clients/billing/edit", "#/bus/queues")

	b.click("Purge", "billing")
	b.sees("the next 1 message")
	b.click("Purge")
	s.Await(`SELECT depth = 0 FROM bus_subscriptions`)
	b.click("Clients")
	b.click("Delete", "receives")
	b.click("Delete")
	b.sees("No clients yet")
}
