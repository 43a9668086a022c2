package mqtt

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers/drivertest"
)

func TestAPeekTakesNeitherTheClientIDNorAShareOfTheMessages(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["clientId"], s.SubscribeTopic["shared"] = s.Name, true
		r := s.Subscribe()
		peek, end, err := s.PeekUnderTraffic("", 0)
		require.NoError(t, err)
		assert.Len(t, peek.Messages, 3)
		r.Expect(0, end)
	})
}
