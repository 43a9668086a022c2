package stan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestChannelMadeAgainHasNewIDs(t *testing.T) {
	s := newScene(t, "--store", "memory")
	s.SubscribeTopic["startFrom"] = "latest"
	r := s.Subscribe()
	s.Send(0, 1)
	seen := []string{r.Expect(0, 1)[0].ID}
	assert.Equal(t, s.Name+"/1", seen[0], "the first channel of a name has the ids that earlier releases gave")
	for round := 1; round < 3; round++ {
		r.Close(drivers.Leaving)
		s.Broker.Restart()
		s.Eventually(func(t *assert.CollectT) { assert.NoError(t, s.TryPublish(drivertest.Numbered(round, round+1)...)[0]) })
		w := s.Worker()
		r = w.Subscribe()
		id := r.Expect(round, round+1)[0].ID
		assert.NotContains(t, seen, id)
		seen = append(seen, id)

		r.Close(drivers.Moving)
		require.NoError(t, w.Seek(drivers.Position(id)))
		r = w.Subscribe()
		assert.Equal(t, id, r.Expect(round, round+1)[0].ID)
		require.Len(t, w.Gaps(), 1)
		assert.Contains(t, w.Gaps()[0].Cause, "made again")
	}
}

func TestLimitsWhileStopped(t *testing.T) {
	s := newScene(t, "--max_msgs", "5")
	s.SubscribeTopic["maxInflight"] = 2
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 2)
	r.Ack(r.Expect(0, 2))
	r.Close(drivers.Leaving)
	s.Send(2, 20)
	r = w.Subscribe()
	r.Ack(r.Expect(15, 17))
	r.Expect(17, 19)
	assert.EqualValues(t, 13, w.Lost())

	s.Send(20, 40)
	r.ExpectLag(5)
	r.Close(drivers.Leaving)
	require.NoError(t, w.Seek(drivers.Earliest))
	w.Subscribe().Expect(35, 37)
	assert.EqualValues(t, 13, w.Lost(), "a seek is no gap")
}

func TestSecondFleetStaysOut(t *testing.T) {
	s := newScene(t)
	s.Subscribe()
	_, err := s.OtherFleet().TrySubscribe()
	require.ErrorContains(t, err, "--fleet-name")
}

func TestLagOfAQueueGroupIsNotGuessed(t *testing.T) {
	s := newScene(t)
	s.SubscribeTopic["queueGroup"], s.SubscribeTopic["maxInflight"] = "shared", 2
	w := s.Worker()
	w.Subscription.Replicas = 2
	r := w.Subscribe()
	s.Send(0, 10)
	r.Expect(0, 2)
	_, err := r.Consumer.(drivers.Lagger).Lag(t.Context())
	assert.ErrorIs(t, err, drivers.ErrLagUnknown)
}

type panickingEvents struct{ drivers.Events }

func (panickingEvents) Gap(int64, string) { panic("out of step") }

func TestPanicInACallbackFailsTheSubscription(t *testing.T) {
	s := newScene(t)
	w := s.Worker()
	w.Subscription.Events = panickingEvents{}
	require.NoError(t, w.Subscription.Notes.Save(t.Context(), w.Config().(*config).Topic.noteName(w.Subscription), checkpoint{Sequence: 9}))
	r := w.Subscribe()
	s.Send(0, 1)
	assert.ErrorIs(t, r.Failure(), drivers.ErrPanic)
}
