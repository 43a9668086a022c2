package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// sharedTopics holds, for each broker that shares by message, what a subscriber needs for that.
var sharedTopics = map[string]fleet.Object{
	"jetstream": {"ackWait": "2s"}, "redis-streams": {}, "rabbitmq": {}, "mqtt5": {"shared": true},
}

// addSharedLanes adds unordered subscribers beside the deployment's own, on the same
// brokers and paths. Kafka's own lane is scaled as it is, and must keep its order.
func (d *deployment) addSharedLanes() {
	for _, beside := range d.outsideLanes() {
		topic, shares := sharedTopics[beside.Factory.ID]
		if !shares {
			continue
		}
		l := &lane{Stream: traffic.NewStream(d.t, beside.Factory.ID, beside.Broker), ledger: traffic.NewLedger(d.t, keys)}
		l.URL = beside.path.URL
		maps.Copy(l.Topic, topic)
		l.ledger.Answer(unreliably)
		d.client.Create(l.Name, l.Config(l.ledger.URL, fleet.Object{"ordering": "none"}))
		d.client.AwaitPhase(l.Name, "running")
		l.stopSending = l.ledger.SendSteadily(l.Stream, load/4)
		d.shared = append(d.shared, l)
	}
}

func (d *deployment) resubscribeAndSend(l *lane) {
	d.order("stop", l.Name)
	d.client.AwaitPhase(l.Name, "stopped")
	d.order("start", l.Name)
	d.client.AwaitPhase(l.Name, "running")
	l.stopSending = l.ledger.SendSteadily(l.Stream, load/4)
}

// scaleAndKill adds replicas to every subscriber that can have them. It then gives each
// another number, while a worker dies half of the time, and leaves them to later faults.
func scaleAndKill(d *deployment, random *rand.Rand) {
	lanes := slices.Concat(d.shared, slices.DeleteFunc(slices.Clone(d.lanes), func(l *lane) bool { return l.Factory.ID != "kafka" }))
	scale := func(least, most int) {
		var requests sync.WaitGroup
		for _, l := range lanes {
			body := fleet.Object{"replicas": least + random.IntN(most-least+1)}
			requests.Go(func() {
				status, answer, err := d.client.Try(fmt.Sprintf("PUT subscribers/%s/scale", l.Name), body)
				assert.Equal(d.t, http.StatusOK, status, "%s %v", answer, err)
			})
		}
		if least == 1 && random.IntN(2) == 0 {
			killWorker(d, random)
		}
		requests.Wait()
	}
	// Kafka's topic has four partitions.
	scale(3, 5)
	time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	scale(1, 3)
}

// finishShared requires that nothing is lost.
func (d *deployment) finishShared() {
	for _, l := range d.shared {
		l.stopSending()
	}
	for _, l := range d.shared {
		// These have no order to keep, so only the tally counts.
		tally, _ := l.ledger.Check(fleet.Patience / 4)
		state := d.client.AwaitPhase(l.Name, "running")
		assert.Zero(d.t, tally.Missing+int(state.DeadLetters), "%s with replicas that come and go: %+v, %+v", l.Factory.ID, tally, state)
		d.t.Logf("%-13s %7d delivered, %d lost, %d repeated, with replicas that come and go", l.Factory.ID, tally.Delivered, tally.Missing, tally.Repeated)
	}
}
