package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
)

func TestATopicIsNotOverwrittenUnseen(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("PUT bus/topics/orders", `{"public": true}`).Is(201)
	stale := node.With("If-Match", node.Do("GET bus/topics/orders").Header.Get("ETag"))
	stale.Do("PUT bus/topics/orders", `{}`).Is(204)
	stale.Do("PUT bus/topics/orders", `{"public": true, "name": "Orders"}`).Fails(412, "has changed")
	stale.Do("DELETE bus/topics/orders").Fails(412, "has changed")
	assert.JSONEq(t, `{"id": "orders"}`, node.Do("GET bus/topics/orders").Body)
}

func TestAPlanHoldsOnlyWhileItsDiscardedQueuesStayEmptyOrNot(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `bus: {topics: [{id: t, public: true}], clients: [{id: c, subscriptions: [{topic: t}]}]}`).Is(200)
	const unsubscribed = `bus: {clients: [{id: c}]}`
	preview := func(waiting int64) string {
		report := apitest.Decode[wire.Report](node.Do("POST import?dryRun=true", unsubscribed).Is(200))
		require.Len(t, report.Changes, 1)
		assert.Equal(t, []wire.Discard{{Topic: "t", Messages: waiting}}, report.Changes[0].Discards)
		return report.Plan
	}
	whileEmpty := preview(0)
	for range 3 {
		node.Do("POST bus/topics/t/messages", "m").Is(200)
	}
	node.Do("POST import?plan="+whileEmpty, unsubscribed).Is(412)
	withThree := preview(3)
	node.Do("POST bus/topics/t/messages", "m").Is(200)
	node.Do("POST import?plan="+withThree, unsubscribed).Fails(412, "more messages than the plan showed")
	node.Do("DELETE bus/clients/c/subscriptions/t?most=3").Fails(412, "the queues hold 4")
	node.Do("PUT bus/clients/c?most=3", `{}`).Fails(412, "the queues hold 4")
	assert.JSONEq(t, `{"removed": 2}`, node.Do("DELETE bus/queues/1/messages?most=2").Is(200).Body)
	preview(2)
	node.Do("POST import?plan="+withThree, unsubscribed).Is(200)

	node.Do("PUT bus/clients/c/subscriptions/t", `{}`).Is(204)
	whileEmpty = preview(0)
	node.Do("POST bus/topics/t/messages", "m").Is(200)
	node.Do("POST import?discardMore=true&plan="+whileEmpty, `bus: {clients: [{id: c, admin: true}]}`).Is(412)
	node.Do("POST import?discardMore=true&plan="+whileEmpty, unsubscribed).Is(200)
}

func TestADeleteDiscardsNoMoreQueuedMessagesThanMost(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `{bus: {topics: [{id: t, public: true}, {id: u, public: true}], clients: [{id: c, subscriptions: [{topic: t}, {topic: u}]}]},
  subscribers: [{id: gone, config: {factory: {id: bus}, subscribeTopic: {topics: [t, u]}, handler: {log: {}}}}]}`).Is(200)
	node.Do("POST subscribers/gone/stop").Is(200)
	node.Do("DELETE subscribers/gone").Is(204)
	node.Do("POST bus/topics/t/messages", "m").Is(200)
	node.Do("POST bus/topics/u/messages", "m").Is(200)
	abandoned := apitest.Value[string](node, `SELECT min(id)::text FROM bus_queues WHERE subscriber_id = 'gone'`)
	for _, route := range []string{"DELETE bus/clients/c", "DELETE bus/queues/" + abandoned} {
		node.Do(route+"?most=0").Fails(412, "the queues hold 2")
		node.Do(route+"?most=1").Fails(412, "the queues hold 2")
		node.Do(route + "?most=2").Is(204)
	}
	assert.JSONEq(t, `[]`, node.Do("GET bus/queues").Body)
}

func TestAPutKeepsAnOwnValueThatEqualsTheInheritedOne(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `{configurations: [{id: base, factory: {id: nats}, handler: {log: {}}, delivery: {concurrency: 4, key: body}}],
  subscribers: [{id: a, startOnCreation: false, config: {$ref: [/configurations/base], subscribeTopic: {subjects: [s]}, delivery: {concurrency: 4}}}]}`).Is(200)
	for _, form := range []string{"false", "true"} {
		node.Do("PUT subscribers/a", node.Do("GET subscribers/a?resolved="+form).Body).Is(204)
		assert.JSONEq(t, `{"concurrency": 4}`, apitest.Value[string](node, `SELECT document #>> '{config,delivery}' FROM subscribers`), form)
	}
}

func TestSpacesAroundAURLAreNotStored(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST configurations", `{"id": "c", "handler": {"http": {"url": " http://app/orders "}}}`).Is(201)
	assert.Contains(t, node.Do("GET configurations/c").Body, `"http://app/orders"`)
	node.Do("PUT bus/clients/c", `{"address": "http://app/calls "}`).Is(201)
	assert.Contains(t, node.Do("GET bus/clients/c").Body, `"http://app/calls"`)
}
