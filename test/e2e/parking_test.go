package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

var hourly = object{"retry": object{"schedule": []string{"1h", "1h", "1h"}}}

// failKeys answers 500 for the keys below n.
func failKeys(n int) func(traffic.Note) int {
	return func(note traffic.Note) int {
		if note.Key < n {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}
}

func (l *lane) awaitParked(messages, blockedKeys int64) fleet.State {
	l.scene.t.Helper()
	return l.await(fmt.Sprint(messages, " parked messages"), func(state fleet.State) bool {
		return state.Parked == messages && state.BlockedKeys == blockedKeys
	})
}

func (l *lane) parked(query string) []wire.ParkedMessage {
	return fleet.Get[[]wire.ParkedMessage](l.scene.Client, "subscribers/"+l.Name+"/parked"+query)
}

func (l *lane) retryParked() { l.scene.Do("POST subscribers/"+l.Name+"/parked/retry", nil) }

func TestAFailingKeyIsParkedAndSurvivesStops(t *testing.T) {
	newScene(t, 1).onEach(traffic.Keeping, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 3).subscribe(hourly)
		l.Answer(failKeys(1))
		l.send(600)
		l.AwaitDelivered(400)
		state := l.awaitParked(200, 1)
		require.Len(t, state.Blocked, 1)
		assert.Equal(t, "HTTP 500", state.Blocked[0].LastAnswer)
		head := l.parked("?blocking=true")[0]

		for range 2 {
			s.Stop(l.Name)
			assert.EqualValues(t, 200, s.State(l.Name).Parked)
			s.Start(l.Name)
		}
		l.send(3)
		l.AwaitDelivered(402)
		l.awaitParked(201, 1)
		assert.Equal(t, head, l.parked("?limit=1")[0], "its attempts and its time are as they were")
		assert.Equal(t, 403, l.Tally().Calls)
		if l.Factory.Capabilities.Lag {
			l.await("a lag of the parked", func(state fleet.State) bool { return state.Lag != nil && *state.Lag == 201 })
		}

		l.Answer(nil)
		l.retryParked()
		assert.Zero(t, l.AwaitAll().Repeated)
		l.awaitParked(0, 0)
	})
}

func TestAStopStoresNoDeadLetterTwice(t *testing.T) {
	s := newScene(t, 1)
	s.onEach([]string{"jetstream", "kafka"}, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 51).subscribe(object{"retry": object{"onExhausted": "block"}})
		l.Answer(func(note traffic.Note) int {
			return map[bool]int{true: http.StatusInternalServerError, false: http.StatusBadRequest}[note.Key == 0]
		})
		l.send(51)
		for range 2 {
			l.await("the dead letters", func(state fleet.State) bool { return state.DeadLetters >= 50 })
			s.Stop(l.Name)
			s.Start(l.Name)
		}
		l.Answer(nil)
		l.retryParked()
		l.AwaitDelivered(1)
		l.awaitParked(0, 0)
		assert.Equal(t, 1, l.Tally().Delivered)
	})
	assert.Equal(t, 100, s.count("SELECT count(*) FROM dead_letters"))
}

func TestParkedMessagesFollowTheirPartitionAndOutliveAWorker(t *testing.T) {
	s := newScene(t, 2)
	l := s.plan("kafka", 120).subscribe(hourly)
	l.Answer(failKeys(60))
	l.send(600)
	l.awaitParked(300, 60)
	// Until its next report, the worker may also list messages that it had in memory.
	l.await("20 blocked messages, all parked", func(state fleet.State) bool {
		return len(state.Blocked) == 20 && !slices.ContainsFunc(state.Blocked, func(m wire.Blocked) bool { return m.Parked == 0 })
	})

	l.edit(2, l.config(hourly))
	fleet.Eventually(t, "lanes on both replicas", func() bool {
		return s.count("SELECT count(DISTINCT replica) FROM parking_lanes WHERE messages > 0") == 2
	})
	l.send(120)
	l.awaitParked(360, 60)
	assert.Zero(t, l.Tally().Repeated)

	s.owner(l.Name).Kill()
	l.Answer(nil)
	l.send(120)
	l.retryParked()
	l.AwaitAll()
	l.awaitParked(0, 0)
}

func TestAnOperatorManagesParkedMessages(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("jetstream", 4).subscribe(hourly)
	path := "subscribers/" + l.Name
	l.Answer(failKeys(3))
	l.send(12)
	l.awaitParked(9, 3)
	assert.Equal(t, 9, s.count("SELECT count(*) FROM reporting.parked_messages"))
	assert.Equal(t, 1, s.count("SELECT count(*) FROM subscribers WHERE 'feature:parking' = ANY (needs)"))

	head := l.parked("?key=0")[0]
	assert.JSONEq(t, `{"count": 1}`, string(s.Do("POST "+path+"/parked/retry", object{"ids": []int64{head.ID}})))
	fleet.Eventually(t, "a second attempt", func() bool {
		head = fleet.Get[wire.ParkedMessage](s.Client, fmt.Sprint(path, "/parked/", head.ID))
		return head.Attempts == 2
	})
	require.Len(t, head.AttemptLog, 2)
	assert.Equal(t, "HTTP 500", head.AttemptLog[1].Answer)
	assert.JSONEq(t, `{"key": 0, "n": 0}`, *head.Body)

	status, _, _ := s.Try("POST "+path+"/parked/skip", object{})
	assert.Equal(t, http.StatusBadRequest, status)
	assert.JSONEq(t, `{"count": 3}`, string(s.Do("POST "+path+"/parked/skip", object{"key": "0"})))
	l.awaitParked(6, 2)
	letters := fleet.Get[[]wire.DeadLetter](s.Client, path+"/dead-letters?cause=skipped")
	require.Len(t, letters, 3)
	assert.Equal(t, head.AttemptLog, letters[0].AttemptLog)

	s.Do("POST "+path+"/skip", object{"id": *l.parked("?key=1")[0].MessageID})
	l.awaitParked(5, 2)

	// With another key expression, the parked messages are keyed anew.
	l.edit(1, l.config(object{"key": `"customer-" + string(int(json.key))`, "retry": hourly["retry"]}))
	fleet.Eventually(t, "the new keys", func() bool { return len(l.parked("?key=customer-2")) == 3 })

	s.Do("POST "+path+"/seek", object{"position": "latest"})
	l.awaitParked(0, 0)
	assert.Equal(t, 5, s.count("SELECT count(*) FROM dead_letters WHERE cause = 'seek'"))
	assert.Zero(t, s.count("SELECT count(*) FROM subscribers WHERE 'feature:parking' = ANY (needs)"))

	s.AwaitPhase(l.Name, "running")
	l.send(4)
	l.awaitParked(3, 3)
	s.Stop(l.Name)
	s.Do("DELETE "+path, nil)
	assert.Len(t, l.parked(""), 3)
	s.Do("DELETE "+path+"?purge=true", nil)
	assert.Zero(t, s.count("SELECT count(*) FROM parked_messages"))
}

func TestAQuorumQueuesDeliveryLimitDeletesNothing(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("rabbitmq", 50)
	conn, err := amqp.Dial(l.Broker.URLWithCredentials())
	require.NoError(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	require.NoError(t, err)
	_, err = channel.QueueDelete(l.Name, false, false, false)
	require.NoError(t, err)
	_, err = channel.QueueDeclare(l.Name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 3})
	require.NoError(t, err)

	var calls atomic.Int64
	l.Answer(func(traffic.Note) int {
		calls.Add(1)
		return http.StatusServiceUnavailable
	})
	l.send(1000)
	s.Create(l.Name, l.config(nil))
	for round := range 6 {
		fleet.Eventually(t, "a call", func() bool { return calls.Load() > 0 })
		if round == 2 {
			s.owner(l.Name).Kill()
			calls.Store(0)
			s.addWorker()
			continue
		}
		s.Stop(l.Name)
		calls.Store(0)
		s.Do("POST subscribers/"+l.Name+"/start", nil)
	}
	l.Answer(nil)
	l.AwaitAll()
}
