package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestPurgeAfterAPruneLeavesNothingForTheNextUserOfTheID(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `subscribers: [{id: orders, config: {factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {log: {}}}}]`
	node.Do("POST import?set=shop", file).Is(200)
	worker := node.AddWorker("w")
	worker.Report("orders", "running", `{}`)
	node.Do("POST bus/topics/t/messages", "old").Is(200)
	node.Exec(`INSERT INTO windows (subscriber_id, starts_at, ends_at, source, keep_until) VALUES ('orders', now(), now(), 't', 'infinity')`)
	node.Do("POST import?set=shop&prune=true&restart=true", `subscribers: []`).Is(200)
	node.Do("DELETE subscribers/orders").Fails(404)
	node.Do("DELETE subscribers/ordres?purge=true").Fails(404)

	// Its worker is still draining, and gives up one more message.
	purged := meanwhile(node.Client, "DELETE subscribers/orders?purge=true")
	node.Do("GET " + letters).Is(200)
	node.AddDeadLetters("orders", "bad", 1)
	worker.Release("orders")
	purged().Is(204)
	assert.Equal(t, "bus", apitest.Value[string](node, `SELECT config #>> '{factory,id}' FROM tasks WHERE kind = 'forget'`))
	node.Do("DELETE subscribers/orders?purge=true").Fails(404)

	node.Do("POST import", file).Is(200)
	assert.Empty(t, letterIDs(node.Do("GET "+letters)))
	assert.Zero(t, apitest.Value[int](node, `SELECT (SELECT sum(depth) FROM reporting.bus_queues) + (SELECT count(*) FROM windows)`))
}
