package worker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
	"subfleet/worker"
)

// hurried measures load ten times as often as usual.
func hurried(options *worker.Options) { options.LoadWindow = 500 * time.Millisecond }

func (s *scene) encode(document fleet.Object) []byte {
	encoded, err := json.Marshal(document)
	require.NoError(s.t, err)
	return encoded
}

// sharedConfig allows several replicas. Kafka keeps its order with them.
func (s *scene) sharedConfig(delivery fleet.Object) fleet.Object {
	switch s.stream.Factory.ID {
	case "kafka":
		return s.stream.Config(s.URL, delivery)
	case "mqtt5":
		s.stream.Topic["shared"] = true
	case "stan":
		s.stream.Topic["queueGroup"] = "all"
	}
	delivery["ordering"] = "none"
	return s.stream.Config(s.URL, delivery)
}

func (s *scene) create(document fleet.Object) {
	if document["id"] == nil {
		document["id"] = s.stream.Name
	}
	_, err := s.catalog.CreateSubscriber(s.t.Context(), "test", s.encode(document))
	require.NoError(s.t, err)
}

// awaitReplicas waits until exactly that many run with the present settings, and all know it.
func (s *scene) awaitReplicas(n int) {
	s.t.Helper()
	fleet.Eventually(s.t, fmt.Sprint(n, " replicas"), func() bool {
		return s.count(fmt.Sprintf(`SELECT (count(*) = %[1]d AND count(*) FILTER (
				WHERE wanted AND phase = 'running' AND generation = wanted_generation AND rescale_to IS NULL) = %[1]d)::integer
			FROM claims WHERE wanted OR worker_id IS NOT NULL`, n)) == 1
	})
}

func (s *scene) scale(n int) {
	s.t.Helper()
	require.NoError(s.t, s.catalog.Scale(s.t.Context(), "test", s.stream.Name, n))
	s.awaitReplicas(n)
}

func slowly(pause time.Duration) func(traffic.Note) int {
	return func(traffic.Note) int {
		time.Sleep(pause)
		return http.StatusOK
	}
}

func TestScalingUnderTrafficLosesAndRepeatsNothingAndRestartsNobody(t *testing.T) {
	t.Parallel()
	for _, factory := range []string{"jetstream", "nats", "mqtt5", "redis-streams", "kafka", "rabbitmq", "stan"} {
		t.Run(factory, func(t *testing.T) {
			s := newSceneOn(t, factory)
			s.Answer(slowly(5 * time.Millisecond))
			s.addWorker("only")
			s.create(fleet.Object{"config": s.sharedConfig(fleet.Object{})})
			s.awaitReplicas(1)
			var stopSending func()
			// Five is more than the Kafka topic has partitions.
			for _, replicas := range []int{5, 1, 2} {
				if stopSending == nil && factory != "nats" {
					stopSending = s.SendSteadily(s.stream, 100)
				}
				s.scale(replicas)
				// On core NATS, a message that comes just as a lone replica joins the queue group may come twice.
				if stopSending == nil {
					stopSending = s.SendSteadily(s.stream, 100)
				}
				s.AwaitEveryKey()
			}
			stopSending()
			fleet.Eventually(t, "every message", func() bool { return s.Tally().Missing == 0 })
			tally := s.Tally()
			assert.Zero(t, tally.Repeated)
			if factory == "kafka" {
				assert.Zero(t, tally.OutOfOrder)
			}
			assert.Equal(t, 1, s.count("SELECT epoch FROM claims WHERE replica = 0"))
			assert.Zero(t, s.count("SELECT count(*) FROM state_history WHERE replica = 0 AND phase NOT IN ('starting', 'running')"))
			state := s.await("the counts", func(state wire.State) bool { return state.Delivered == int64(tally.Delivered) })
			assert.Zero(t, state.Gaps)
		})
	}
}

func TestARemovedReplicaFinishesWhatItsBrokerDoesNotKeep(t *testing.T) {
	s := newSceneOn(t, "nats")
	s.addWorker("only")
	s.Answer(slowly(200 * time.Millisecond))
	s.create(fleet.Object{"replicas": 2, "config": s.sharedConfig(fleet.Object{"concurrency": 1, "drainTimeout": "5s"})})
	s.awaitReplicas(2)
	// Each replica needs twice its drainTimeout for its half.
	s.MustSend(s.stream, 100)
	s.scale(1)
	tally, _ := s.Check(fleet.Patience)
	assert.Zero(t, tally.Missing)
}

func TestTheLagCountsWhatEveryReplicaHasFetched(t *testing.T) {
	t.Parallel()
	for _, factory := range []string{"redis-streams", "jetstream"} {
		t.Run(factory, func(t *testing.T) {
			s := newSceneOn(t, factory)
			s.addWorker("only")
			release := make(chan struct{})
			defer close(release)
			s.Answer(func(traffic.Note) int {
				<-release
				return http.StatusOK
			})
			s.create(fleet.Object{"replicas": 3, "maxReplicas": 4, "config": s.sharedConfig(fleet.Object{"concurrency": 1, "timeout": "10m"})})
			s.awaitReplicas(3)
			s.MustSend(s.stream, 400)
			// A lag that was asked for in the middle of the fetching may be right by chance.
			time.Sleep(2 * time.Second)
			s.await("the whole lag", func(state wire.State) bool { return state.Lag != nil && *state.Lag == 400 })
		})
	}
}

func TestTheRateLimitIsDividedAnewAmongTheReplicas(t *testing.T) {
	s := newScene(t)
	s.addWorker("only")
	s.create(fleet.Object{"config": s.sharedConfig(fleet.Object{"rateLimit": 200})})
	s.awaitReplicas(1)
	s.scale(4)
	began := time.Now()
	// Each replica fetches up to 1,024, so all of them get some.
	s.MustSend(s.stream, 5000)
	s.AwaitDelivered(500)
	delivered := s.Tally().Delivered
	// A slow machine only lowers the rate.
	assert.Less(t, float64(delivered), 200*time.Since(began).Seconds()+40)
}

// parkOnEveryReplica has three replicas park messages of one key, and returns how many were sent.
func (s *scene) parkOnEveryReplica(mended *atomic.Bool, succeeded func(traffic.Note)) (sent int) {
	s.Answer(func(note traffic.Note) int {
		if note.Key == 0 && !mended.Load() {
			return http.StatusInternalServerError
		}
		succeeded(note)
		return http.StatusOK
	})
	s.addWorker("only")
	s.create(fleet.Object{"replicas": 3, "config": s.sharedConfig(fleet.Object{"retry": fleet.Object{"schedule": []string{"1h"}}})})
	s.awaitReplicas(3)
	fleet.Eventually(s.t, "parked messages in every lane", func() bool {
		s.MustSend(s.stream, 20)
		sent += 20
		s.await("their parking", func(state wire.State) bool { return state.Parked == int64(sent/4) })
		return s.count("SELECT count(*) FROM parking_lanes WHERE messages > 0") == 3
	})
	return sent
}

func (s *scene) retryParked() {
	_, err := s.catalog.RetryParked(s.t.Context(), "test", s.stream.Name, wire.ParkedRequest{})
	require.NoError(s.t, err)
}

func TestWhatRemovedReplicasParkedIsPutInOrderWhenAnEditTurnsOrderOn(t *testing.T) {
	s := newScene(t)
	var mended atomic.Bool
	var mu sync.Mutex
	var numbers []int
	sent := s.parkOnEveryReplica(&mended, func(note traffic.Note) {
		mu.Lock()
		defer mu.Unlock()
		if note.Key == 0 {
			numbers = append(numbers, note.Number)
		}
	})
	ordered := fleet.Object{"config": s.stream.Config(s.URL, fleet.Object{"retry": fleet.Object{"schedule": []string{"1h"}}})}
	require.NoError(t, s.catalog.UpdateSubscriber(t.Context(), "test", s.stream.Name, s.encode(ordered), catalog.UpdateOptions{Restart: true}))
	s.awaitReplicas(1)
	mended.Store(true)
	s.MustSend(s.stream, 20)
	s.retryParked()
	s.AwaitDelivered(sent + 20)
	mu.Lock()
	defer mu.Unlock()
	assert.True(t, slices.IsSorted(numbers), "%v", numbers)
	s.await("nothing parked", func(state wire.State) bool { return state.Parked == 0 && state.BlockedKeys == 0 })
	assert.Zero(t, s.count("SELECT sum(bytes)::integer FROM parking_lanes"))
}

func TestWhatARemovedReplicaParkedIsDeliveredByOneThatStays(t *testing.T) {
	s := newScene(t)
	var mended atomic.Bool
	sent := s.parkOnEveryReplica(&mended, func(traffic.Note) {})
	s.scale(1)
	mended.Store(true)
	s.retryParked()
	s.AwaitDelivered(sent)
	s.scale(3)
	assert.Zero(t, s.Tally().Repeated)
	assert.Equal(t, 1, s.count("SELECT epoch FROM claims WHERE replica = 0"))
}

func TestReplicasComeWithABacklogAndGoWhenIdleButNotForAnOutage(t *testing.T) {
	s := newScene(t)
	s.addWorker("only", hurried)
	s.Answer(func(traffic.Note) int { return http.StatusServiceUnavailable })
	s.create(fleet.Object{"maxReplicas": 3, "config": s.sharedConfig(fleet.Object{"concurrency": 1})})
	s.awaitReplicas(1)
	s.MustSend(s.stream, 5000)
	s.await("the outage", func(state wire.State) bool { return state.ReasonCode == wire.ReasonHandlerUnavailable })
	stopSending := s.SendSteadily(s.stream, 100)
	// That is six windows, and two would be enough to add replicas.
	time.Sleep(3 * time.Second)
	require.Equal(t, 1, s.count("SELECT replicas FROM subscribers"))

	s.Answer(slowly(30 * time.Millisecond))
	s.awaitReplicas(3)
	stopSending()
	s.Answer(nil)
	// There is no order to keep, so only the tally counts.
	tally, _ := s.Check(fleet.Patience)
	require.Zero(t, tally.Missing)
	s.awaitReplicas(1)
	assert.Zero(t, s.Tally().Repeated)
	assert.Equal(t, 1, s.count("SELECT epoch FROM claims WHERE replica = 0"))
	assert.GreaterOrEqual(t, s.count("SELECT count(*) FROM audit_log WHERE action = 'scale' AND actor = 'worker:only' AND after ? 'reason'"), 3)
}

func TestAddedReplicasShareABacklogThoughSomeMessagesKeepFailing(t *testing.T) {
	s := newSceneOn(t, "redis-streams")
	s.addWorker("only", hurried)
	s.Answer(func(note traffic.Note) int {
		if note.Number%20 == 1 {
			return http.StatusInternalServerError
		}
		return slowly(150 * time.Millisecond)(note)
	})
	// An ordinary window would hold them all, and one replica needs a minute for them.
	s.MustSend(s.stream, 800)
	s.create(fleet.Object{"maxReplicas": 2, "config": s.sharedConfig(fleet.Object{"concurrency": 2, "retry": fleet.Object{"backoff": "10ms"}})})
	fleet.Eventually(t, "a second replica that delivers", func() bool {
		return s.count("SELECT count(*) FROM filter_counts WHERE replica = 1 AND passed > 0") == 1
	})
	s.Answer(nil)
}

func TestAutomaticScalingKeepsToTheDocumentAndTheNamespace(t *testing.T) {
	s := newScene(t)
	_, err := s.catalog.PutNamespace(t.Context(), "test", "blue", []byte(`{"allow": {"destinations": ["127.0.0.1"]}, "limits": {"replicas": 7}}`), nil)
	require.NoError(t, err)
	config := s.sharedConfig(fleet.Object{})
	for id, document := range map[string]fleet.Object{"a": {"replicas": 2, "maxReplicas": 4}, "b": {"maxReplicas": 9}, "fixed": {}} {
		document["id"], document["config"] = id, config
		_, err = s.catalog.CreateSubscriber(auth.WithCaller(t.Context(), auth.Caller{Namespace: "blue"}), "test", s.encode(document))
		require.NoError(t, err)
	}
	ask := func(id string, replicas int) int {
		return s.count(fmt.Sprintf("SELECT autoscale(id, generation, replicas, %d, 'w', '') FROM subscribers WHERE id = 'blue/%s'", replicas, id))
	}
	assert.Equal(t, []int{1, 4, 2, 0, 2, 4}, []int{ask("fixed", 2), ask("a", 8), ask("b", 9), ask("b", 9), ask("a", 1), ask("b", 9)})
	assert.Equal(t, 2, s.count("SELECT autoscale(id, generation - 1, replicas, 1, 'w', '') / 2 FROM subscribers WHERE id = 'blue/b'"), "a former owner is not heard")
	assert.Equal(t, 7, s.count("SELECT count(*) FROM claims WHERE wanted"))
}

func TestASubscriberThatItsNamespaceHoldsBackSaysSo(t *testing.T) {
	s := newScene(t)
	allow := func(replicas int) {
		document := fmt.Appendf(nil, `{"allow": {"destinations": ["127.0.0.1"]}, "limits": {"replicas": %d}}`, replicas)
		_, err := s.catalog.PutNamespace(t.Context(), "test", "blue", document, nil)
		require.NoError(t, err)
	}
	allow(2)
	s.addWorker("only", hurried)
	s.Answer(slowly(100 * time.Millisecond))
	s.MustSend(s.stream, 5000)
	document := fleet.Object{"id": "a", "maxReplicas": 3, "config": s.sharedConfig(fleet.Object{"concurrency": 1})}
	_, err := s.catalog.CreateSubscriber(auth.WithCaller(t.Context(), auth.Caller{Namespace: "blue"}), "test", s.encode(document))
	require.NoError(t, err)
	state := s.await("the limit", func(state wire.State) bool { return state.ReasonCode == wire.ReasonReplicaLimit })
	assert.Contains(t, state.Reason, "limits.replicas")
	s.awaitReplicas(2)

	allow(3)
	s.awaitReplicas(3)
	s.await("no reason", func(state wire.State) bool { return state.ReasonCode == "" })
	s.Answer(nil)
}
