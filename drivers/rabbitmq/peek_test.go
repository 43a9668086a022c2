package rabbitmq_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestAPeekListensAtTheExchangeAndLeavesAQuorumQueueAlone(t *testing.T) {
	onBothVersions(t, quorum, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		channel := admin(t, server)
		require.NoError(t, channel.ExchangeDeclare(s.Name, amqp.ExchangeFanout, true, false, false, false, nil))
		require.NoError(t, channel.QueueBind(s.Name, "", s.Name, false, nil))
		s.SubscribeTopic["exchange"] = object{"name": s.Name}
		s.Broker.Connection["exchange"] = s.Name
		s.Send(0, 3)
		delete(s.Broker.Connection, "exchange")

		for _, from := range []drivers.Position{"", drivers.Latest} {
			_, err := s.Worker().Peek(from, 1)
			require.ErrorIs(t, err, drivers.ErrCannotPeek, "it binds no queue unasked")
		}
		peek, end, err := s.PeekUnderTraffic("exchange", 3)
		require.NoError(t, err)
		assert.True(t, peek.Live)
		assert.Len(t, peek.Messages, 3)
		for _, msg := range s.Subscribe().Expect(0, end) {
			assert.Zero(t, msg.Receipt.Returns)
		}
	})
}

func TestAPeekBindsNoExchangeThatItWouldChange(t *testing.T) {
	t.Parallel()
	server := servers.RabbitMQ(t)
	s, channel := harness(server, nil).Scene(t, drivertest.Plain), admin(t, server)
	require.NoError(t, channel.ExchangeDeclare(s.Name+"passing", amqp.ExchangeTopic, true, true, false, false, nil))
	require.NoError(t, channel.ExchangeDeclare(s.Name+"diverting", amqp.ExchangeTopic, true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
	for _, name := range []string{"passing", "diverting"} {
		s.SubscribeTopic["exchange"] = object{"name": s.Name + name}
		_, err := s.Worker().Peek("exchange", 1)
		assert.ErrorIs(t, err, drivers.ErrCannotPeek, name)
	}
	s.SubscribeTopic["exchange"] = object{"name": s.Name + "missing"}
	_, err := s.Worker().Peek("exchange", 1)
	require.ErrorContains(t, err, "NOT_FOUND")
	assert.Error(t, channel.ExchangeDeclarePassive(s.Name+"missing", amqp.ExchangeTopic, true, false, false, false, nil), "a peek creates no exchange")
}
