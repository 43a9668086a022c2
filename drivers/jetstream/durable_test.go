package jetstream_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// shared makes a scene on the shared server, and returns its stream as well.
func (u setup) shared(t *testing.T) (*drivertest.Scene, js.Stream) {
	t.Parallel()
	s := u.scene(t)
	stream, err := admin(t, servers.NATS(t)).Stream(t.Context(), s.Name)
	require.NoError(t, err)
	return s, stream
}

func ownDurable(s *drivertest.Scene) string { return "subfleet-" + s.Name }

func info(t *testing.T, stream js.Stream, name string) *js.ConsumerInfo {
	consumer, err := stream.Consumer(t.Context(), name)
	require.NoError(t, err)
	return consumer.CachedInfo()
}

func replica(s *drivertest.Scene, number int) *drivertest.Worker {
	w := s.Worker()
	w.Subscription.Replica, w.Subscription.Replicas, w.Subscription.Ordered = number, 2, false
	return w
}

func TestSubjectsCanBeEdited(t *testing.T) {
	s, _ := setup{}.shared(t)
	messages := drivertest.Numbered(0, 6)
	for i, subject := range []string{"a", "b", "a", "b", "c", "a"} {
		messages[i].Topic = s.Name + "." + subject
	}
	s.Publish(messages...)
	s.SubscribeTopic["subjects"] = []string{s.Name + ".a"}
	w := s.Worker()
	r := w.Subscribe()
	got := r.Take(3)
	assert.Equal(t, []string{"0", "2", "5"}, drivertest.Bodies(got))
	r.Ack(got[:2])
	r.Close(drivers.Leaving)

	s.SubscribeTopic["subjects"] = []string{s.Name + ".b", s.Name + ".c"}
	w.Subscribe().Expect(3, 5)
	assert.Empty(t, w.Gaps(), "filtered messages are no gap")
}

func TestOwnDurableSettings(t *testing.T) {
	s, stream := setup{}.shared(t)
	s.SubscribeTopic = object{"stream": s.Name, "durable": "named", "maxAckPending": 3, "ackWait": "7s"}
	s.Send(0, 10)
	r := replica(s, 0).Subscribe()
	r.Expect(0, 3)
	assert.Equal(t, 1, r.Consumer.(drivers.Windowed).Window(), "its share of 3")
	got := info(t, stream, "named")
	assert.Equal(t, 7*time.Second, got.Config.AckWait)
	assert.EqualValues(t, 7, got.NumPending)
}

func TestMoreUnacknowledgedThanTheServersDefault(t *testing.T) {
	s, _ := setup{}.shared(t)
	s.Send(0, 3000)
	r := s.Subscribe()
	r.Expect(0, 3000)
	assert.Greater(t, r.Consumer.(drivers.Windowed).Window(), 3000)
}

func TestCrashWhileReplacingKeepsThePosition(t *testing.T) {
	for name, durableSurvives := range map[string]bool{"BeforeDelete": true, "AfterDelete": false} {
		t.Run(name, func(t *testing.T) {
			s, stream := setup{stream: js.StreamConfig{Retention: js.InterestPolicy}}.shared(t)
			s.SubscribeTopic["startFrom"] = "latest"
			r := s.Subscribe()
			s.Send(0, 10)
			r.Ack(r.Expect(0, 10)[:4])
			r.Close(drivers.Moving)

			bookmark := ownDurable(s) + "_bookmark"
			_, err := stream.CreateConsumer(t.Context(), js.ConsumerConfig{
				Durable: bookmark, AckPolicy: js.AckAllPolicy, DeliverPolicy: js.DeliverByStartSequencePolicy, OptStartSeq: 5,
			})
			require.NoError(t, err)
			if !durableSurvives {
				require.NoError(t, stream.DeleteConsumer(t.Context(), ownDurable(s)))
			}
			s.Subscribe().Expect(4, 10)
			_, err = stream.Consumer(t.Context(), bookmark)
			assert.ErrorIs(t, err, js.ErrConsumerNotFound)
		})
	}
}

func TestReplicasCanBeAddedAndRemoved(t *testing.T) {
	s, _ := setup{}.shared(t)
	s.Send(0, 30)
	r := s.Subscribe()
	r.Ack(r.Expect(0, 10))
	r.Close(drivers.Moving)

	_, err := replica(s, 1).TrySubscribe()
	drivertest.RequireRetried(t, err, -406, "first replica")
	replica(s, 0).Subscribe().Close(drivers.Leaving)
	r = replica(s, 1).Subscribe()
	// Replicas have no order: the server puts a returned message last if it finds no reader for it.
	rest := r.Take(20)
	slices.SortFunc(rest, func(a, b message.Message) int { return bytes.Compare(a.Body, b.Body) })
	require.Equal(t, drivertest.Bodies(drivertest.Numbered(10, 30)), drivertest.Bodies(rest))
	r.Ack(rest[:10])
	r.Close(drivers.Leaving)
	s.Subscribe().Expect(20, 30)
}

func TestReplicaHandsBackWhatItHolds(t *testing.T) {
	s, _ := setup{}.shared(t)
	s.SubscribeTopic["ackWait"] = "1h"
	s.Send(0, 10)
	r := replica(s, 1).Subscribe()
	r.Ack(r.Expect(0, 6)[:3])
	other := replica(s, 0).Subscribe()
	r.Close(drivers.Leaving)
	// The server may offer the first one to the reader that has left, and then puts it last.
	require.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(3, 10)), drivertest.Bodies(other.Take(7)))
}

func TestReplicaKeepsItsMessagesUntilItDies(t *testing.T) {
	s, _ := setup{}.shared(t)
	s.SubscribeTopic["ackWait"] = "3s"
	s.Send(0, 10)
	w := replica(s, 0)
	w.Subscribe().Expect(0, 5)
	other := replica(s, 1).Subscribe()
	time.Sleep(5 * time.Second)
	other.ExpectLag(0)
	w.Network.Kill()
	assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 10)), drivertest.Bodies(other.Take(10)))
}

func TestAdoptedDurableIsLeftAsItIs(t *testing.T) {
	s, stream := setup{existing: &js.ConsumerConfig{
		AckPolicy: js.AckExplicitPolicy, MaxRequestBatch: 2, MaxRequestExpires: time.Second, MaxRequestMaxBytes: 1000,
		AckWait: time.Hour, BackOff: []time.Duration{2 * time.Second, time.Minute},
	}}.shared(t)
	before := info(t, stream, "theirs")
	s.Send(0, 10)
	r := s.Subscribe()
	held := r.Expect(0, 10)
	time.Sleep(3 * time.Second)
	assert.Zero(t, info(t, stream, "theirs").NumRedelivered, "the first back-off is the real ack wait")
	r.Ack(held)
	r.Close(drivers.Leaving)

	require.NoError(t, s.Worker().Seek("8"))
	require.NoError(t, s.Worker().Forget())
	s.Subscribe().Expect(7, 10)
	after := info(t, stream, "theirs")
	assert.Equal(t, before.Config, after.Config)
	assert.Equal(t, before.Created, after.Created)
}

func TestAdoptedDurableWithAnotherReader(t *testing.T) {
	s, stream := setup{existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy}}.shared(t)
	theirs, err := stream.Consumer(t.Context(), "theirs")
	require.NoError(t, err)
	_, err = theirs.Fetch(1, js.FetchMaxWait(time.Minute))
	require.NoError(t, err)
	s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, "theirs").NumWaiting) })
	w := s.Worker()
	_, err = w.TrySubscribe()
	drivertest.RequireRetried(t, err, -406, "delivery.ordering")

	w.Subscription.Ordered = false
	r := w.Subscribe()
	s.Send(0, 5)
	r.Take(4)
}

func TestUnsuitableDurables(t *testing.T) {
	for cause, config := range map[string]js.ConsumerConfig{
		"no acknowledgements": {AckPolicy: js.AckNonePolicy},
		"only one replica":    {AckPolicy: js.AckAllPolicy},
		"no bodies":           {HeadersOnly: true},
		"differs from":        {},
	} {
		t.Run(cause, func(t *testing.T) {
			s, _ := setup{existing: &config}.shared(t)
			s.SubscribeTopic["subjects"] = []string{s.Name + ".a"}
			_, err := replica(s, 0).TrySubscribe()
			drivertest.RequireFatal(t, err, cause)
		})
	}
	t.Run("push", func(t *testing.T) {
		s, stream := setup{}.shared(t)
		_, err := stream.CreatePushConsumer(t.Context(), js.ConsumerConfig{Durable: ownDurable(s), DeliverSubject: "push" + s.Name})
		require.NoError(t, err)
		_, err = s.Worker().TrySubscribe()
		drivertest.RequireFatal(t, err, "push consumer")
	})
}

func TestWorkQueueHasNoPosition(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{Retention: js.WorkQueuePolicy}}.shared(t)
	drivertest.RequireFatal(t, s.Worker().Seek(drivers.Earliest), "work queue")
	s.SubscribeTopic["startFrom"] = "latest"
	_, err := s.Worker().TrySubscribe()
	drivertest.RequireFatal(t, err, "startFrom")
}

func TestSeekPastDeletedMessages(t *testing.T) {
	s, stream := setup{}.shared(t)
	s.Send(0, 20)
	stored, err := stream.GetMsg(t.Context(), 9)
	require.NoError(t, err)
	for sequence := range uint64(5) {
		require.NoError(t, stream.DeleteMsg(t.Context(), 9+sequence))
	}
	require.NoError(t, s.Worker().Seek(drivers.Position(stored.Time.Format(time.RFC3339Nano))))
	s.Subscribe().Expect(13, 20)
}
