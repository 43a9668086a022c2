package mqtt

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestARemovedReplicasSessionIsFoundThoughALowerOneNeverConnected(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["shared"] = true
		replica(s, 0, 3).Close(drivers.Moving)
		replica(s, 2, 3).Close(drivers.Leaving)
		s.Send(0, 10)
		assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 10)), drivertest.Bodies(replica(s, 0, 1).Take(10)))
	})
}

func TestAReplicaAddedWhileTheFirstSubscribesKeepsItsSession(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		// The first replica connects to ask about sharing, as itself, as the next replica, and once more.
		for before := 1; before <= 4; before++ {
			s := h.Scene(t, drivertest.Plain)
			s.SubscribeTopic["shared"] = true
			first := s.Worker()
			first.Subscription.Ordered = false
			dial, dials := first.Subscription.Dial, 0
			first.Subscription.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if dials++; dials == before {
					replica(s, 1, 2).Close(drivers.Moving)
					s.Send(0, 10)
				}
				return dial(ctx, network, address)
			}
			first.Subscribe().Close(drivers.Moving)
			assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 10)), drivertest.Bodies(replica(s, 0, 1).Take(10)), "before connection %d", before)
		}
	})
}

func TestRestartsLeaveNoMoreSessionsToAdopt(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["shared"] = true
		for range 3 {
			r := replica(s, 0, 1)
			assert.Len(t, r.Consumer.(*consumer).sessions, 1)
			r.Close(drivers.Moving)
		}
	})
}

func TestAReplicaThatDoesNotEnlistIsFoundInTheSpareSession(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["shared"] = true
		first := replica(s, 0, 1)
		assert.NoError(t, first.Consumer.(drivers.Rescaler).Rescale(t.Context(), 2))
		silent := s.Worker()
		silent.Subscription.Replica, silent.Subscription.Replicas, silent.Subscription.Notes = 1, 2, new(drivertest.Notes)
		silent.Subscribe().Close(drivers.Leaving)
		first.Close(drivers.Moving)
		s.Send(0, 10)
		assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 10)), drivertest.Bodies(replica(s, 0, 1).Take(10)))
	})
}
