package main

import "time"

type scenario struct {
	name, title string
	// only is the one broker that it runs on, if any.
	only string
	// batch is how many messages a request carries at most.
	batch int
	// concurrency is set where key order is asked of every contender.
	concurrency int
	handlerTime time.Duration
	// counts is the number of messages by broker; "" stands for the others.
	counts map[string]int
}

var scenarios = []scenario{
	{
		name: "single", title: "A request a message", batch: 1,
		counts: map[string]int{"": 100_000, "rabbitmq": 60_000, "stan": 60_000, "jetstream": 150_000, "kafka": 200_000, "redis-streams": 150_000},
	},
	{
		name: "batch", title: "Up to 100 messages a request", batch: 100,
		counts: map[string]int{"": 150_000, "rabbitmq": 60_000, "stan": 60_000, "jetstream": 400_000, "kafka": 800_000, "redis-streams": 300_000},
	},
	{
		name: "keyed", title: "Key order with a 10 ms handler: 4 partitions, 1,000 calls in flight", only: "kafka", batch: 1,
		concurrency: 1000, handlerTime: 10 * time.Millisecond, counts: map[string]int{"": 200_000},
	},
	{name: "latency", title: "From publishing to the handler, at 1,000 messages a second", batch: 1, counts: map[string]int{"": 3000}},
	{name: "idle", title: "Idle subscribers", only: "jetstream", batch: 1, counts: map[string]int{"": 1000}},
}

func (s scenario) drainsBacklog() bool { return s.name != "latency" && s.name != "idle" }

func (s scenario) defaultCount(factory string, size int) int {
	count, found := s.counts[factory]
	if !found {
		count = s.counts[""]
	}
	if s.drainsBacklog() && size > 4096 {
		const mostBytes = 512 << 20
		count = min(count, max(100, mostBytes/size))
	}
	return count
}
