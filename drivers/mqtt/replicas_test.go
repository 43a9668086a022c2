package mqtt

import (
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
