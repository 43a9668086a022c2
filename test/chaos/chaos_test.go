package chaos

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/traffic"
)

func setting(t *testing.T, name string, usual int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(usual)))
	require.NoError(t, err, name)
	return value
}

// plan has each fault once, and then more by their weights.
func plan(random *rand.Rand, count int) []fault {
	planned := slices.Clone(faults)
	random.Shuffle(len(planned), func(i, j int) { planned[i], planned[j] = planned[j], planned[i] })
	var urn []fault
	for _, f := range faults {
		urn = append(urn, slices.Repeat([]fault{f}, f.weight)...)
	}
	for len(planned) < count {
		planned = append(planned, pick(random, urn))
	}
	return planned[:count]
}

// totalFaults counts those of the clusters too.
func totalFaults(t *testing.T) int {
	return setting(t, "SUBFLEET_CHAOS_FAULTS", len(faults)+len(clusterKinds))
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	count := totalFaults(t)
	for _, kind := range clusterKinds {
		count = max(0, count-kind.faultCount(t))
	}
	seed := setting(t, "SUBFLEET_CHAOS_SEED", 1)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	d := newDeployment(t, 3, append([]string{"bus"}, traffic.Keeping...))
	for _, lane := range d.lanes {
		lane.ledger.Answer(unreliably)
	}
	sick := d.addSickLanes(count)
	d.addSharedLanes()
	// This one has a backlog, and is stopped just before each fault.
	resting := d.newLane("jetstream", traffic.Broker(t, "jetstream", false))
	// Short of processor time, RabbitMQ takes minutes to start. So these servers start
	// before those of the other tests, and a long run has the machine to itself.
	if count <= len(faults) {
		t.Parallel()
	}

	began := time.Now()
	for i, fault := range plan(random, count) {
		t.Logf("%4.0fs  seed %d, fault %d: %s", time.Since(began).Seconds(), seed, i+1, fault.name)
		d.order("stop", resting.Name)
		d.client.AwaitPhase(resting.Name, "stopped")
		calls := resting.ledger.Tally().Calls
		resting.ledger.MustSend(resting.Stream, keys)

		fault.inject(d, random)
		d.awaitFlow()

		require.Equal(t, "stopped", d.client.AwaitPhase(resting.Name, "stopped", "running").Phase, "a stop was undone")
		require.Equal(t, calls, resting.ledger.Tally().Calls, "a stopped subscriber made a call")
		for _, lane := range d.lanes {
			require.Zero(t, lane.ledger.Tally().OutOfOrder, "%s broke the order of a key", lane.Factory.ID)
		}
		sick.requireOrder(t)
		d.order("start", resting.Name)
	}
	sick.finish(t)
	d.finishShared()
	d.finish()
	assert.Zero(t, resting.ledger.AwaitAll().OutOfOrder)
}
