package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

const (
	// resumeTarget is how soon deliveries should follow the broker's own recovery.
	// A miss is reported and does not fail the test, since a busy machine causes some.
	resumeTarget = 3 * time.Second
	// resumeLimit fails it: no load explains a pause so long.
	resumeLimit = 20 * time.Second
)

type clusterKind struct {
	name, factory string
	start         func(servers.T) *servers.Cluster
	// oneIn says that it gets one in so many of the faults. A cluster whose nodes
	// start slowly gets fewer, so that all end at about the same time.
	oneIn int
}

var clusterKinds = []clusterKind{
	{"kafka", "kafka", servers.NewKafkaCluster, 40},
	{"rabbitmq", "rabbitmq", servers.NewRabbitMQCluster, 40},
	{"jetstream", "jetstream", servers.NewJetStreamCluster, 18},
	{"redis-sentinel", "redis-streams", servers.NewRedisSentinel, 18},
	{"redis-cluster", "redis-streams", servers.NewRedisCluster, 18},
}

func (k clusterKind) faultCount(t *testing.T) int { return max(1, totalFaults(t)/k.oneIn) }

// nodeFault takes a cluster's node away, and later brings it back.
type nodeFault struct {
	name         string
	strike, mend func(*servers.Broker, servers.T)
}

var nodeFaults = []nodeFault{
	{"frozen", func(node *servers.Broker, _ servers.T) { node.Freeze() }, func(node *servers.Broker, _ servers.T) { node.Thaw() }},
	{"killed", func(node *servers.Broker, _ servers.T) { node.Kill() }, (*servers.Broker).Start},
	{"restarted", (*servers.Broker).Stop, (*servers.Broker).Start},
}

// recoveries holds, for one kind of fault, how long the broker took to serve
// again, and how much longer the deliveries took.
type recoveries struct{ broker, deliveries []time.Duration }

// TestClustersLoseTheirLeaders runs the clusters side by side, under one fleet.
func TestClustersLoseTheirLeaders(t *testing.T) {
	t.Parallel()
	database := servers.Database(t)
	api := fleet.StartAPI(t, database)
	for i := range 2 {
		fleet.StartWorker(t, database, fmt.Sprint("worker-", i))
	}
	rows := make([]string, len(clusterKinds))
	t.Cleanup(func() {
		t.Logf("seconds until the broker recovered (median), and from then until deliveries resumed (median / longest):\n\n%s%s",
			"| Cluster | Frozen | Killed | Restarted | Delivered | Repeated | Lost |\n|---|---|---|---|---|---|---|\n", strings.Join(rows, ""))
	})
	for i, kind := range clusterKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			rows[i] = strikeLeaders(t, fleet.NewClient(t, api.URL), kind)
		})
	}
}

// strikeLeaders gives each leader each fault in turn, and returns a row of the report.
func strikeLeaders(t *testing.T, client fleet.Client, kind clusterKind) string {
	cluster := kind.start(t)
	stream, ledger := traffic.NewClusterStream(t, kind.factory, cluster), traffic.NewLedger(t, keys)
	// Calls are in flight at every fault, but none fails: a retry's pause would count as the driver's.
	ledger.Answer(func(traffic.Note) int {
		time.Sleep(rand.N(10 * time.Millisecond))
		return http.StatusOK
	})
	client.Create(stream.Name, stream.Config(ledger.URL, nil))
	client.AwaitPhase(stream.Name, "running")
	stopSending := ledger.SendSteadily(stream, load)

	measured := make([]recoveries, len(nodeFaults))
	for round := range kind.faultCount(t) {
		ledger.AwaitEveryKey()
		cluster.AwaitWhole(t, stream.Name)
		fault, times := nodeFaults[round%len(nodeFaults)], &measured[round%len(nodeFaults)]
		leaders := cluster.Leaders(t, stream.Name)
		role := round / len(nodeFaults) % len(leaders)
		node := leaders[role]

		struck := time.Now()
		fault.strike(node, t)
		recovered := cluster.AwaitRecovery(t, stream.Name, node)
		stream.PublishAround(node)
		confirmed := ledger.AwaitEveryKey()
		outage, delay := recovered.Sub(struck), time.Since(recovered)

		times.broker, times.deliveries = append(times.broker, outage), append(times.deliveries, delay)
		t.Logf("%s, fault %d: leader %d %s; the broker recovered in %.1f s, and deliveries resumed %.1f s later, of which the sender took %.1f s",
			kind.name, round+1, role, fault.name, outage.Seconds(), delay.Seconds(), confirmed.Sub(recovered).Seconds())
		if delay > resumeTarget {
			t.Logf("%s missed the target of %s", kind.name, resumeTarget)
		}
		assert.Less(t, delay, resumeLimit, "deliveries stalled after the broker had recovered")
		require.Zero(t, ledger.Tally().OutOfOrder, "the order of a key broke")
		fault.mend(node, t)
	}

	// The last node's return must lose nothing either.
	cluster.AwaitWhole(t, stream.Name)
	ledger.AwaitEveryKey()
	stopSending()
	tally := ledger.AwaitAll()
	state := client.AwaitPhase(stream.Name, "running")
	assert.Zero(t, state.DeadLetters)
	// Redis shows readers an entry before it has replicated it, so a failover can
	// take one back. That is a gap, though the publisher sends the entry again.
	if kind.factory != "redis-streams" {
		assert.Zero(t, state.Gaps, "a gap was reported though nothing was lost: %+v", state)
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %d | %d | %d |\n",
		kind.name, measured[0], measured[1], measured[2], tally.Delivered, tally.Repeated, tally.Missing)
}

func (r recoveries) String() string {
	if len(r.broker) == 0 {
		return "not run"
	}
	return fmt.Sprintf("%.1f + %.1f / %.1f", median(r.broker).Seconds(), median(r.deliveries).Seconds(), slices.Max(r.deliveries).Seconds())
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
