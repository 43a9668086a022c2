package nats_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/drivers/nats"
	"subfleet/message"
	"subfleet/test/servers"
)

type object = drivertest.Object

func TestMain(m *testing.M) { servers.Main(m) }

// harness uses the shared server, unless it is given lines for one of its own.
func harness(lines ...string) drivertest.Harness {
	return drivertest.Harness{
		Factory: nats.Factory, ConnectCode: -402, Deadline: time.Second,
		Broker: func(t *testing.T, need drivertest.Need) drivertest.Broker {
			server := servers.NATS(t)
			if need == drivertest.Impatient {
				server = servers.NewNATS(t, `ping_interval: "1s"`)
			} else if need == drivertest.Restartable || len(lines) > 0 {
				server = servers.NewNATS(t, lines...)
			}
			return drivertest.Broker{
				Connection: drivertest.Connection(server, need),
				Restart:    func() { server.Restart(t) },
				Topic: func(_ *testing.T, name string) (string, object) {
					return name + ".a", object{"subjects": []string{name + ".*"}}
				},
			}
		},
	}
}

func scene(t *testing.T, lines ...string) *drivertest.Scene {
	t.Parallel()
	return harness(lines...).Scene(t, drivertest.Plain)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness())
}

func TestOverflowIsCountedAndSparesOthers(t *testing.T) {
	s := scene(t)
	w := s.Worker()
	other := w.Subscribe()
	w.Subscription.BufferBytes = 10_000
	slow := w.Subscribe()
	assert.Equal(t, 1, w.Network.Open(), "equal settings share a connection")
	for range 50 {
		s.Publish(message.Message{Body: make([]byte, 1000)})
	}
	other.Take(50)
	s.Eventually(func(t *assert.CollectT) { assert.EqualValues(t, 40, w.Lost()) })
	slow.Take(7)
	slow.Close(drivers.Moving)
	assert.EqualValues(t, 43, w.Lost(), "what was buffered at the close is lost too")
}

func TestLostConnectionIsAGapAfterWhatWasBuffered(t *testing.T) {
	s := scene(t)
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	r.ExpectLag(5)
	w.Network.Cut()
	s.Eventually(func(t *assert.CollectT) { assert.Len(t, w.Gaps(), 1) })
	r.Expect(0, 5)
	drivertest.RequireRetried(t, r.Failure(), -402, "connection was lost")
}

func TestQueueGroupIsSharedWithOtherSubscribers(t *testing.T) {
	s := scene(t)
	s.SubscribeTopic["queueGroup"] = "team"
	first, second := s.Subscribe(), s.Subscribe()
	s.Send(0, 100)
	s.Eventually(func(c *assert.CollectT) {
		a, _ := first.Consumer.(drivers.Lagger).Lag(t.Context())
		b, _ := second.Consumer.(drivers.Lagger).Lag(t.Context())
		assert.True(c, a > 0 && b > 0 && a+b == 100, "shares of %d and %d", a, b)
	})
}

func TestFedWithoutAClientLibrary(t *testing.T) {
	s := scene(t)
	s.SubscribeTopic["subjects"] = []string{s.Name + ".a", s.Name + ".b.>"}
	r := s.Subscribe()
	conn, err := net.Dial("tcp", servers.NATS(t).Addr)
	require.NoError(t, err)
	defer conn.Close()
	const header = "NATS/1.0\r\ncontent-type: text/plain\r\n\r\n"
	_, err = fmt.Fprintf(conn, "CONNECT {\"user\":%q,\"pass\":%q,\"headers\":true}\r\nHPUB %s.b.c answer %d %d\r\n%shello\r\n",
		servers.Username, servers.Password, s.Name, len(header), len(header)+5, header)
	require.NoError(t, err)
	msg := r.Take(1)[0]
	assert.Equal(t, "hello", string(msg.Body))
	assert.Equal(t, s.Name+".b.c", msg.Topic)
	assert.Equal(t, "text/plain", msg.ContentType)
	assert.Equal(t, []string{"answer"}, drivertest.HeaderValues(msg)["Nats-Reply-To"])
}

func TestDeniedSubjects(t *testing.T) {
	s := scene(t, fmt.Sprintf(`accounts { A { users [{user: %s, password: '%s',
		permissions: {subscribe: {deny: "secret"}, publish: {deny: "secret"}}}] } }`, servers.Username, servers.Password))
	w := s.Worker()
	allowed := w.Subscribe()
	s.SubscribeTopic["subjects"] = []string{"secret"}
	for range 2 {
		_, err := w.TrySubscribe()
		drivertest.RequireRetried(t, err, -406, "Permissions Violation")
	}
	require.ErrorContains(t, s.TryPublish(message.Message{Topic: "secret"})[0], "Permissions Violation")
	s.Send(0, 1)
	allowed.Expect(0, 1)
}

func TestSubscriptionLimitOpensAnotherConnection(t *testing.T) {
	s := scene(t, "max_subscriptions: 100")
	w := s.Worker()
	var last *drivertest.Reader
	for range 101 {
		last = w.Resubscribe()
	}
	s.Send(0, 1)
	last.Expect(0, 1)
	assert.Equal(t, 2, w.Network.Open())
}

func TestRefusedMessages(t *testing.T) {
	s := scene(t)
	r := s.Subscribe()
	errs := s.TryPublish(
		message.Message{Topic: "a b"},
		message.Message{Topic: "a.*"},
		message.Message{Topic: "$JS.API.STREAM.PURGE." + s.Name},
		message.Message{Body: make([]byte, 2<<20)},
		message.Message{Headers: []message.Header{{Name: "a:\r\nb"}}},
		message.Message{Body: []byte("0"), Headers: []message.Header{{Name: "Nats-Rollup", Value: []byte("all")}}},
	)
	for i, err := range errs[:5] {
		require.ErrorIs(t, err, drivers.ErrRefused, "message %d", i)
	}
	require.NoError(t, errs[5])
	assert.Empty(t, r.Expect(0, 1)[0].Headers)
}
