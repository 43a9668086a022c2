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

func TestLimitsThatOvertakeAQueueGroupAreAGap(t *testing.T) {
	s := newScene(t, "--max_msgs", "5")
	s.SubscribeTopic["queueGroup"], s.SubscribeTopic["maxInflight"] = "shared", 2
	w := s.Worker()
	w.Subscription.Replicas = 2
	r := w.Subscribe()
	s.Send(0, 2)
	r.Ack(r.Expect(0, 2))
	r.Close(drivers.Leaving)
	s.Send(2, 4)
	r = w.Subscribe()
	r.Ack(r.Expect(2, 4))
	r.Close(drivers.Leaving)
	require.Empty(t, w.Gaps())

	s.Send(4, 20)
	r = w.Subscribe()
	held := r.Expect(15, 17)
	require.Len(t, w.Gaps(), 1, "while it was stopped")
	s.Send(20, 40)
	r.Ack(held)
	r.Expect(35, 37)
	require.Len(t, w.Gaps(), 2, "while it was behind")

	r.Close(drivers.Leaving)
	s.Send(40, 60)
	require.NoError(t, w.Seek(drivers.Earliest))
	w.Subscribe().Expect(55, 57)
	assert.Len(t, w.Gaps(), 2, "a seek is no gap")
}

func TestWhatAnotherMemberFinishedIsNoGap(t *testing.T) {
	s := newScene(t, "--max_msgs", "1")
	s.SubscribeTopic["queueGroup"] = "shared"
	first, second := s.Worker(), s.Worker()
	first.Subscription.Replicas, second.Subscription.Replicas, second.Subscription.Replica = 2, 2, 1
	deliver := func(r *drivertest.Reader, from, end int) {
		for n := from; n < end; n++ {
			s.Send(n, n+1)
			r.Ack(r.Expect(n, n+1))
		}
	}
	r := first.Subscribe()
	deliver(r, 0, 2)
	r.Close(drivers.Moving)
	r = second.Subscribe()
	deliver(r, 2, 5)
	r.Close(drivers.Moving)
	deliver(first.Subscribe(), 5, 6)
	assert.Empty(t, append(first.Gaps(), second.Gaps()...))
}

func TestLimitsAfterACrashAreAGap(t *testing.T) {
	s := newScene(t, "--max_msgs", "5")
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 2)
	r.Ack(r.Expect(0, 2))
	w.Network.Kill()
	s.Send(2, 20)
	heir := s.Worker()
	heir.Resubscribe().Expect(15, 20)
	assert.Len(t, heir.Gaps(), 1)
}
