package stan

import (
	"bytes"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/stan.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = drivertest.Object

func harness(server func(t *testing.T, need drivertest.Need) *servers.Broker, extra object) drivertest.Harness {
	return drivertest.Harness{Factory: Factory, ConnectCode: codeConnect, Deadline: 2 * time.Second, Broker: func(t *testing.T, need drivertest.Need) drivertest.Broker {
		b := server(t, need)
		connection := object{"urls": []string{b.URL}, "clusterId": servers.STANClusterID, "username": b.Username, "password": b.Password}
		if need == drivertest.TLS || need == drivertest.MutualTLS {
			connection["tls"] = b.TLS.ClientSettings()
		}
		return drivertest.Broker{
			Connection: connection,
			Restart:    func() { b.Restart(t) },
			Topic: func(_ *testing.T, name string) (string, object) {
				settings := object{"channel": name}
				maps.Copy(settings, extra)
				return name, settings
			},
		}
	}}
}

func serverFor(t *testing.T, need drivertest.Need) *servers.Broker {
	switch need {
	case drivertest.Restartable:
		return servers.NewSTAN(t)
	case drivertest.Impatient:
		return servers.NewSTAN(t, "--hb_interval", "200ms", "--hb_timeout", "1s", "--hb_fail_count", "1")
	}
	return servers.STAN(t)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(serverFor, nil))
}

func TestConformanceInAQueueGroup(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(serverFor, object{"queueGroup": "shared"}))
}

// newScene uses the shared server, or starts one with the flags.
func newScene(t *testing.T, flags ...string) *drivertest.Scene {
	t.Parallel()
	return harness(func(t *testing.T, _ drivertest.Need) *servers.Broker {
		if len(flags) > 0 {
			return servers.NewSTAN(t, flags...)
		}
		return servers.STAN(t)
	}, nil).Scene(t, drivertest.Plain)
}

func outsider(t testing.TB, b *servers.Broker, clientID string) stan.Conn {
	conn, err := stan.Connect(servers.STANClusterID, clientID, stan.NatsURL(b.URL), stan.ConnectWait(drivertest.Patience),
		stan.NatsOptions(nats.UserInfo(b.Username, b.Password), nats.Timeout(drivertest.Patience)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func requireCode(t *testing.T, want int, err error) {
	t.Helper()
	code, fatal := drivers.Classify(err)
	require.Equal(t, want, code, "%v", err)
	require.False(t, fatal, "%v", err)
}

func TestAdoptsAnotherClientsDurable(t *testing.T) {
	s := newScene(t)
	legacy := outsider(t, servers.STAN(t), s.Name)
	for number := range 5 {
		require.NoError(t, legacy.Publish(s.Name, []byte(strconv.Itoa(number))))
	}
	_, err := legacy.Subscribe(s.Name, func(*stan.Msg) {}, stan.DurableName("old"), stan.StartAtSequence(3), stan.SetManualAckMode())
	require.NoError(t, err)

	s.SubscribeTopic["durableName"], s.SubscribeTopic["clientId"] = "old", s.Name
	_, err = s.Worker().TrySubscribe()
	requireCode(t, codeConnect, err)
	require.ErrorContains(t, err, "already registered")

	require.NoError(t, legacy.Close())
	first := s.Subscribe().Expect(2, 5)[0]
	assert.Equal(t, s.Name+"/3", first.ID)
	assert.WithinDuration(t, time.Now(), first.Time, time.Hour)
}

func TestThawedOwnerLeavesItsHeirAlone(t *testing.T) {
	s := newScene(t)
	s.Send(0, 5)
	old := s.Worker()
	frozen := old.Subscribe()
	held := frozen.Expect(0, 5)
	old.Network.Freeze()
	heir := s.Subscribe()
	heir.Expect(0, 5)

	frozen.Ack(held)
	old.Network.Thaw()
	require.ErrorIs(t, frozen.Failure(), drivers.ErrTakenOver)
	frozen.Close(drivers.Leaving)
	s.Send(5, 6)
	heir.Expect(5, 6)
	heir.Close(drivers.Moving)
	s.Subscribe().Expect(0, 6)
}

func TestClosingBeforeItKnowsOfItsHeir(t *testing.T) {
	s := newScene(t)
	s.Send(0, 1)
	old := s.Worker()
	frozen := old.Subscribe()
	old.Network.Freeze()
	heir := s.Subscribe()
	heir.Expect(0, 1)
	old.Network.Thaw()
	frozen.Abandon()
	s.Send(1, 2)
	heir.Expect(1, 2)
}

func TestLostConnectionAndWrongCluster(t *testing.T) {
	s := newScene(t)
	w := s.Worker()
	r := w.Subscribe()
	w.Network.Cut()
	requireCode(t, codeLost, r.Failure())

	w.Connection["clusterId"] = "other"
	_, err := w.Probe()
	requireCode(t, codeConnect, err)
	require.ErrorContains(t, err, "clusterId")
}

func TestRefusedSubscription(t *testing.T) {
	s := newScene(t, "--max_channels", "1")
	s.Publish(message.Message{Topic: "other"})
	_, err := s.Worker().TrySubscribe()
	requireCode(t, codeSubscribe, err)
}

func TestGapIsReported(t *testing.T) {
	s := newScene(t, "--max_msgs", "5")
	s.SubscribeTopic["maxInflight"] = 2
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 2)
	held := r.Expect(0, 2)
	assert.Equal(t, 2, r.Consumer.(drivers.Windowed).Window())
	s.Send(2, 20)
	r.Ack(held)
	r.Expect(15, 17)
	require.Len(t, w.Gaps(), 1)
	assert.EqualValues(t, 13, w.Gaps()[0].Count)
}

func TestBodiesPastTheBufferAreReadAgain(t *testing.T) {
	const count, size, buffer = 30, 10 << 10, 64 << 10
	s := newScene(t, "--max_msgs", strconv.Itoa(count))
	w := s.Worker()
	w.Subscription.BufferBytes = buffer
	r := w.Subscribe()
	body := func(number int) []byte { return bytes.Repeat([]byte{byte(number)}, size) }
	// The second lot pushes the first ten out of the channel, and only the first
	// four of those fit into the buffer.
	for number := range count + 10 {
		s.Publish(message.Message{Body: body(number)})
	}
	r.ExpectLag(count + 10)
	_, held := r.Consumer.(*consumer).inbox.Held()
	assert.Less(t, held, buffer)

	for i, msg := range r.Take(count + 4) {
		if i >= 4 {
			i += 6
		}
		assert.True(t, bytes.Equal(body(i), msg.Body), "message %d", i)
	}
	assert.Len(t, w.Gaps(), 6)
	r.ExpectLag(0)
}

func TestSeekToASequenceInAGroupWithDeadMembers(t *testing.T) {
	s := newScene(t)
	s.SubscribeTopic["queueGroup"] = "shared"
	replica := func(number int) *drivertest.Worker {
		w := s.Worker()
		w.Subscription.Replica, w.Subscription.Replicas = number, 2
		return w
	}
	s.Send(0, 10)
	for number := range 2 {
		w := replica(number)
		w.Subscribe()
		w.Network.Kill()
	}
	require.NoError(t, replica(0).Seek(drivers.Position(s.Name+"/8")))
	replica(1).Subscribe().Expect(7, 10)
}

func TestPublishRefusesOnlyCulprits(t *testing.T) {
	s := newScene(t)
	errs := s.TryPublish(message.Message{Body: make([]byte, 2<<20)}, message.Message{Topic: "a.*"}, message.Message{Body: []byte("0")})
	assert.ErrorIs(t, errs[0], drivers.ErrRefused)
	assert.ErrorIs(t, errs[1], drivers.ErrRefused)
	require.NoError(t, errs[2])
	s.Subscribe().Expect(0, 1)
}

func TestBadSettingsNameTheirField(t *testing.T) {
	cluster, channel := object{"clusterId": "c"}, object{"channel": "c"}
	for want, settings := range map[string][2]object{
		"brokerConnection.clusterId":   {nil, channel},
		"brokerConnection.inboxPrefix": {{"clusterId": "c", "inboxPrefix": "mine"}, channel},
		"subscribeTopic.channel":       {cluster, {"channel": "orders.*"}},
		"subscribeTopic.clientId: may": {cluster, {"channel": "c", "clientId": "a.b"}},
		"subscribeTopic.clientId: has": {cluster, {"channel": "c", "clientId": "a", "queueGroup": "g"}},
		"subscribeTopic.durableName":   {cluster, {"channel": "c", "durableName": "a:b", "queueGroup": "g"}},
	} {
		err := drivertest.Decode(object{"brokerConnection": settings[0], "subscribeTopic": settings[1]}, Factory.NewConfig())
		assert.ErrorContains(t, err, want)
	}
}
