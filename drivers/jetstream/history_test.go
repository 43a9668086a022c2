package jetstream_test

import (
	"strconv"
	"testing"
	"time"

	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestPurgeWhileStopped(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		filtered bool
		// Of 16 that are purged, 6 were known to be waiting at the stop.
		lost int64
	}{
		"Whole":      {lost: 16},
		"Adopted":    {setup: setup{existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy}}, lost: 16},
		"Filtered":   {filtered: true, lost: 6},
		"WorkQueue":  {setup: setup{stream: js.StreamConfig{Retention: js.WorkQueuePolicy}}, lost: 16},
		"Interest":   {setup: setup{stream: js.StreamConfig{Retention: js.InterestPolicy}}, lost: 16},
		"PerSubject": {setup: setup{stream: js.StreamConfig{MaxMsgsPerSubject: 100}}, lost: 16},
	} {
		t.Run(name, func(t *testing.T) {
			s, stream := c.shared(t)
			if c.filtered {
				s.SubscribeTopic["subjects"] = []string{s.PublishTo}
			}
			w := s.Worker()
			r := w.Subscribe()
			s.Send(0, 10)
			r.Ack(r.Expect(0, 10)[:4])
			r.Close(drivers.Leaving)
			s.Send(10, 20)
			require.NoError(t, stream.Purge(t.Context()))
			w.Subscribe().Close(drivers.Leaving)
			s.Send(20, 21)
			w.Subscribe().Expect(20, 21)
			assert.Equal(t, c.lost, w.Lost())
		})
	}
}

func TestLimitPerSubjectIsCountedOnlyFromTheFirstStart(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{MaxMsgsPerSubject: 2}}.shared(t)
	s.Send(0, 5)
	w := s.Worker()
	r := w.Subscribe()
	r.Ack(r.Expect(3, 5))
	r.Close(drivers.Leaving)
	require.Empty(t, w.Gaps())

	s.Send(5, 15)
	for range 2 {
		r = w.Subscribe()
		r.Expect(13, 15)
		r.Close(drivers.Moving)
	}
	assert.EqualValues(t, 8, w.Lost())
}

func TestIdleSubscriberHasNoFalseGaps(t *testing.T) {
	s, stream := setup{stream: js.StreamConfig{MaxMsgs: 2}}.shared(t)
	w := s.Worker()
	w.Subscribe().Close(drivers.Leaving)
	s.Send(0, 5)
	for range 3 {
		r := w.Subscribe()
		r.Expect(3, 5)
		r.Close(drivers.Moving)
	}
	assert.EqualValues(t, 3, w.Lost(), "a gap is counted once")

	r := w.Subscribe()
	r.Ack(r.Expect(3, 5))
	r.ExpectLag(0)
	s.Eventually(func(c *assert.CollectT) { assert.Zero(c, info(t, stream, ownDurable(s)).NumAckPending) })
	w.Network.Kill()
	require.NoError(t, stream.Purge(t.Context()))
	heir := s.Worker()
	heir.Subscribe().Close(drivers.Leaving)
	s.Send(5, 7)
	require.NoError(t, heir.Seek(drivers.Latest))
	require.NoError(t, stream.Purge(t.Context()))
	heir.Subscribe()
	assert.Empty(t, heir.Gaps(), "only what was finished or sought past has gone")
}

func TestLostDurableDoesNotSkipTheBacklog(t *testing.T) {
	s, stream := setup{}.shared(t)
	s.SubscribeTopic["startFrom"] = "latest"
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	r.Ack(r.Expect(0, 2))
	r.Close(drivers.Leaving)
	require.NoError(t, stream.DeleteConsumer(t.Context(), ownDurable(s)))
	r = w.Subscribe()
	r.Expect(2, 5)
	r.Close(drivers.Leaving)
	assert.Empty(t, w.Gaps())

	api := admin(t, servers.NATS(t))
	require.NoError(t, api.DeleteStream(t.Context(), s.Name))
	_, err := api.CreateStream(t.Context(), stream.CachedInfo().Config)
	require.NoError(t, err)
	s.Send(5, 7)
	w.Subscribe().Expect(5, 7)
	require.Len(t, w.Gaps(), 1)
	assert.Contains(t, w.Gaps()[0].Cause, "made again")
}

func TestSecondFleetStaysOut(t *testing.T) {
	s, _ := setup{}.shared(t)
	first := s.Worker()
	// With its buffer full it has no request open, and yet is alive.
	first.Subscription.Window = 1
	s.Send(0, 5)
	r := first.Subscribe()
	r.Ack(r.Expect(0, 2))
	other := s.OtherFleet()
	_, err := other.TrySubscribe()
	drivertest.RequireRetried(t, err, -406, "--fleet-name")
	require.ErrorIs(t, other.Seek(drivers.Latest), drivers.ErrOtherFleet)
	require.ErrorIs(t, other.Forget(), drivers.ErrOtherFleet)

	named := s.OtherFleet()
	named.Subscription.Fleet.Name = "staging"
	named.Subscribe().Expect(0, 5)
	r.Expect(2, 3)
	first.Network.Kill()
	// This is also how a restored fleet finds its position.
	other.Resubscribe().Expect(2, 5)
	_, err = s.Worker().TrySubscribe()
	require.ErrorIs(t, err, drivers.ErrOtherFleet)
}

func TestSubjectsThatNothingCanMatch(t *testing.T) {
	s, stream := setup{}.shared(t)
	s.SubscribeTopic["subjects"] = []string{"elsewhere.>"}
	_, err := s.Worker().TrySubscribe()
	drivertest.RequireRetried(t, err, -406, "nothing can match")

	s.Send(0, 1)
	config := stream.CachedInfo().Config
	config.Subjects = []string{s.Name + "moved"}
	_, err = admin(t, servers.NATS(t)).UpdateStream(t.Context(), config)
	require.NoError(t, err)
	s.SubscribeTopic["subjects"] = []string{s.Name + ".*"}
	s.Subscribe().Expect(0, 1)
}

func TestMovesSpendNoDeliveries(t *testing.T) {
	s, _ := setup{existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy, MaxDeliver: 2}}.shared(t)
	s.Send(0, 3)
	for range 4 {
		r := s.Subscribe()
		r.Expect(0, 3)
		r.Close(drivers.Moving)
	}
}

type panickingEvents struct{ drivers.Events }

func (panickingEvents) Gap(int64, string) { panic("out of step") }

func TestPanicInACallbackFailsOneSubscription(t *testing.T) {
	s, stream := setup{}.shared(t)
	s.Send(0, 5)
	require.NoError(t, stream.DeleteMsg(t.Context(), 3))
	w := s.Worker()
	neighbour := w.Subscribe()
	w.Subscription.Subscriber, w.Subscription.Events = "unlucky", panickingEvents{}
	require.ErrorIs(t, w.Subscribe().Failure(), drivers.ErrPanic)
	neighbour.Take(4)
	s.Send(5, 6)
	neighbour.Expect(5, 6)
}

func TestRemovalsThatAFilterMayHaveMatchedAreAGap(t *testing.T) {
	for name, c := range map[string]struct {
		replicas int
		crash    bool
	}{"Stop": {replicas: 1}, "SeveralReplicas": {replicas: 2}, "Crash": {replicas: 1, crash: true}} {
		t.Run(name, func(t *testing.T) {
			s, _ := setup{stream: js.StreamConfig{MaxMsgs: 4}}.shared(t)
			wanted := s.PublishTo
			s.SubscribeTopic["subjects"] = []string{wanted}
			worker := func() *drivertest.Worker {
				w := s.Worker()
				w.Subscription.Replicas, w.Subscription.Ordered = c.replicas, c.replicas == 1
				return w
			}
			leave := func(w *drivertest.Worker, r *drivertest.Reader) {
				if r.ExpectLag(0); c.crash {
					w.Network.Kill()
				} else {
					r.Close(drivers.Leaving)
				}
			}
			first, second, third := worker(), worker(), worker()
			r := first.Subscribe()
			s.PublishTo = s.Name + ".other"
			s.Send(0, 10)
			leave(first, r)
			leave(second, second.Resubscribe())
			require.Empty(t, append(first.Gaps(), second.Gaps()...), "the subscriber was there when those went")

			s.PublishTo = wanted
			s.Send(0, 10)
			third.Resubscribe().Close(drivers.Leaving)
			assert.ElementsMatch(t, []string{"6", "7", "8", "9"}, drivertest.Bodies(third.Subscribe().Take(4)))
			require.Len(t, third.Gaps(), 1)
			assert.Contains(t, third.Gaps()[0].Cause, "may have matched")
		})
	}
}

func TestRemovalsOfWhatACrashedFilteredReaderHeldAreAGap(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{MaxMsgs: 4}}.shared(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	crashed, next := s.Worker(), s.Worker()
	r := crashed.Subscribe()
	for n := range 10 {
		s.Send(n, n+1)
		r.Expect(n, n+1)
	}
	crashed.Network.Kill()
	assert.ElementsMatch(t, []string{"6", "7", "8", "9"}, drivertest.Bodies(next.Resubscribe().Take(4)))
	require.Len(t, next.Gaps(), 1)
}

func TestRemovalsAheadOfAFilteredReaderThatIsStuckAreAGap(t *testing.T) {
	s, stream := setup{stream: js.StreamConfig{MaxMsgs: 4}}.shared(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	w := s.Worker()
	w.Subscription.Window = 1
	r := w.Subscribe()
	s.Send(0, 1)
	s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, ownDurable(s)).NumAckPending) })
	s.Send(1, 10)
	r.ExpectLag(5)
	require.Len(t, w.Gaps(), 1)
}

func TestARedeliveryThatSpendsMaxDeliverIsMarkedForParking(t *testing.T) {
	for limit, returns := range map[int]int32{3: 1, -1: 0} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			s, _ := setup{existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy, MaxDeliver: limit, AckWait: time.Hour}}.shared(t)
			w := s.Worker()
			w.Subscription.Ordered = false
			s.Send(0, 1)
			r := w.Subscribe()
			assert.Zero(t, r.Expect(0, 1)[0].Receipt.Returns)
			r.Close(drivers.Moving)
			assert.Equal(t, returns, w.Subscribe().Expect(0, 1)[0].Receipt.Returns)
		})
	}
}
