package bus

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// Each sender has a key, and sends its next message once the last was answered.
func TestWhatWasAnsweredArrivesInOrderThroughFaults(t *testing.T) {
	t.Parallel()
	const keys = 8
	postgres := servers.NewPostgres(t)
	s := startScene(t, postgres.URL, noAuth)
	ledger := traffic.NewLedger(t, keys)
	s.do("POST subscribers", subscriberOf("t", ledger.URL)).is(201)
	workers := []*fleet.Worker{s.addWorker("a"), s.addWorker("b")}

	var stopped atomic.Bool
	var answered atomic.Int64
	var senders sync.WaitGroup
	stop := func() {
		stopped.Store(true)
		senders.Wait()
	}
	defer stop()
	for key := range keys {
		senders.Go(func() {
			deadline := time.Now().Add(5 * fleet.Patience)
			for n := 0; time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
				if a, _ := s.try(fmt.Sprint("POST bus/topics/t/messages?key=", key), fmt.Sprintf(`{"key":%d,"n":%d}`, key, n)); a.status == 200 {
					if n, _ = n+1, answered.Add(1); stopped.Load() {
						return
					}
				}
			}
		})
	}
	flow := func() { ledger.AwaitDelivered(int(answered.Load()) + 50) }
	owner := func() *fleet.Worker {
		var names []string
		fleet.Eventually(t, "an owner", func() bool { names = s.state("t").Workers; return len(names) == 1 })
		return workers[slices.IndexFunc(workers, func(w *fleet.Worker) bool { return w.Name == names[0] })]
	}

	flow()
	killed := owner()
	killed.Kill()
	flow()
	killed.Start(t)
	frozen := owner()
	frozen.Freeze()
	flow()
	frozen.Thaw()
	s.nodes[0].Kill()
	flow()
	s.nodes[0].Start(t)
	postgres.Crash()
	postgres.Start(t)
	flow()

	stop()
	s.pool.Reset()
	s.awaitEmptyBus()
	tally := ledger.Tally()
	assert.Equal(t, []int{int(answered.Load()), 0}, []int{tally.Delivered, tally.OutOfOrder})
	assert.Zero(t, value[int](s, `SELECT count(*) FROM reporting.dead_letters`))
}
