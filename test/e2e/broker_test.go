package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

var allBrokers = slices.Concat(traffic.Keeping, traffic.Lossy)

func TestKeysKeepTheirOrderAndRunInParallelThroughFailures(t *testing.T) {
	newScene(t, 1).onEach(allBrokers, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 50).subscribe(object{"retry": object{"backoff": "2ms", "maxAttempts": 100}})
		l.Answer(func(note traffic.Note) int {
			if unhurried(note); rand.N(10) == 0 {
				return http.StatusInternalServerError
			}
			return http.StatusOK
		})
		l.send(50 * map[bool]int{true: 200, false: 30}[factory == "kafka"])
		tally := l.AwaitAll()
		assert.Zero(t, tally.Overlaps+tally.Repeated)
		assert.Greater(t, tally.MostInFlight, 5)
		assert.Equal(t, slices.Contains(traffic.Lossy, factory), s.State(l.Name).Warning != "", "the state says if the broker keeps nothing")
	})
}

func TestAHandlerSlowerThanEveryBrokerDeadlineCausesNoRepeat(t *testing.T) {
	newScene(t, 1).onEach(traffic.Keeping, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 2)
		switch factory {
		case "kafka":
			l.Topic["sessionTimeout"], l.Topic["rebalanceTimeout"] = "8s", "2s"
		case "jetstream":
			l.Topic["ackWait"] = "3s"
		case "redis-streams":
			l.Topic["claimAfter"] = "3s"
		}
		config := l.config(nil)
		if strings.HasPrefix(factory, "mqtt") {
			config["brokerConfig"].(object)["brokerConnection"].(object)["keepAlive"] = "5s"
		}
		s.Create(l.Name, config)
		s.AwaitPhase(l.Name, "running")
		changes := fmt.Sprintf("SELECT count(*) FROM reporting.state_history WHERE subscriber_id = '%s' AND phase = 'retrying'", l.Name)
		before := s.count(changes)
		l.Answer(func(note traffic.Note) int {
			if note.Number == 0 {
				time.Sleep(11 * time.Second)
			}
			return http.StatusOK
		})
		l.send(1200)
		assert.Zero(t, l.AwaitAll().Repeated)
		assert.Equal(t, before, s.count(changes), "it reconnected")
	})
}

func TestABrokerThatIsDownAtFirstIsWaitedFor(t *testing.T) {
	s := newScene(t, 1)
	s.onEach(allBrokers, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 2)
		path := l.Broker.Proxy(t)
		path.Refuse()
		l.Stream.URL = path.URL
		s.Create(l.Name, l.config(nil))
		state := s.AwaitPhase(l.Name, "retrying")
		assert.Equal(t, []int{2, 25}, []int{state.Code, state.InternalCode})
		assert.Less(t, state.ErrorCode, -400)
		assert.Contains(t, state.ErrorMessage, path.Addr)

		s.Create(l.Name+"-strict", l.config(object{"onConnectionError": "stop"}))
		strict := s.AwaitPhase(l.Name+"-strict", "failed")
		assert.Equal(t, []int{1, 25, state.ErrorCode}, []int{strict.Code, strict.InternalCode, strict.ErrorCode})

		path.Restore(t)
		assert.Zero(t, s.AwaitPhase(l.Name, "running").ErrorCode)
		l.send(10)
		l.AwaitAll()
		if slices.Contains(traffic.Lossy, factory) {
			path.Cut()
			l.await("a counted gap", func(state fleet.State) bool { return state.Gaps > 0 && state.Phase == "running" })
		}
	})
	assert.Less(t, strings.Count(s.workers[0].Log(), "subscriber is retrying"), 4*len(allBrokers), "the log is paced")
	assert.Equal(t, len(allBrokers), s.count("SELECT count(*) FROM reporting.audit_log WHERE actor = 'worker:worker-0' AND action = 'stop'"))
}

func kafkaAdmin(t *testing.T) *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(servers.Kafka(t).OpenAddr))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func jetStreamOf(t *testing.T, l *lane) jetstream.JetStream {
	conn, err := nats.Connect(l.Broker.URLWithCredentials())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func redisOf(t *testing.T, l *lane) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: l.Broker.Addr, Username: l.Broker.Username, Password: l.Broker.Password})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestConsumptionResumesAfterTheBrokerRemovesItsPart(t *testing.T) {
	newScene(t, 1).onEach([]string{"rabbitmq", "jetstream", "redis-streams"}, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 2).subscribe(nil)
		l.send(10)
		l.AwaitAll()
		switch factory {
		case "rabbitmq":
			conn, err := amqp.Dial(l.Broker.URLWithCredentials())
			require.NoError(t, err)
			defer conn.Close()
			channel, err := conn.Channel()
			require.NoError(t, err)
			_, err = channel.QueueDelete(l.Name, false, false, false)
			require.NoError(t, err)
			l.await("the code of a missing queue", func(state fleet.State) bool { return state.ErrorCode == -404 })
			l.Create()
		case "jetstream":
			require.NoError(t, jetStreamOf(t, l).DeleteConsumer(t.Context(), l.Name, "subfleet-"+l.Name))
		default:
			require.NoError(t, redisOf(t, l).XGroupDestroy(t.Context(), l.Name, "subfleet-"+l.Name).Err())
		}
		l.send(10)
		l.AwaitAll()
		s.AwaitPhase(l.Name, "running")
	})
}

func TestMessagesLostToRetentionAreReported(t *testing.T) {
	newScene(t, 1).onEach([]string{"kafka", "jetstream", "redis-streams"}, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 1).subscribe(nil)
		l.send(5)
		l.AwaitAll()
		s.Stop(l.Name)
		l.send(20)
		switch factory {
		case "kafka":
			ends, err := kafkaAdmin(t).ListEndOffsets(t.Context(), l.Name)
			require.NoError(t, err)
			_, err = kafkaAdmin(t).DeleteRecords(t.Context(), ends.Offsets())
			require.NoError(t, err)
		case "jetstream":
			_, err := jetStreamOf(t, l).UpdateStream(t.Context(), jetstream.StreamConfig{Name: l.Name, Subjects: []string{l.Name}, MaxMsgs: 5})
			require.NoError(t, err)
		default:
			require.NoError(t, redisOf(t, l).XTrimMaxLen(t.Context(), l.Name, 0).Err())
		}
		l.send(5)
		s.Start(l.Name)
		l.AwaitDelivered(10)
		state := l.await("the gap", func(state fleet.State) bool { return state.Gaps > 0 && state.Warning != "" })
		assert.EqualValues(t, 20, state.Gaps)
	})
}

func TestRedisShowsNoFalseLagOrGapAfterItsRestart(t *testing.T) {
	s := newScene(t, 1)
	broker := servers.NewRedis(t)
	l := (&lane{traffic.NewStream(t, "redis-streams", broker), traffic.NewLedger(t, 10), s}).subscribe(nil)
	l.send(100)
	l.AwaitAll()
	s.Stop(l.Name)
	require.NoError(t, redisOf(t, l).XTrimMaxLen(t.Context(), l.Name, 50).Err())
	broker.Restart(t)
	s.Start(l.Name)
	l.send(10)
	assert.Zero(t, l.AwaitAll().Repeated)
	state := l.await("no lag", func(state fleet.State) bool { return state.Delivered == 110 && state.Lag != nil && *state.Lag == 0 })
	assert.Zero(t, state.Gaps)
}

func TestAFilterThatDropsEverythingStillEmptiesTheBacklog(t *testing.T) {
	newScene(t, 1).onEach(traffic.Keeping, func(t *testing.T, s *scene, factory string) {
		messages := map[bool]int{true: 100_000, false: 2000}[factory == "kafka"]
		l := s.plan(factory, 2000).subscribe(object{"filter": "json.n < 0", "batch": object{"maxWait": "1h"}})
		l.send(messages)
		l.await("all to be filtered", func(state fleet.State) bool { return state.Filtered == int64(messages) })
		l.awaitNoLag()
		assert.Zero(t, l.Tally().Calls)
	})
}

func TestValidationTestsTheConnectionFromAWorker(t *testing.T) {
	newScene(t, 1).onEach(allBrokers, func(t *testing.T, s *scene, factory string) {
		l := s.plan(factory, 1)
		config := l.config(nil)
		assert.Contains(t, string(s.Do("POST subscribers/validate?connect=true", object{"id": l.Name, "config": config})), `"position"`)

		config["brokerConfig"].(object)["brokerConnection"].(object)["password"] = "not-the-password"
		_, answer, err := s.Try("POST subscribers/validate?connect=true", object{"id": l.Name, "config": config})
		require.NoError(t, err)
		assert.Regexp(t, `-40\d`, string(answer))
		assert.NotContains(t, string(answer), "not-the-password")
	})
}
