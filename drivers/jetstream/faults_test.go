package jetstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestDeletedConsumer(t *testing.T) {
	s, stream := setup{}.shared(t)
	r := s.Subscribe()
	// A request still on its way gets no answer, and only its time-out tells.
	s.Eventually(func(c *assert.CollectT) {
		consumer, err := stream.Consumer(t.Context(), ownDurable(s))
		require.NoError(c, err)
		assert.Equal(c, 1, consumer.CachedInfo().NumWaiting)
	})
	require.NoError(t, stream.DeleteConsumer(t.Context(), ownDurable(s)))
	drivertest.RequireRetried(t, r.Failure(), -406, ownDurable(s))
	r.Close(drivers.Moving)
	s.Send(0, 1)
	s.Subscribe().Expect(0, 1)
}

func TestDeletedStream(t *testing.T) {
	s, stream := setup{}.shared(t)
	api := admin(t, servers.NATS(t))
	s.Send(0, 1)
	r := s.Subscribe()
	before := r.Expect(0, 1)[0]
	require.NoError(t, api.DeleteStream(t.Context(), s.Name))
	drivertest.RequireRetried(t, r.Failure(), -406, s.Name)
	_, err := s.Worker().TrySubscribe()
	drivertest.RequireRetried(t, err, -406, "stream not found")
	require.NoError(t, s.Worker().Forget())
	require.ErrorContains(t, s.TryPublish(message.Message{})[0], "no stream takes")

	_, err = api.CreateStream(t.Context(), stream.CachedInfo().Config)
	require.NoError(t, err)
	s.Send(0, 1)
	assert.NotEqual(t, before.ID, s.Subscribe().Expect(0, 1)[0].ID)
}

// A cumulative acknowledgement of a later message would bury the diverted one.
func TestDivertedMessageIsNoticed(t *testing.T) {
	s, stream := setup{}.shared(t)
	w := s.Worker()
	w.Subscription.Window = 1
	r := w.Subscribe()
	s.Send(0, 3)
	s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, ownDurable(s)).NumAckPending) })
	thief, err := stream.Consumer(t.Context(), ownDurable(s))
	require.NoError(t, err)
	_, err = thief.Next()
	require.NoError(t, err)
	r.Ack(r.Expect(0, 1))
	_, err = r.Consumer.Receive(t.Context(), make([]message.Message, 1))
	drivertest.RequireRetried(t, err, -406, "another client")
	r.Close(drivers.Moving)
	w.Subscribe().Expect(1, 3)
}

func TestRetentionWhileAway(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{MaxMsgs: 10}}.shared(t)
	s.Send(0, 15)
	w := s.Worker()
	r := w.Subscribe()
	r.Ack(r.Expect(5, 15))
	r.Close(drivers.Leaving)
	require.Empty(t, w.Gaps(), "what went before the first start is no gap")
	s.Send(15, 50)
	w.Subscribe().Expect(40, 50)
	assert.EqualValues(t, 25, w.Lost())
}

func TestRetentionWhileBehind(t *testing.T) {
	for name, filtered := range map[string]bool{"Whole": false, "Filtered": true} {
		t.Run(name, func(t *testing.T) {
			s, stream := setup{}.shared(t)
			if filtered {
				s.SubscribeTopic["subjects"] = []string{s.PublishTo}
			}
			s.Send(0, 20)
			w := s.Worker()
			w.Subscription.Window = 1
			r := w.Subscribe()
			s.Eventually(func(c *assert.CollectT) { assert.Equal(c, 1, info(t, stream, ownDurable(s)).NumAckPending) })
			require.NoError(t, stream.Purge(t.Context(), js.WithPurgeKeep(5)))
			r.Expect(0, 1)
			r.Expect(15, 20)
			assert.EqualValues(t, 14, w.Lost())
		})
	}
}

func TestMessagesLargerThanTheBuffer(t *testing.T) {
	s, _ := setup{}.shared(t)
	// Small sizes come close to a request's limit from both sides.
	const count = 400
	messages := make([]message.Message, count)
	for i := range messages {
		messages[i].Body = make([]byte, i)
	}
	s.Publish(messages...)
	w := s.Worker()
	w.Subscription.BufferBytes = 300
	for i, msg := range w.Subscribe().Take(count) {
		require.Len(t, msg.Body, i)
	}
}

func TestForeignClientAndForwarding(t *testing.T) {
	s, _ := setup{stream: js.StreamConfig{MaxMsgSize: 1000}}.shared(t)
	_, err := admin(t, servers.NATS(t)).PublishMsg(t.Context(), &nats.Msg{
		Subject: s.PublishTo, Header: nats.Header{"Nats-Msg-Id": {"1"}, "Status": {"404"}},
	})
	require.NoError(t, err)
	r := s.Subscribe()
	msg := r.Take(1)[0]
	assert.Equal(t, map[string][]string{"Nats-Msg-Id": {"1"}, "Status": {"404"}}, drivertest.HeaderValues(msg))
	assert.WithinDuration(t, time.Now(), msg.Time, time.Hour)

	s.Publish(msg)
	assert.NotEqual(t, msg.ID, r.Take(1)[0].ID, "the copy is not dropped as a duplicate")
	assert.ErrorIs(t, s.TryPublish(message.Message{Body: make([]byte, 1001)})[0], drivers.ErrRefused)
}

func TestSubscribersShareAConnectionAndCannotBlockEachOther(t *testing.T) {
	s, _ := setup{}.shared(t)
	w := s.Worker()
	w.Subscription.BufferBytes = 1000
	var last *drivertest.Reader
	for range 20 {
		w.Subscription.Subscriber += "x"
		last = w.Subscribe()
	}
	s.Send(0, 500)
	last.Expect(0, 500)
	assert.Equal(t, 1, w.Network.Open())
}

func TestDomain(t *testing.T) {
	t.Parallel()
	s := setup{server: servers.NewNATS(t, `jetstream { store_dir: ".", domain: hub }`)}.scene(t)
	s.Send(0, 3)
	w := s.Worker()
	w.Connection["domain"] = "hub"
	r := w.Subscribe()
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)

	w.Connection["domain"] = "elsewhere"
	_, err := w.TrySubscribe()
	drivertest.RequireRetried(t, err, -404, "domain")
}

func TestDeniedPull(t *testing.T) {
	t.Parallel()
	s := setup{server: servers.NewNATS(t, `accounts { A { jetstream: enabled, users [{user: `+servers.Username+`, password: '`+servers.Password+`',
		permissions: {publish: {deny: "$JS.API.CONSUMER.MSG.NEXT.>"}}}] } }`)}.scene(t)
	drivertest.RequireRetried(t, s.Subscribe().Failure(), -406, "Permissions Violation")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := servers.NewJetStreamCluster(t)
	cluster.Create(t, "ready")
	nodes := cluster.Nodes
	u := setup{server: nodes[0], stream: js.StreamConfig{Replicas: 3}}
	s := u.scene(t)
	s.Send(0, 100)
	old := s.Worker()
	r := old.Subscribe()
	r.Ack(r.Expect(0, 20))
	r.Close(drivers.Moving)
	old.Subscribe().Expect(20, 100)
	old.Network.Freeze()

	w := s.Worker()
	r = w.Resubscribe()
	r.Ack(r.Expect(20, 100))
	ctx, cancel := context.WithTimeout(t.Context(), drivertest.Patience)
	defer cancel()
	_, err := admin(t, nodes[0]).Conn().RequestWithContext(ctx, "$JS.API.CONSUMER.LEADER.STEPDOWN."+s.Name+"."+ownDurable(s), nil)
	require.NoError(t, err)
	s.Send(100, 200)
	w.Follow(r, 100, 200)
}
