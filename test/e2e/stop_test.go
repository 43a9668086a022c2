package e2e

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

func unhurried(traffic.Note) int {
	time.Sleep(rand.N(8 * time.Millisecond))
	return http.StatusOK
}

func TestTwentyStopsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	newScene(t, 2).onEach(traffic.Keeping, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 10).subscribe(nil)
		l.Answer(unhurried)
		for range 20 {
			delivered := l.Tally().Delivered
			l.send(40)
			l.AwaitDelivered(delivered + 5)
			s.Stop(l.Name)
			calls := l.Tally().Calls
			l.send(10)
			require.Equal(t, "stopped", s.State(l.Name).Phase)
			require.Equal(t, calls, l.Tally().Calls, "a call started while it read stopped")
			s.Start(l.Name)
		}
		tally := l.AwaitAll()
		assert.Zero(t, tally.Repeated)
		assert.Zero(t, tally.Overlaps)
		l.await("the counter", func(state fleet.State) bool { return state.Delivered == 1000 })
	})
}

func TestShutdownsEditsAndMovesSpendNoAttempt(t *testing.T) {
	s := newScene(t, 2)
	delivery := object{"retry": object{"maxAttempts": 1}}
	lanes := s.lanes(traffic.Keeping, 10, delivery)
	var senders []func()
	for _, l := range lanes {
		l.Answer(unhurried)
		senders = append(senders, l.SendSteadily(l.Stream, 100))
	}
	awaitFlowOn := func(workers ...*fleet.Worker) {
		for _, l := range lanes {
			l.await("a move", func(state fleet.State) bool {
				return state.Phase == "running" && slices.ContainsFunc(workers, func(w *fleet.Worker) bool { return w.Name == state.Workers[0] })
			})
			l.AwaitDelivered(l.Tally().Delivered + 10)
		}
	}
	first, second := s.workers[0], s.workers[1]

	first.Signal(syscall.SIGTERM)
	require.NoError(t, first.Wait(t))
	awaitFlowOn(second)
	first.Start(t)
	s.Do("POST workers/"+second.Name+"/drain", nil)
	awaitFlowOn(first)
	s.Do("POST workers/"+second.Name+"/undrain", nil)
	fleet.Eventually(t, "the undrained worker to get its share", func() bool {
		return s.count("SELECT count(*) FROM reporting.subscribers WHERE 'worker-1' = ANY (workers)") == len(lanes)/2
	})
	delivery["concurrency"] = 8
	for _, l := range lanes {
		l.edit(1, l.config(delivery))
	}
	awaitFlowOn(first, second)

	for i, l := range lanes {
		senders[i]()
		assert.Zero(t, l.AwaitAll().Repeated, l.Factory.ID)
		s.Stop(l.Name)
		state := s.State(l.Name)
		assert.Zero(t, state.Failures+state.DeadLetters, l.Factory.ID)
	}
}

func TestAHandlersStopHoldsThoughItComesDuringAMove(t *testing.T) {
	s := newScene(t, 1)
	called, answer := make(chan struct{}), make(chan struct{})
	handler := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		close(called)
		<-answer
		response.Header().Set("Subfleet-Stop", "now")
	}))
	defer handler.Close()
	l := s.plan("redis-streams", 1)
	config := l.Config(handler.URL, nil)
	config["handler"] = object{"http": object{"url": handler.URL, "obeyStop": true}}
	s.Create(l.Name, config)
	l.send(2)
	<-called
	s.workers[0].Signal(syscall.SIGTERM)
	s.addWorker()
	close(answer)
	assert.Equal(t, "its handler asked it to stop", s.AwaitPhase(l.Name, "stopped").Reason)
}

func TestABrokerThatKeepsNothingIsRejoinedAtOnceAndLeftOnlyWhenItMust(t *testing.T) {
	s := newScene(t, 1)
	var lanes []*lane
	for range 2 {
		l := s.plan("redis-pubsub", 2)
		path := l.Broker.Proxy(t)
		l.Stream.URL = path.URL
		l.Answer(onlyFor(traffic.Note{}, http.StatusInternalServerError))
		l.subscribe(object{"drainTimeout": "1h", "retry": object{"onExhausted": "block", "maxBackoff": "200ms"}}).send(2)
		l.await("a retry", func(state fleet.State) bool { return len(state.Blocked) == 1 && state.Delivered == 1 })
		path.Cut()
		l.await("the new connection", func(state fleet.State) bool { return state.Gaps == 1 && state.Phase == "running" })
		l.send(2)
		l.Answer(nil)
		l.AwaitAll()
		lanes = append(lanes, l)
	}
	movable := s.plan("jetstream", 1).subscribe(nil)
	second := s.addWorker()
	movable.await("its move", func(state fleet.State) bool { return slices.Contains(state.Workers, second.Name) })
	for _, l := range lanes {
		assert.Equal(t, s.workers[0], s.owner(l.Name))
	}
	s.workers[0].Stop(t)
	lanes[0].await("a gap for the move", func(state fleet.State) bool { return state.Gaps == 2 })
}

func TestTheLastOfQuickChangesRuns(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("jetstream", 1).subscribe(nil)
	other := newRecorder(t, http.StatusOK)
	s.workers[0].Freeze()
	go func() { _, _, _ = s.Try("POST subscribers/"+l.Name+"/stop", nil) }()
	l.await("the stop", func(state fleet.State) bool { return state.Code == 1 })
	s.Do("PUT subscribers/"+l.Name, object{"id": l.Name, "config": l.Config(other.url, nil)})
	go func() { _, _, _ = s.Try("POST subscribers/"+l.Name+"/start", nil) }()
	l.await("the start", func(state fleet.State) bool { return state.Code == 2 })
	s.workers[0].Thaw()

	s.AwaitPhase(l.Name, "running")
	l.send(3)
	other.await(t, 3)
	assert.Zero(t, l.Tally().Calls)
}

func TestReplicasComeAndGoWhileAMessageIsRetried(t *testing.T) {
	sharing := []string{"kafka", "rabbitmq", "jetstream", "redis-streams"}
	newScene(t, 2).onEach(sharing, func(t *testing.T, s *scene, factory string) {
		delivery := object{
			"batch": object{"maxMessages": 50, "maxWait": "100ms"}, "drainTimeout": "1s",
			"retry": object{"onExhausted": "block", "backoff": "20ms", "maxBackoff": "100ms"},
		}
		if factory != "kafka" {
			delivery["ordering"] = "none"
		}
		l := s.plan(factory, 20).subscribe(delivery)
		l.Answer(onlyFor(traffic.Note{Key: 7, Number: 1}, http.StatusInternalServerError))
		stop := l.SendSteadily(l.Stream, 100)
		for _, replicas := range []int{3, 1, 2} {
			l.AwaitDelivered(l.Tally().Delivered + 40)
			l.edit(replicas, l.config(delivery))
			l.await("its replicas", func(state fleet.State) bool {
				return state.Phase == "running" && len(state.Workers) == min(replicas, 2)
			})
		}
		l.Answer(nil)
		stop()
		tally, _ := l.Check(fleet.Patience)
		assert.Zero(t, tally.Missing)
		if factory == "kafka" {
			assert.Zero(t, tally.OutOfOrder)
		}
		l.awaitNoLag()
	})
}

func TestWhatAStopOrDeleteLeavesAtTheBroker(t *testing.T) {
	newScene(t, 1).onEach([]string{"kafka", "jetstream", "stan", "redis-streams"}, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 2).subscribe(nil)
		recreate := func(query string) {
			s.Stop(l.Name)
			s.Do("DELETE subscribers/"+l.Name+query, nil)
			l.subscribe(nil).send(2)
		}
		l.send(10)
		l.AwaitAll()
		recreate("")
		assert.Zero(t, l.AwaitAll().Repeated, "a delete keeps the position")
		recreate("?purge=true")
		assert.Equal(t, 12, l.AwaitAll().Repeated, "a purge removes it")
		if factory == "stan" {
			s.Do("POST subscribers/"+l.Name+"/stop", object{"closeDurable": true})
			s.Start(l.Name)
			l.send(2)
			assert.Equal(t, 12+14, l.AwaitAll().Repeated, "closeDurable removes it")
		}
	})
}
