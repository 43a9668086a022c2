package jetstream_test

import (
	"context"
	"testing"
	"time"

	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestAPurgeIsToldFromTheAcknowledgementsOfOthers(t *testing.T) {
	for _, retention := range []js.RetentionPolicy{js.InterestPolicy, js.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			s, stream := setup{stream: js.StreamConfig{Retention: retention}}.shared(t)
			wanted, unwanted := s.PublishTo, s.Name+".other"
			s.SubscribeTopic["subjects"] = []string{wanted}
			other, err := stream.CreateConsumer(t.Context(), js.ConsumerConfig{Durable: "other", FilterSubject: unwanted})
			require.NoError(t, err)
			w := s.Worker()
			w.Subscribe().Close(drivers.Leaving)

			s.PublishTo = unwanted
			s.Send(0, 3)
			for range 3 {
				msg, err := other.Next(js.FetchMaxWait(drivertest.Patience))
				require.NoError(t, err)
				s.Do(func(ctx context.Context) { require.NoError(t, msg.DoubleAck(ctx)) })
			}
			s.Send(3, 6)
			require.NoError(t, stream.Purge(t.Context(), js.WithPurgeSubject(unwanted)))
			w.Subscribe().Close(drivers.Leaving)
			require.Empty(t, w.Gaps(), "none of those was the subscriber's")

			s.PublishTo = wanted
			s.Send(0, 3)
			require.NoError(t, stream.Purge(t.Context()))
			w.Subscribe().Close(drivers.Leaving)
			w.Subscribe()
			require.Len(t, w.Gaps(), 1)
			assert.Contains(t, w.Gaps()[0].Cause, "purge")
		})
	}
}

func TestAPurgeWhileSeveralReplicasAreStoppedIsCountedOnce(t *testing.T) {
	for _, retention := range []js.RetentionPolicy{js.InterestPolicy, js.WorkQueuePolicy} {
		for name, test := range map[string]struct {
			filtered      bool
			before, after int
			want          []int64
		}{
			"filtered, nothing waited": {filtered: true},
			"filtered, older messages": {filtered: true, before: 3, want: []int64{3}},
			"filtered, newer messages": {filtered: true, after: 2, want: []int64{0}},
			"unfiltered":               {before: 3, after: 2, want: []int64{5}},
		} {
			t.Run(retention.String()+", "+name, func(t *testing.T) {
				s, stream := setup{stream: js.StreamConfig{Retention: retention}}.shared(t)
				if test.filtered {
					s.SubscribeTopic["subjects"] = []string{s.PublishTo}
				}
				first, second := replica(s, 0), replica(s, 1)
				leavesFirst, leavesLast := first.Subscribe(), second.Subscribe()
				leavesFirst.Close(drivers.Leaving)
				s.Send(0, test.before)
				leavesLast.Take(test.before)
				leavesLast.Close(drivers.Leaving)
				s.Send(0, test.after)
				require.NoError(t, stream.Purge(t.Context()))

				second.Subscribe()
				first.Subscribe()
				var counts []int64
				for _, gap := range append(first.Gaps(), second.Gaps()...) {
					assert.Contains(t, gap.Cause, "purge")
					counts = append(counts, gap.Count)
				}
				assert.Equal(t, test.want, counts)
			})
		}
	}
}

func TestAPurgeOfOneSubjectWhileSeveralReplicasAreStoppedIsCounted(t *testing.T) {
	for _, retention := range []js.RetentionPolicy{js.LimitsPolicy, js.InterestPolicy, js.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			s, stream := setup{stream: js.StreamConfig{Retention: retention}}.shared(t)
			kept, purged := s.PublishTo, s.Name+".other"
			first, second := replica(s, 0), replica(s, 1)
			first.Subscribe().Close(drivers.Leaving)
			for _, s.PublishTo = range []string{purged, kept, purged, kept, purged} {
				s.Send(0, 2)
			}
			require.NoError(t, stream.Purge(t.Context(), js.WithPurgeSubject(purged)))
			first.Subscribe()
			second.Subscribe()
			assert.EqualValues(t, 6, first.Lost()+second.Lost())
		})
	}
}

func TestACrashOfAReaderThatKeptUpWithAnAgeLimitIsNoGap(t *testing.T) {
	const maxAge = 5 * time.Second
	s, stream := setup{stream: js.StreamConfig{Retention: js.WorkQueuePolicy, MaxAge: maxAge}}.shared(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	w := s.Worker()
	r := w.Subscribe()
	time.Sleep(maxAge)
	sent := time.Now()
	s.Send(0, 1)
	r.Ack(r.Expect(0, 1))
	s.Eventually(func(c *assert.CollectT) { assert.Zero(c, info(t, stream, ownDurable(s)).NumAckPending) })
	w.Network.Kill()
	r.Abandon()
	successor := s.Worker()
	successor.Subscribe()
	// On a machine that stalled for so long, a message could have expired.
	assert.True(t, len(successor.Gaps()) == 0 || time.Since(sent) > maxAge, "%v", successor.Gaps())
}

func TestAPurgeInAClusterIsCountedWhicheverNodeLeadsTheConsumer(t *testing.T) {
	t.Parallel()
	cluster := servers.NewJetStreamCluster(t)
	cluster.Create(t, "ready")
	s := setup{server: cluster.Nodes[0], stream: js.StreamConfig{Replicas: 3, Retention: js.WorkQueuePolicy}}.scene(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	stream, err := admin(t, cluster.Nodes[0]).Stream(t.Context(), s.Name)
	require.NoError(t, err)
	for round := range 9 {
		s.Broker.Connection = drivertest.Connection(cluster.Nodes[round%3], drivertest.Plain)
		s.Worker().Resubscribe().Close(drivers.Leaving)
		s.Send(0, 3)
		require.NoError(t, stream.Purge(t.Context()))
		s.Eventually(func(c *assert.CollectT) {
			assert.EqualValues(c, 3*(round+1), info(t, stream, ownDurable(s)).Delivered.Stream)
		})
		w := s.Worker()
		w.Resubscribe().Close(drivers.Leaving)
		assert.Len(t, w.Gaps(), 1, "round %d", round)
	}
}

func TestWhatOneReplicaFinishesAfterAnotherLeftIsNoGap(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{Retention: js.WorkQueuePolicy}}.shared(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	first, second := replica(s, 0), replica(s, 1)
	// With a full buffer it has no pull request, so the server shows no reader.
	first.Subscription.Window = 1
	stays := first.Subscribe()
	s.Send(0, 1)
	stays.ExpectLag(1)
	second.Subscribe().Close(drivers.Leaving)
	stays.Ack(stays.Expect(0, 1))
	stays.Close(drivers.Leaving)
	second.Subscribe()
	first.Subscribe()
	assert.Empty(t, append(first.Gaps(), second.Gaps()...))
}

func TestAPurgeAheadOfAStuckReaderOfAWorkQueueIsAGap(t *testing.T) {
	s, stream := setup{stream: js.StreamConfig{Retention: js.WorkQueuePolicy}}.shared(t)
	s.SubscribeTopic["subjects"] = []string{s.PublishTo}
	w := s.Worker()
	w.Subscription.Window = 1
	r := w.Subscribe()
	s.Send(0, 1)
	s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, ownDurable(s)).NumAckPending) })
	s.Send(1, 10)
	r.ExpectLag(10)
	require.NoError(t, stream.Purge(t.Context()))
	r.Close(drivers.Leaving)
	w.Subscribe()
	require.Len(t, w.Gaps(), 1)
}

func TestADurableThatDeliversOnlyOnceIsRefused(t *testing.T) {
	s, _ := setup{existing: &js.ConsumerConfig{MaxDeliver: 1}}.shared(t)
	_, err := s.Worker().TrySubscribe()
	drivertest.RequireFatal(t, err, "max_deliver")
}

func TestAMessageThatSpendsItsLastDeliveryIsAGap(t *testing.T) {
	s, stream := setup{existing: &js.ConsumerConfig{MaxDeliver: 2, AckWait: time.Hour}}.shared(t)
	w := replica(s, 0)
	w.Subscription.Window = 1
	assert.Contains(t, w.Subscribe().Consumer.(drivers.Warner).Warning(), "max_deliver")
	// This fills the replica's buffer, so that the next message goes to the other reader.
	s.Send(0, 1)
	s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, "theirs").NumAckPending) })
	s.Send(1, 2)

	other, err := stream.Consumer(t.Context(), "theirs")
	require.NoError(t, err)
	s.Eventually(func(c *assert.CollectT) {
		batch, err := other.FetchNoWait(1)
		require.NoError(c, err)
		for msg := range batch.Messages() {
			assert.NoError(c, msg.Nak())
		}
		assert.EqualValues(c, 1, w.Lost())
	})
	assert.Contains(t, w.Gaps()[0].Cause, "max_deliver")
}
