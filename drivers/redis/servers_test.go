package redis

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestChannelsAndPatternsFedByRedisCLI(t *testing.T) {
	s := scene(t, PubSub)
	s.SubscribeTopic["patterns"] = []string{s.Name + ".*"}
	r := s.Subscribe()
	for _, channel := range []string{s.Name + "x", s.Name + ".a", s.Name} {
		cli(t, "publish", channel, "on "+channel)
	}
	got := r.Take(2)
	assert.Equal(t, []string{"on " + s.Name + ".a", "on " + s.Name}, drivertest.Bodies(got))
	assert.Equal(t, s.Name+".a", got[0].Topic)
}

func TestSlowListenerLosesNothing(t *testing.T) {
	s := scene(t, PubSub)
	w := s.Worker()
	w.Subscription.BufferBytes = 100
	r := w.Subscribe()
	s.Send(0, 5000)
	r.Expect(0, 5000)
}

func TestDroppedListenerDeliversWhatItHasAndFails(t *testing.T) {
	s := scene(t, PubSub)
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	inbox := r.Consumer.(*listener).Inbox
	s.Eventually(func(t *assert.CollectT) {
		held, _ := inbox.Held()
		assert.Equal(t, 5, held)
	})
	w.Network.Cut()
	s.Eventually(func(t *assert.CollectT) { assert.Error(t, inbox.Err()) })
	r.Expect(0, 5)
	requireCode(t, codeLost, r.Failure())
	assert.Zero(t, w.Network.Open(), "the library must not reconnect unseen")
}

// The rights are those that docs/brokers/redis.md lists.
func TestACLUsers(t *testing.T) {
	for _, c := range []struct {
		factory drivers.Factory
		field   string
		rights  string
	}{
		{Streams, "streams", "~%s +@stream"},
		{PubSub, "channels", "&%s +subscribe +psubscribe"},
	} {
		t.Run(c.factory.ID, func(t *testing.T) {
			s := scene(t, c.factory)
			cli(t, append([]string{"acl", "setuser", s.Name, "on", ">secret"}, strings.Fields(fmt.Sprintf(c.rights, s.Name))...)...)
			w := s.Worker()
			w.Connection["username"], w.Connection["password"] = s.Name, "secret"
			r := w.Subscribe()
			if l, listens := r.Consumer.(*listener); listens {
				require.NoError(t, l.pubsub.Ping(t.Context()), "its refusal must not end the subscription")
			}
			s.Send(0, 3)
			r.Ack(r.Expect(0, 3))

			s.SubscribeTopic[c.field] = []string{"forbidden"}
			_, err := w.TrySubscribe()
			requireCode(t, codeSubscribe, err)
			assert.ErrorContains(t, err, "NOPERM")
		})
	}
}

func TestDatabase(t *testing.T) {
	s := scene(t, Streams)
	cli(t, "-n", "3", "xadd", s.Name, "*", "body", "0")
	cli(t, "-n", "4", "xadd", s.Name, "*", "body", "1")
	w := s.Worker()
	w.Connection["urls"] = []string{w.Connection["urls"].([]string)[0] + "/3"}
	w.Subscribe().Expect(0, 1)
	w.Connection["database"] = 4
	w.Subscribe().Expect(1, 2)
}

func TestSubscribersShareAllButTheirBlockedRead(t *testing.T) {
	s := scene(t, Streams)
	w := s.Worker()
	const subscribers = 2 * sharedConnections
	var readers []*drivertest.Reader
	for i := range subscribers {
		w.Subscription.Subscriber = fmt.Sprint(s.Name, i)
		readers = append(readers, w.Subscribe())
	}
	s.Send(0, 1)
	for _, r := range readers {
		r.Ack(r.Expect(0, 1))
	}
	assert.LessOrEqual(t, w.Network.Open(), subscribers+sharedConnections)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	set := servers.NewRedisSentinel(t)
	scenes := map[string]*drivertest.Scene{}
	for _, factory := range []drivers.Factory{Streams, PubSub} {
		s := harness(factory, set.Nodes[0]).Scene(t, drivertest.Plain)
		s.Broker.Connection["urls"] = set.URLs
		_, err := s.Worker().TrySubscribe()
		require.ErrorContains(t, err, "sentinel.masterName")
		maps.Copy(s.Broker.Connection, set.Settings)
		scenes[factory.ID] = s
	}
	channel, s := scenes[PubSub.ID], scenes[Streams.ID]
	listening := channel.Subscribe()
	channel.Send(0, 1)
	listening.Expect(0, 1)

	byAddress := harness(Streams, set.Nodes[1]).Scene(t, drivertest.Plain)
	_, err := byAddress.Worker().TrySubscribe()
	require.ErrorContains(t, err, "read-only replica")

	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 10)
	r.Ack(r.Expect(0, 10)[:4])
	// A shutdown waits for the replica to catch up.
	set.Nodes[0].Stop(t)
	requireCode(t, codeLost, r.Failure())
	requireCode(t, codeLost, listening.Failure())
	r.Abandon()
	w.Resubscribe().Expect(4, 10)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := servers.NewRedisCluster(t).Nodes
	s := harness(Streams, nodes[0]).Scene(t, drivertest.Plain)
	// These hash to three different masters.
	streams := []string{"a", "b", "c"}
	s.SubscribeTopic["streams"] = streams
	for _, node := range nodes {
		cliOn(t, node, strings.Fields("acl setuser reader on >secret ~* +@stream +cluster|slots")...)
	}
	w := s.Worker()
	w.Connection["username"], w.Connection["password"] = "reader", "secret"
	r := w.Subscribe()
	var sent []message.Message
	for i, stream := range streams {
		sent = append(sent, message.Message{Topic: stream, Body: fmt.Append(nil, i)})
	}
	s.Publish(sent...)
	r.ExpectLag(3)
	got := r.Take(3)
	assert.ElementsMatch(t, drivertest.Bodies(sent), drivertest.Bodies(got))
	r.Ack(got)
	r.Close(drivers.Leaving)
	for _, node := range nodes[:3] {
		assert.Equal(t, "1", cliOn(t, node, "dbsize"))
	}
	require.NoError(t, s.Worker().Seek(drivers.Position(got[0].ID)))
	r = s.Subscribe()
	assert.Equal(t, got[0].ID, r.Take(1)[0].ID)
	r.Close(drivers.Leaving)
	require.NoError(t, s.Worker().Forget())

	channel := harness(PubSub, nodes[1]).Scene(t, drivertest.Plain)
	listening := channel.Subscribe()
	channel.Broker.Connection["urls"] = []string{nodes[2].URL}
	channel.Send(0, 100)
	listening.Expect(0, 100)
}

func TestBadSettingsNameTheirField(t *testing.T) {
	refused := func(factory drivers.Factory, want string, connection, topic object) {
		settings := object{"brokerConnection": connection, "subscribeTopic": topic}
		assert.ErrorContains(t, drivertest.Decode(settings, factory.NewConfig()), want)
	}
	one := object{"streams": []string{"s"}}
	refused(Streams, "brokerConnection.urls[0]", object{"urls": []string{"redis://h/orders"}}, one)
	refused(Streams, "brokerConnection.sentinel.masterName", object{"sentinel": object{}}, one)
	refused(Streams, "subscribeTopic.streams[1]", object{}, object{"streams": []string{"s", "s"}})
	refused(Streams, "subscribeTopic.startFrom", object{}, object{"streams": []string{"s"}, "startFrom": "0-0"})
	refused(PubSub, "subscribeTopic.channels", object{}, object{})
	refused(PubSub, "subscribeTopic.patterns[0]", object{}, object{"patterns": []string{""}})
}
