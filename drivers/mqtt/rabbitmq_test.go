package mqtt

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

// onRabbitMQ moves a harness to the MQTT plugin of RabbitMQ 4.
func onRabbitMQ(h drivertest.Harness) drivertest.Harness {
	h.Broker = func(t *testing.T, need drivertest.Need) drivertest.Broker {
		if need == drivertest.Restartable {
			return brokerOn(t, servers.NewRabbitMQ4(t).MQTT, need)
		}
		return brokerOn(t, servers.RabbitMQ4(t).MQTT, need)
	}
	return h
}

func TestConformanceOnRabbitMQ(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) { drivertest.Run(t, onRabbitMQ(h)) })
}

func TestFilterThatRabbitMQRewrites(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := onRabbitMQ(h).Scene(t, drivertest.Plain)
		// The removed filter matches the rewritten topics too.
		s.SubscribeTopic["topics"] = []string{s.Name + "/#"}
		s.Subscribe().Close(drivers.Leaving)
		s.SubscribeTopic["topics"], s.PublishTo = []string{s.Name + "/spBv1.0/#"}, s.Name+"/spBv1.0/plant/NDATA"
		w := s.Worker()
		for first := 0; first < 20; first += 10 {
			s.Send(first, first+10)
			r := w.Subscribe()
			r.Ack(r.Expect(first, first+10))
			r.Close(drivers.Leaving)
		}
		assert.Empty(t, w.Gaps())
	})
}

func TestShortenedSessionExpiryIsReportedOnce(t *testing.T) {
	t.Parallel()
	s := onRabbitMQ(harness(Factory5)).Scene(t, drivertest.Plain)
	w := s.Worker()
	w.Subscribe().Close(drivers.Moving)
	w.Subscribe().Close(drivers.Moving)
	require.Len(t, w.Gaps(), 1)
	assert.Contains(t, w.Gaps()[0].Cause, "only 24h0m0s")

	s.SubscribeTopic["sessionExpiry"] = "24h"
	accepting := s.Worker()
	accepting.Subscription.Subscriber += "2"
	accepting.Subscription.Notes = new(drivertest.Notes)
	accepting.Subscribe()
	assert.Empty(t, accepting.Gaps())
}

func TestSharedFiltersAreRefusedOnRabbitMQ(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := onRabbitMQ(h).Scene(t, drivertest.Plain)
		s.SubscribeTopic["shared"] = true
		_, err := s.Worker().TrySubscribe()
		drivertest.RequireFatal(t, err, "no shared subscriptions")
		_, err = s.Worker().Probe()
		drivertest.RequireFatal(t, err, "no shared subscriptions")
	})
}
