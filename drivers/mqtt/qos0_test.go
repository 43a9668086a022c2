package mqtt

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestAPublisherAtQoS0IsNamedAndAnAbsenceIsThenAGap(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		w := s.Worker()
		r := w.Subscribe()
		s.Send(0, 1)
		r.Ack(r.Expect(0, 1))
		require.Empty(t, r.Consumer.(drivers.Warner).Warning())
		sendWith(s, "qos", 0, drivertest.Numbered(1, 3)...)
		r.Ack(r.Expect(1, 3))
		assert.Contains(t, r.Consumer.(drivers.Warner).Warning(), "QoS 0")
		r.Close(drivers.Leaving)
		require.Empty(t, w.Gaps())

		heir := s.Worker()
		heir.Subscribe().Close(drivers.Leaving)
		heir.Subscribe()
		require.Len(t, heir.Gaps(), 1, "only the absence that followed such a message counts")
		assert.Contains(t, heir.Gaps()[0].Cause, "QoS 0")
	})
}
