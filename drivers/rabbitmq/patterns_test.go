package rabbitmq_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestAPatternOnAnExchangeOfUnknownTypeIsAWarningUntilItMatches(t *testing.T) {
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		// The user is named like its queue, and may configure nothing else.
		server.Control(t, "eval", fmt.Sprintf(`ok = rabbit_auth_backend_internal:add_user(<<%[1]q>>, <<%[2]q>>, <<"test">>),
			rabbit_auth_backend_internal:set_permissions(<<%[1]q>>, <<"/">>, <<"^%[1]s$">>, <<".*">>, <<".*">>, <<"test">>).`, s.Name, server.Password))
		channel := admin(t, server)
		subscribe := func(exchange string) (*drivertest.Reader, drivers.Warner) {
			s.SubscribeTopic["bindings"] = []object{{"exchange": exchange, "routingKey": "orders.*"}, {"exchange": exchange, "routingKey": "refunds"}}
			w := s.Worker()
			w.Connection["username"] = s.Name
			r := w.Subscribe()
			return r, r.Consumer.(drivers.Warner)
		}
		for _, kind := range []string{amqp.ExchangeDirect, amqp.ExchangeTopic} {
			exchange := s.Name + kind
			require.NoError(t, channel.ExchangeDeclare(exchange, kind, true, false, false, false, nil))
			r, warner := subscribe(exchange)
			require.NoError(t, channel.Publish(exchange, "refunds", false, false, amqp.Publishing{}))
			r.Ack(r.Take(1))
			assert.Contains(t, warner.Warning(), exchange, "a plain routing key proves nothing")
			if kind == amqp.ExchangeTopic {
				require.NoError(t, channel.Publish(exchange, "orders.created", false, false, amqp.Publishing{}))
				r.Ack(r.Take(1))
				assert.Empty(t, warner.Warning())
			}
			r.Close(drivers.Leaving)
		}
		_, warner := subscribe("amq.topic")
		assert.Empty(t, warner.Warning(), "the broker's own exchanges have known types")
	})
}
