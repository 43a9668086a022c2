package rabbitmq_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestASuccessorGetsTheBacklogInOrder(t *testing.T) {
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, _ *servers.RabbitMQBroker) {
		s.SubscribeTopic["consumerPrefetchCount"] = 3
		for name, queue := range map[string]object{"autoDelete": {"autoDelete": true}, "transient": {"durable": false}} {
			s.PublishTo = s.Name + name
			queue["name"], s.SubscribeTopic["queue"] = s.PublishTo, queue
			w := s.Worker()
			w.Subscription.Relayed = true
			r := w.Subscribe()
			s.Send(0, 9)
			// Each successor is succeeded in turn, the last with an empty queue.
			for first := 0; first < 9; first += 3 {
				held := r.Expect(first, first+3)
				former := r.Consumer.(drivers.Runner)
				// With no time to wait, it only stops taking messages.
				ended, end := context.WithCancel(t.Context())
				end()
				require.Error(t, former.Withdraw(ended))
				r.Ack(held)
				s.Do(func(ctx context.Context) {
					next, err := w.Config().(drivers.Relayer).Legs(w.Subscription)[0](ctx, w.Subscription)
					require.NoError(t, err)
					next.(drivers.Successor).TakeOver(ctx, former, func() { require.NoError(t, former.Close(ctx, drivers.Moving)) })
					r.Consumer = next
				})
			}
			s.Send(9, 12)
			r.Ack(r.Expect(9, 12))
			r.Close(drivers.Leaving)
		}
	})
}
