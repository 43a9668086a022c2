package rabbitmq_test

import (
	"context"
	"encoding/json"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/drivers/rabbitmq"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestCreatedQuorumQueueHasNoDeliveryLimit(t *testing.T) {
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, _ *servers.RabbitMQBroker) {
		s.PublishTo = s.Name + "q"
		s.SubscribeTopic["queue"] = object{"name": s.PublishTo, "type": "quorum"}
		s.Subscribe().Close(drivers.Leaving)
		s.Send(0, 3)
		for stops := range int32(23) {
			r := s.Subscribe()
			s.Send(3, 4)
			assert.Equal(t, stops, r.Expect(0, 3)[0].Receipt.Returns)
			r.Close(drivers.Leaving)
		}
	})
}

func TestQuorumQueueThatWasDeclaredWithoutALimitOpens(t *testing.T) {
	onBothVersions(t, quorum, func(_ *testing.T, s *drivertest.Scene, _ *servers.RabbitMQBroker) {
		s.SubscribeTopic["queue"] = object{"name": s.Name, "type": "quorum"}
		s.Send(0, 3)
		s.Subscribe().Expect(0, 3)
	})
}

func TestQueueOfTheDefaultTypeIsCreatedAndOpensAgain(t *testing.T) {
	onBothVersions(t, nil, func(_ *testing.T, s *drivertest.Scene, _ *servers.RabbitMQBroker) {
		s.PublishTo = s.Name + "q"
		s.SubscribeTopic["queue"] = object{"name": s.PublishTo, "arguments": object{"x-max-length": 100}}
		s.Subscribe().Close(drivers.Leaving)
		s.Send(0, 3)
		s.Subscribe().Expect(0, 3)
	})
}

func TestOlderWorkersLeaveQueuesThatTheyWouldDeclareDifferently(t *testing.T) {
	for members, want := range map[string]int{
		`"type": "quorum"`:                                    2,
		`"arguments": {"x-queue-type": "quorum"}`:             2,
		`"arguments": {"x-max-length": 9}`:                    2,
		`"durable": true`:                                     1,
		`"type": "quorum", "declarePassive": true`:            1,
		`"type": "classic", "arguments": {"x-max-length": 9}`: 1,
		`"autoDelete": true`:                                  1,
	} {
		document := []byte(`{"subscribeTopic": {"queue": {"name": "q", ` + members + `}}}`)
		var value any
		require.NoError(t, json.Unmarshal(document, &value))
		config := rabbitmq.Factory.NewConfig()
		require.NoError(t, setting.Decode(document, config))
		assert.Equal(t, want, setting.VersionOf(value, config), members)
	}
}

func TestStreamIsRefused(t *testing.T) {
	onBothVersions(t, amqp.Table{"x-queue-type": "stream"}, func(t *testing.T, s *drivertest.Scene, _ *servers.RabbitMQBroker) {
		for _, ordered := range []bool{true, false} {
			w := s.Worker()
			w.Subscription.Ordered = ordered
			_, err := w.TrySubscribe()
			drivertest.RequireFatal(t, err, "is a stream")
		}
		_, err := s.Worker().Probe()
		drivertest.RequireFatal(t, err, "is a stream")
	})
}

func TestWildcardOnADirectExchangeIsRefused(t *testing.T) {
	for _, bindings := range [][]object{{}, {{"routingKey": "#"}}, {{"routingKey": "order.*"}}, {{"routingKey": "order.#"}}} {
		err := drivertest.Decode(object{"subscribeTopic": object{
			"queue": object{"name": "q"}, "exchange": object{"name": "x", "type": "direct"}, "bindings": bindings,
		}}, rabbitmq.Factory.NewConfig())
		assert.ErrorContains(t, err, "subscribeTopic.bindings")
	}
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		require.NoError(t, admin(t, server).ExchangeDeclare(s.Name, "direct", false, false, false, false, nil))
		alternate := amqp.Table{"alternate-exchange": "amq.fanout"}
		require.NoError(t, admin(t, server).ExchangeDeclare(s.Name+"a", "direct", true, false, false, false, alternate))
		require.NoError(t, admin(t, server).ExchangeDeclare(s.Name+"t", "topic", true, false, false, false, alternate))
		for _, exchange := range []string{s.Name, s.Name + "a", "amq.direct"} {
			s.SubscribeTopic["exchange"] = object{"name": exchange}
			_, err := s.Worker().TrySubscribe()
			drivertest.RequireFatal(t, err, "subscribeTopic.bindings")
			_, err = s.Worker().Probe()
			drivertest.RequireFatal(t, err, "subscribeTopic.bindings")
		}
		s.SubscribeTopic["bindings"] = []object{{"routingKey": "*.created"}}
		_, err := s.Worker().TrySubscribe()
		drivertest.RequireFatal(t, err, "*.created")
		s.SubscribeTopic["bindings"] = []object{{"routingKey": "c#.jobs"}}
		s.Subscribe().Close(drivers.Leaving)

		delete(s.SubscribeTopic, "bindings")
		for _, exchange := range []string{"amq.fanout", "amq.headers", s.Name + "t"} {
			s.SubscribeTopic["exchange"] = object{"name": exchange}
			s.Subscribe().Close(drivers.Leaving)
		}
	})
}

func TestQueueThatIsGoneIsAGap(t *testing.T) {
	s, channel := scene(t, nil)
	w := s.Worker()
	w.Subscribe().Close(drivers.Leaving)
	s.SubscribeTopic["queue"] = object{"name": s.Name + "q"}
	w.Subscribe().Close(drivers.Leaving)
	require.Empty(t, w.Gaps(), "a queue that is new loses nothing")

	_, err := channel.QueueDelete(s.Name+"q", false, false, false)
	require.NoError(t, err)
	heir := s.Worker()
	heir.Subscribe().Close(drivers.Leaving)
	heir.Subscribe()
	require.Len(t, heir.Gaps(), 1)
	assert.Contains(t, heir.Gaps()[0].Cause, "was deleted")
}

func TestLagIsNotGuessedWhileMessagesAreUnread(t *testing.T) {
	s, _ := scene(t, nil)
	for range 20 {
		s.Publish(message.Message{Body: make([]byte, 100<<10)})
	}
	w := s.Worker()
	w.Subscription.BufferBytes = 200 << 10
	r := w.Subscribe()
	r.Take(1)
	s.Eventually(func(t *assert.CollectT) {
		s.Do(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, drivertest.Patience/20)
			defer cancel()
			lag, err := r.Consumer.(drivers.Lagger).Lag(ctx)
			assert.ErrorIs(t, err, drivers.ErrLagUnknown, "the lag is given as %d of 19", lag)
		})
	})
	r.Take(18)
	r.ExpectLag(1)
}

func TestLagOfAQueueWithoutALeaderIsUnknown(t *testing.T) {
	onBothVersions(t, quorum, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		s.Send(0, 50)
		w := s.Worker()
		w.Subscription.Window = 1
		r := w.Subscribe()
		r.Take(1)
		r.ExpectLag(49)
		member := "(quorum_queues, {'%2F_" + s.Name + "', node()})."
		server.Control(t, "eval", "ok = ra:stop_server"+member)
		defer server.Control(t, "eval", "ok = ra:restart_server"+member)
		s.Do(func(ctx context.Context) {
			lag, err := r.Consumer.(drivers.Lagger).Lag(ctx)
			assert.ErrorIs(t, err, drivers.ErrLagUnknown, "the lag is given as %d of 49", lag)
		})
	})
}
