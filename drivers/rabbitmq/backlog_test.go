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

func TestMessagesThatLeaveTheQueueUnreadAreAGap(t *testing.T) {
	for name, arguments := range map[string]amqp.Table{"classic": nil, "quorum": quorum} {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, arguments, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
				purge := func() {
					_, err := admin(t, server).QueuePurge(s.Name, false)
					require.NoError(t, err)
				}
				w := s.Worker()
				w.Subscription.Window = 2
				s.Send(0, 10)
				r := w.Subscribe()
				r.Ack(r.Expect(0, 1))
				r.Expect(1, 3)
				r.ExpectLag(7)
				r.Close(drivers.Moving)
				r = w.Subscribe()
				r.Expect(1, 3)
				r.ExpectLag(7)
				require.Empty(t, w.Gaps())

				purge()
				r.ExpectLag(0)
				assert.EqualValues(t, 7, w.Lost(), "while it runs")
				r.Close(drivers.Leaving)
				s.Eventually(func(t *assert.CollectT) {
					state, err := admin(s.T, server).QueueDeclarePassive(s.Name, false, false, false, false, nil)
					require.NoError(t, err)
					assert.Equal(t, 2, state.Messages)
				})
				purge()
				w.Subscribe().Close(drivers.Leaving)
				w.Subscribe()
				assert.EqualValues(t, 9, w.Lost(), "and, once, while it is stopped")
			})
		})
	}
}

func TestTransientMessagesThatARestartTookAreAGap(t *testing.T) {
	t.Parallel()
	server := servers.NewRabbitMQ(t)
	s := harness(server, nil).Scene(t, drivertest.Plain)
	w := s.Worker()
	w.Subscription.Window = 2
	for range 5 {
		require.NoError(t, admin(t, server).Publish("", s.Name, false, false, amqp.Publishing{DeliveryMode: amqp.Transient}))
	}
	s.Send(0, 1)
	r := w.Subscribe()
	r.Take(2)
	r.ExpectLag(4)
	server.Restart(t)
	require.Error(t, r.Failure())
	r.Abandon()
	w.Resubscribe().Expect(0, 1)
	assert.EqualValues(t, 5, w.Lost())
}
