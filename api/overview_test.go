package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func TestOverviewHasTheWorstFirst(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	assert.JSONEq(t, `{"phases": {}, "attention": 0, "matches": 0, "subscribers": []}`, node.Do("GET overview").Is(200).Body)
	for _, id := range []string{"a-fine", "b-letters", "c-blocked", "d-pending", "e-Retrying", "f-stalled"} {
		node.Do("POST subscribers", subscriber(id, true)).Is(201)
	}
	node.Do("POST subscribers", subscriber("0-stopped", false)).Is(201)
	worker := node.AddWorker("w1")
	worker.Report("a-fine", "running", `{}`)
	worker.Report("b-letters", "running", `{}`)
	worker.Report("c-blocked", "running", `{"blocked": [{"id": "1", "key": "private", "lastAnswer": "private"}]}`)
	worker.Report("e-Retrying", "retrying", `{"reason": "the handler is unavailable", "errorMessage": "private"}`)
	node.AddWorker("w2").Report("f-stalled", "stalled", `{"lag": 7}`)
	node.AddDeadLetters("b-letters", "HTTP 422", 3)

	answer := node.As("user-1", auth.User).Do("GET overview").Is(200)
	assert.NotContains(t, answer.Body, "private")
	all := apitest.Decode[wire.Overview](answer)
	assert.Equal(t, map[string]int64{"running": 3, "pending": 1, "retrying": 1, "stalled": 1, "stopped": 1}, all.Phases)
	assert.Equal(t, []int64{5, 7}, []int64{all.Attention, all.Matches})
	assert.Equal(t, wire.Glance{
		ID: "f-stalled", Phase: "stalled", Started: true, Factory: "rabbitmq", Handler: "http", Workers: []string{"w2"}, Lag: new(int64(7)),
	}, all.Subscribers[0])
	assert.Equal(t, []int64{1, 3}, []int64{all.Subscribers[3].BlockedMessages, all.Subscribers[4].StoredDeadLetters})

	for query, want := range map[string]string{
		"": "fedcba0", "phase=attention": "fedcb", "phase=running": "cba", "limit=2&offset=3": "cb", "offset=7": "",
		"search=rETRY": "e", "search=%25": "", "search=rabbitmq&phase=stopped": "0", "search=kafka": "", "worker=w1": "ecba",
	} {
		got := ""
		for _, found := range apitest.Decode[wire.Overview](node.Do("GET overview?" + query).Is(200)).Subscribers {
			got += found.ID[:1]
		}
		assert.Equal(t, want, got, query)
	}
	node.Do("GET overview?phase=broken").Fails(400, "phase")
}

func BenchmarkOverviewOfTenThousand(b *testing.B) {
	node := apitest.Start(b)
	documents := make([]string, 10_000)
	for i := range documents {
		documents[i] = subscriber(fmt.Sprint("s", i), true)
	}
	node.Do("POST import", `{"subscribers": [`+strings.Join(documents, ",")+`]}`).Is(200)
	node.Exec(`UPDATE claims SET worker_id = $1, generation = wanted_generation, phase = 'running', report = '{"lag": 0}'`, node.AddWorker("w1").ID)
	node.AddDeadLetters("s1", "HTTP 422", 100_000)
	node.Exec(`ANALYZE`)
	for b.Loop() {
		node.Do("GET overview").Is(200)
	}
}

func TestOverviewIsSearchedByAWordOfABrokerOrHandlerInAnyCase(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.Do("POST import", `subscribers: [{id: events, config: {factory: {id: redis-pubsub}, subscribeTopic: {channels: [c]}, handler: {log: {}}}}]`).Is(200)
	for search, want := range map[string]string{"redis": "events", "PubSub": "events", "redis-pubsub": "events", "HTTP": "orders", "Rabbit": "orders", "factory": ""} {
		found := ""
		for _, glance := range apitest.Decode[wire.Overview](node.Do("GET overview?search=" + search).Is(200)).Subscribers {
			found += glance.ID
		}
		assert.Equal(t, want, found, search)
	}
}
