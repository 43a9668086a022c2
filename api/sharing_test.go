package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
)

func warningOf(node *apitest.Node, id string) string {
	return apitest.Decode[struct{ State wire.State }](node.Do("GET subscribers/" + id).Is(200)).State.Warning
}

func TestSubscribersThatInheritOneGroupAreTold(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `
configurations:
  events: {factory: {id: kafka}, subscribeTopic: {group: shop, topics: [orders]}}
subscribers:
  billing: {config: {$ref: [/configurations/events], handler: {http: {url: "http://billing"}}}}
`
	const stock = `{"id": "stock", "config": {"$ref": ["/configurations/events"], "handler": {"http": {"url": "http://stock"}}}}`
	preview := func(query, file string) []wire.Warning {
		return apitest.Decode[wire.Report](node.Do("POST import?dryRun=true"+query, file).Is(200)).Warnings
	}
	assert.Len(t, preview("", file+"  stock: "+stock), 2)
	node.Do("POST import?set=shop", file).Is(200)
	assert.Empty(t, warningOf(node, "billing"))
	assert.Len(t, preview("", "subscribers: ["+stock+"]"), 1)
	assert.Empty(t, preview("&set=shop&prune=true", "configurations: {events: {factory: {id: kafka}, subscribeTopic: {group: shop, topics: [orders]}}}\nsubscribers: ["+stock+"]"))

	warnings := apitest.Decode[wire.Validation](node.Do("POST subscribers/validate", stock).Is(200)).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, `shares subscribeTopic.group "shop" with billing`)
	node.Do("POST subscribers", stock).Is(201)
	assert.Contains(t, warningOf(node, "stock"), "with billing")
	assert.Contains(t, warningOf(node, "billing"), "with stock")
}

func TestOnlySubscribersThatDivideMessagesAreTold(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	for i, c := range []struct {
		factory, first, second string
		told                   bool
	}{
		{"kafka", `subscribeTopic: {group: g, topics: [a, b]}`, `subscribeTopic: {group: g, topics: [b, c]}`, true},
		{"kafka", `subscribeTopic: {group: g, topics: [a]}`, `subscribeTopic: {group: g, topics: [b]}`, false},
		{"kafka", `subscribeTopic: {group: g, topics: [ab]}`, `subscribeTopic: {group: g, topicPattern: "a.*"}`, true},
		{"kafka", `subscribeTopic: {topics: [a]}`, `subscribeTopic: {topics: [a]}`, false},
		{"rabbitmq", `name: q`, `name: q, brokerConnection: {urls: ["amqp://u:p@127.0.0.1:5672/%2F"]}`, true},
		{"rabbitmq", `name: q`, `name: q, brokerConnection: {virtualHost: other}`, false},
		{"rabbitmq", `name: q`, `name: q, brokerConnection: {urls: ["amqp://elsewhere"]}`, false},
		{"redis-streams", `subscribeTopic: {group: g, streams: [a]}`, `subscribeTopic: {group: g, streams: [a]}, brokerConnection: {database: 0}`, true},
		{"jetstream", `subscribeTopic: {durable: d, stream: A}`, `subscribeTopic: {durable: d, stream: A}`, true},
		{"jetstream", `subscribeTopic: {durable: d, stream: A}`, `subscribeTopic: {durable: d, stream: B}`, false},
		{"nats", `subscribeTopic: {queueGroup: g, subjects: [a]}`, `subscribeTopic: {queueGroup: g, subjects: [a]}`, true},
		{"mqtt5", `subscribeTopic: {shared: true, group: g, topics: [a]}`, `subscribeTopic: {shared: true, group: g, topics: [a]}`, true},
		{"mqtt3", `subscribeTopic: {clientId: c, topics: [a]}`, `subscribeTopic: {clientId: c, topics: [b]}`, true},
		{"stan", `subscribeTopic: {queueGroup: g, channel: a}, brokerConnection: {clusterId: c}`, `subscribeTopic: {queueGroup: g, channel: a}, brokerConnection: {clusterId: c}`, true},
	} {
		for url, told := range map[string]bool{"http://second": c.told, "http://first": false} {
			node.Do("POST import?restart=true", fmt.Sprintf(`subscribers:
  first: {config: {factory: {id: %s}, %s, handler: {http: {url: "http://first"}}}}
  second: {config: {factory: {id: %[1]s}, %[3]s, handler: {http: {url: %q}}}}`, c.factory, c.first, c.second, url)).Is(200)
			assert.Equal(t, []bool{told, told}, []bool{warningOf(node, "first") != "", warningOf(node, "second") != ""}, "case %d with %s", i, url)
		}
	}
}
