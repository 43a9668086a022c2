package publish_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/publish"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

func openJetStream(t testing.TB, broker *servers.Broker) handlers.Handler {
	return handlertest.Open(t, publish.Kind, settings{
		"factory": settings{"id": "jetstream"}, "topic": "copies",
		"brokerConnection": settings{"urls": []string{broker.URL}, "username": broker.Username, "password": broker.Password},
	}, handlertest.Env())
}

func copiesStream(t testing.TB, broker *servers.Broker) jetstream.Stream {
	conn, err := nats.Connect(broker.URLWithCredentials(), nats.NoReconnect(), nats.Timeout(handlertest.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(handlertest.Patience))
	require.NoError(t, err)
	stream, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "copies"})
	require.NoError(t, err)
	return stream
}

func TestForwardsToARealBrokerThroughARestart(t *testing.T) {
	broker := servers.NewNATS(t)
	handler := openJetStream(t, broker)
	deliver := func(call *handlers.Call) {
		require.Eventually(t, func() bool {
			handler.Handle(t.Context(), call)
			return call.Results[0].Outcome == handlers.Done
		}, handlertest.Patience, 20*time.Millisecond)
	}
	assert.Contains(t, handlertest.Send(t, handler, "early").Detail, "no stream takes the subject")
	copiesStream(t, broker)

	want := []string{"\x00\xff", ""}
	for i := range 200 {
		want = append(want, strconv.Itoa(i))
	}
	first := handlertest.Bodies(want...)
	first.Messages[0].Headers = []message.Header{{Name: "region", Value: []byte("eu")}}
	deliver(first)
	assert.Equal(t, slices.Repeat(outcomes{handlers.Done}, len(want)), handlertest.Outcomes(*first))
	assert.Equal(t, outcomes{handlers.Rejected}, handle(t, handler, strings.Repeat("x", 9<<20)))

	broker.Stop(t)
	assert.Equal(t, outcomes{handlers.Unavailable}, handle(t, handler, "lost"))
	broker.Start(t)
	deliver(handlertest.Bodies("after"))

	stream := copiesStream(t, broker)
	require.EqualValues(t, len(want)+1, stream.CachedInfo().State.Msgs)
	for i, body := range append(want, "after") {
		got, err := stream.GetMsg(t.Context(), uint64(i+1))
		require.NoError(t, err)
		assert.Equal(t, body, string(got.Data))
		assert.Equal(t, i == 0, got.Header.Get("region") == "eu")
	}
}

func TestAProbeTriesTheDestination(t *testing.T) {
	broker := servers.NewNATS(t)
	probe := func(password string) error {
		config, err := handlertest.Decode(t, publish.Kind, settings{
			"factory": settings{"id": "nats"}, "topic": "copies",
			"brokerConnection": settings{"urls": []string{broker.URL}, "username": broker.Username, "password": password},
		})
		require.NoError(t, err)
		require.Implements(t, (*handlers.Prober)(nil), config)
		return config.(handlers.Prober).Probe(t.Context(), handlertest.Env())
	}
	assert.NoError(t, probe(broker.Password))
	assert.ErrorContains(t, probe("wrong"), "Authorization Violation")
}

func BenchmarkToJetStream(b *testing.B) {
	broker := servers.NewNATS(b)
	copiesStream(b, broker)
	handler := openJetStream(b, broker)
	for _, size := range []int{1, 250} {
		b.Run("batch="+strconv.Itoa(size), func(b *testing.B) {
			b.SetParallelism(8)
			b.RunParallel(func(pb *testing.PB) {
				call := handlertest.Bodies(slices.Repeat([]string{strings.Repeat("x", 1024)}, size)...)
				for pb.Next() {
					call.Deadline = time.Now().Add(handlertest.Patience)
					handler.Handle(b.Context(), call)
					assert.Equal(b, handlers.Done, call.Results[0].Outcome)
				}
			})
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
