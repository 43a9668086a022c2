package main

import (
	"fmt"
	"time"

	"subfleet/test/fleet"
)

type scenario struct {
	name, title string
	// only lists the brokers that it runs on, if not all.
	only []string
	// batch is how many messages a request carries at most.
	batch int
	// concurrency is set where key order is asked of every contender.
	concurrency int
	handlerTime time.Duration
	// size, if set, replaces --size.
	size int
	// http holds the settings of subfleet's handler that the scenario is about.
	http fleet.Object
	// shaped means a path, a header and a body that are made from each message.
	shaped bool
	https  bool
	// failEvery above 0 has the handler fail one request of so many.
	failEvery int
	// fleet means many subscribers, which get messages only with trickle.
	fleet, trickle bool
	// counts is the number of messages, or of a fleet's subscribers, by broker; "" stands for the others.
	counts map[string]int
}

var kafkaOnly, fleetBrokers = []string{"kafka"}, []string{"jetstream", "kafka"}

var batchCounts = map[string]int{"": 150_000, "rabbitmq": 60_000, "stan": 60_000, "jetstream": 400_000, "kafka": 800_000, "redis-streams": 300_000}

// shaped has the mapping that bentoMapping gives Bento.
func shaped(sizeName string, size int) scenario {
	return scenario{
		name: "shaped-" + sizeName, title: fmt.Sprintf("A path, a header and a body of five fields, from messages of %s", sizeName),
		only: kafkaOnly, batch: 1, size: size, shaped: true, counts: map[string]int{"": 100_000},
		http: fleet.Object{
			"method": "PUT", "path": `["items", json.seq]`, "headerExpressions": fleet.Object{"X-Key": "json.key"},
			"body": `{"seq": json.seq, "next": json.seq + 1, "key": json.key, "text": json.text, "source": "bench"}`,
		},
	}
}

var scenarios = []scenario{
	{
		name: "single", title: "A request a message", batch: 1,
		counts: map[string]int{"": 100_000, "rabbitmq": 60_000, "stan": 60_000, "jetstream": 150_000, "kafka": 200_000, "redis-streams": 150_000},
	},
	{
		name: "pipelined", title: "A request a message, with pipelining: true and a handler that echoes request ids", only: kafkaOnly, batch: 1,
		http: fleet.Object{"pipelining": true}, counts: map[string]int{"": 200_000},
	},
	{name: "large", title: "A request a message of 64 KiB", only: kafkaOnly, batch: 1, size: 64 << 10, counts: map[string]int{"": 20_000}},
	{name: "huge", title: "A request a message of 1 MB", only: kafkaOnly, batch: 1, size: 1_000_000 - 1024, counts: map[string]int{"": 1500}},
	{name: "batch", title: "Up to 100 messages a request: subfleet's as CloudEvents, the others' as lines", batch: 100, counts: batchCounts},
	{name: "lines", title: "Up to 100 messages a request, as JSON lines", batch: 100, http: fleet.Object{"batchFormat": "jsonLines"}, counts: batchCounts},
	{
		name: "failing", title: "Up to 100 messages a request, and 1% of the requests fail; for plain, none do", only: fleetBrokers, batch: 100,
		failEvery: 100, counts: map[string]int{"": 1_500_000},
	},
	shaped("100B", 100), shaped("1KiB", 1<<10), shaped("64KiB", 64<<10),
	{
		name: "keyed", title: "Key order with a 10 ms handler: 4 partitions, 1,000 calls in flight", only: kafkaOnly, batch: 1,
		concurrency: 1000, handlerTime: 10 * time.Millisecond, counts: map[string]int{"": 200_000},
	},
	{
		name: "https", title: "Key order with an HTTPS handler that takes 20 ms: 500 calls in flight", only: kafkaOnly, batch: 1, https: true,
		concurrency: 500, handlerTime: 20 * time.Millisecond, counts: map[string]int{"": 80_000},
	},
	{name: "latency", title: "From publishing to the handler, at 1,000 messages a second", batch: 1, counts: map[string]int{"": 3000}},
	{name: "idle", title: "Idle subscribers", only: fleetBrokers, batch: 1, fleet: true, counts: map[string]int{"": 1000}},
	{
		name: "busy", title: "Subscribers with a trickle of messages of 700 bytes each", only: fleetBrokers, batch: 1, size: 700,
		fleet: true, trickle: true, counts: map[string]int{"": 1000},
	},
}

// admits says whether a contender can do the scenario's work. The contender plain is
// subfleet without the scenario's shaping or failures, and shows what they cost.
func (s scenario) admits(contender, factory string) bool {
	switch contender {
	case "plain":
		return s.shaped || s.failEvery > 0
	case "bare":
		return !s.shaped && s.failEvery == 0 && (!s.fleet || factory == "jetstream")
	case "bento":
		// Bento 1.20 has no MQTT 5, and from Redis Pub/Sub not every message arrives.
		return s.failEvery == 0 && factory != "mqtt5" && factory != "redis-pubsub"
	}
	return true
}

func scenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func (s scenario) drainsBacklog() bool { return s.name != "latency" && !s.fleet }

func (s scenario) defaultCount(factory string, size int) int {
	count, found := s.counts[factory]
	if !found {
		count = s.counts[""]
	}
	if s.drainsBacklog() && size > 4096 {
		const mostBytes = 1536 << 20
		count = min(count, max(100, mostBytes/size))
	}
	return count
}
