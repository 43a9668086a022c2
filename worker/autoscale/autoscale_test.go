package autoscale

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"subfleet/worker/delivery"
)

const window = 5 * time.Second

// judge passes windows in which a replica with 8 calls is saturated and its backlog
// grows, unless change says otherwise. It returns every verdict.
func judge(windows int, change func(now *Reading, before Reading)) (verdicts []Verdict) {
	var j Judge
	now := Reading{At: time.Now(), Capacity: delivery.Capacity{Calls: 8}, Backlog: 10_000, BacklogKnown: true}
	change(&now, now)
	j.Observe(now)
	for range windows {
		before := now
		now.At, now.CallTime, now.InFlight = now.At.Add(window), now.CallTime+8*window, 8
		now.Delivered, now.Backlog = now.Delivered+1000, now.Backlog+100
		change(&now, before)
		verdicts = append(verdicts, j.Observe(now))
	}
	return verdicts
}

func TestAReplicaThatCannotKeepUpAsksForMoreAfterTwoWindows(t *testing.T) {
	for name, change := range map[string]func(*Reading, Reading){
		"the backlog grows":          func(*Reading, Reading) {},
		"the backlog hardly shrinks": func(now *Reading, before Reading) { now.Backlog = before.Backlog - 10 },
		"a few messages always fail": func(now *Reading, _ Reading) {
			now.Failures, now.FirstFailures = now.Failures+300, now.FirstFailures+30
		},
		"its window holds partitions' backlog": func(now *Reading, _ Reading) { now.Backlog, now.Held, now.Partitions = 0, 500, 4 },
		"its window fills from a broker that keeps nothing": func(now *Reading, before Reading) {
			now.Backlog, now.Held, now.KeepsNothing = 0, before.Held+100, true
		},
		"it uses up the processors": func(now *Reading, _ Reading) {
			now.CallTime, now.InFlight, now.WorkerCPU, now.OwnCPU = 0, 1, 95, 90
		},
	} {
		assert.Equal(t, []Verdict{{}, {Behind: true}}, judge(2, change), name)
	}
}

func TestWhatMoreReplicasWouldNotMendChangesNothing(t *testing.T) {
	for name, change := range map[string]func(*Reading, Reading){
		"an outage":  func(now *Reading, _ Reading) { now.Health, now.Delivered, now.CallTime = delivery.Retrying, 0, 0 },
		"calls hang": func(now *Reading, _ Reading) { now.Delivered = 0 },
		"many failures": func(now *Reading, _ Reading) {
			now.Failures, now.FirstFailures = now.Failures+300, now.FirstFailures+300
		},
		"overload":                 func(now *Reading, _ Reading) { now.Overloaded = true },
		"a rate limit":             func(now *Reading, _ Reading) { now.RateLimit = 200 },
		"one hot key":              func(now *Reading, before Reading) { now.CallTime, now.InFlight = before.CallTime+window, 1 },
		"unknown lag":              func(now *Reading, _ Reading) { now.BacklogKnown = false },
		"a burst that only it has": func(now *Reading, _ Reading) { now.Backlog, now.Held, now.KeepsNothing = 0, 500, true },
		"it catches up":            func(now *Reading, before Reading) { now.Backlog = max(0, before.Backlog-1000) },
	} {
		assert.Equal(t, make([]Verdict, 30), judge(30, change), name)
	}
}

func TestCapacityIsOfferedBackOnlyAfterALongCalm(t *testing.T) {
	verdicts := judge(spareWindows+1, func(now *Reading, before Reading) {
		now.Backlog, now.InFlight, now.CallTime = 0, 0, before.CallTime+window
		if now.Delivered > spareWindows*1000 {
			now.CallTime += 6 * window
		}
	})
	assert.Equal(t, make([]Verdict, spareWindows-1), verdicts[:spareWindows-1])
	assert.Equal(t, []Verdict{{Spare: true, Use: 20}, {}}, verdicts[spareWindows-1:])
}

func TestNoReplicaIsAddedThatWouldGetNoPartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions, replicas := rapid.IntRange(1, 100).Draw(t, "partitions"), 1
		for range 10 {
			fewest, most := partitions/replicas, (partitions+replicas-1)/replicas
			assert.LessOrEqual(t, More(replicas, fewest), partitions)
			assert.LessOrEqual(t, More(replicas, most), partitions)
			if replicas < partitions {
				assert.Greater(t, More(replicas, most), replicas)
			}
			replicas = More(replicas, most)
		}
	})
}
