package mqtt

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestARestartOfMosquittoIsAGapInASharedSubscription(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := onOwnMosquitto(t, h, "sys_interval 1")
		s.SubscribeTopic["shared"] = true
		w := s.Worker()
		w.Subscribe().Close(drivers.Leaving)
		w.Subscribe().Close(drivers.Leaving)
		require.Empty(t, w.Gaps())

		// The broker is made to look an hour old, which spares waiting for it to age.
		var started time.Time
		known, err := w.Subscription.Notes.Load(t.Context(), brokerStartNote, &started)
		require.NoError(t, err)
		require.True(t, known)
		assert.WithinDuration(t, time.Now(), started, 10*time.Minute)
		require.NoError(t, w.Subscription.Notes.Save(t.Context(), brokerStartNote, started.Add(-time.Hour)))

		s.Send(0, 1)
		s.Broker.Restart()
		sendWith(s, "qos", 1, drivertest.Numbered(1, 2)...)
		w.Subscribe().Close(drivers.Leaving)
		r := w.Subscribe()
		sendWith(s, "qos", 1, drivertest.Numbered(2, 3)...)
		r.Expect(0, 1)
		r.Expect(2, 3)
		require.Len(t, w.Gaps(), 1)
		assert.Equal(t, restartGap, w.Gaps()[0].Cause)
	})
}
