package e2e

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// logged lists the brokers that keep a log, and so can start from a position.
var logged = []string{"kafka", "jetstream", "stan", "redis-streams"}

func TestAHundredThousandMessagesArriveInOrderThroughAKill(t *testing.T) {
	const messages = 100_000
	s := newScene(t, 2)
	other := fleet.StartAPI(t, s.database)
	lanes := []*lane{s.plan("rabbitmq", 1000), s.plan("jetstream", 1000)}
	for _, l := range lanes {
		l.send(messages)
		other.Create(l.Name, l.config(nil))
		l.AwaitDelivered(messages / 5)
		owner := s.owner(l.Name)
		owner.Kill()
		require.Positive(t, l.Tally().Missing, "the kill came too late to prove anything")
		assert.Equal(t, messages, l.AwaitAll().Delivered)
		assert.NotContains(t, other.AwaitPhase(l.Name, "running").Workers, owner.Name)
		l.awaitNoLag()
		owner.Start(t)
	}
}

func TestAMessageThatKeepsFailingSurvivesAKill(t *testing.T) {
	s := newScene(t, 1)
	lanes := s.lanes(traffic.Keeping, 10, object{"retry": object{"onExhausted": "block", "maxBackoff": "1s"}})
	for _, l := range lanes {
		l.Answer(onlyFor(traffic.Note{Key: 3}, http.StatusInternalServerError))
		l.send(10)
	}
	for _, l := range lanes {
		l.AwaitDelivered(9)
		state := l.await("a blocked message", func(state fleet.State) bool { return len(state.Blocked) == 1 && state.Delivered == 9 })
		assert.Equal(t, "3", state.Blocked[0].Key)
		assert.Contains(t, state.Blocked[0].LastAnswer, "HTTP 500")
	}
	s.workers[0].Kill()
	for _, l := range lanes {
		assert.Equal(t, "no worker is running", s.AwaitPhase(l.Name, "pending").Reason)
		l.Answer(nil)
		l.send(20)
	}
	s.addWorker()
	for _, l := range lanes {
		assert.Equal(t, 30, l.AwaitAll().Delivered, l.Factory.ID)
	}
}

func TestLatestIsFixedAtTheFirstStart(t *testing.T) {
	s := newScene(t, 1)
	var lanes []*lane
	for _, factory := range logged {
		l := s.plan(factory, 5)
		// Another ledger's numbers would show as repeats.
		traffic.NewLedger(t, 5).MustSend(l.Stream, 10)
		l.Topic["startFrom"] = "latest"
		l.Answer(always(http.StatusServiceUnavailable))
		l.subscribe(nil).send(10)
		fleet.Eventually(t, "a call", func() bool { return l.Tally().Calls > 0 })
		lanes = append(lanes, l)
	}
	s.workers[0].Kill()
	for _, l := range lanes {
		l.send(10)
		l.Answer(nil)
	}
	s.addWorker()
	for _, l := range lanes {
		tally := l.AwaitAll()
		assert.Equal(t, 20, tally.Delivered, l.Factory.ID)
		assert.Less(t, tally.Repeated, 10, l.Factory.ID)
	}
}

func TestASeekSurvivesItsWorkerAndHappensOnce(t *testing.T) {
	s := newScene(t, 1)
	lanes := s.lanes([]string{"kafka", "jetstream", "redis-streams"}, 5, nil)
	for _, l := range lanes {
		l.send(50)
		l.AwaitAll()
	}
	s.workers[0].Kill()
	for _, l := range lanes {
		s.Do("POST subscribers/"+l.Name+"/seek", object{"position": "earliest"})
	}
	s.addWorker()
	for _, l := range lanes {
		fleet.Eventually(t, "the replay on "+l.Factory.ID, func() bool { return l.Tally().Repeated >= 50 })
		l.awaitNoLag()
	}
	s.workers[1].Restart(t)
	for _, l := range lanes {
		l.send(5)
		assert.Equal(t, 50, l.AwaitAll().Repeated, l.Factory.ID)
	}
}

func TestAThawedOwnerStartsNoCallAndOverwritesNoState(t *testing.T) {
	s := newScene(t, 1)
	lanes := s.lanes(traffic.Keeping, 4, nil)
	// Every key is in a call when the worker freezes, since nothing can hold back a request
	// that it was just writing. It finds their answers when it thaws.
	var waiting atomic.Int64
	answering, answer := context.WithCancel(t.Context())
	defer answer()
	for _, l := range lanes {
		l.Answer(func(note traffic.Note) int {
			if note.Number > 0 {
				waiting.Add(1)
				<-answering.Done()
			}
			return http.StatusOK
		})
		l.send(200)
	}
	fleet.Eventually(t, "a call for each key", func() bool { return waiting.Load() >= int64(4*len(lanes)) })
	frozen := s.workers[0]
	frozen.Freeze()
	answer()
	successor := s.addWorker()
	calls := map[*lane]int{}
	for _, l := range lanes {
		l.Answer(nil)
	}
	for _, l := range lanes {
		l.AwaitAll()
		s.Stop(l.Name)
		calls[l] = l.Tally().Calls
	}

	frozen.Thaw()
	fleet.Eventually(t, "the thawed worker to come back", func() bool { return s.count("SELECT count(*) FROM reporting.workers") == 2 })
	assert.Contains(t, frozen.Log(), "lost its lock")
	successor.Stop(t)
	for _, l := range lanes {
		assert.Equal(t, calls[l], l.Tally().Calls, l.Factory.ID)
		assert.Equal(t, "stopped", s.State(l.Name).Phase, l.Factory.ID)
		s.Start(l.Name)
		l.send(20)
		l.AwaitAll()
	}
}
