package bus

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/bus"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

const senders = 64

var payload = `{"text":"` + strings.Repeat("x", 245) + `"}`

// durableScene has PostgreSQL's own defaults, and one API node, which asks for credentials.
func durableScene(b *testing.B) *scene {
	s := startScene(b, servers.NewPostgres(b, "fsync=on", "full_page_writes=on").URL)
	s.nodes[1].Stop(b)
	s.urls = s.urls[:1]
	require.Equal(b, "on on", value[string](s, `SELECT current_setting('fsync') || ' ' || current_setting('synchronous_commit')`))
	s.load(`bus: {topics: [{id: t}], clients: [{id: sender, passwordHash: HASH, rights: {publish: [t]}}]}`)
	return s
}

// deliverTo starts a worker and a subscriber, and returns the count of its deliveries.
func (s *scene) deliverTo() *atomic.Int64 {
	var delivered atomic.Int64
	s.do("POST subscribers", subscriberOf("t", serve(s.t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		delivered.Add(1)
	}))).is(201)
	s.addWorker("w")
	fleet.Eventually(s.t, "the subscriber", func() bool { return s.state("t").Phase == "running" })
	return &delivered
}

// flood publishes for as long as more says. Each sender has a key and one
// request in flight, on a bare connection, to leave the processors to the bus.
func (s *scene) flood(more func() bool) {
	var sending sync.WaitGroup
	for key := range senders {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", strings.TrimPrefix(s.urls[0], "http://"))
		require.NoError(s.t, err)
		request := fmt.Appendf(nil, "POST /ambss/v1/bus/topics/t/messages?key=%d HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n%s",
			key, credentials("sender", password), len(payload), payload)
		sending.Go(func() {
			defer conn.Close()
			for answers := bufio.NewReader(conn); more(); {
				_, _ = conn.Write(request)
				response, err := http.ReadResponse(answers, nil)
				if !assert.NoError(s.t, err) || !assert.NoError(s.t, response.Body.Close()) || !assert.Equal(s.t, 200, response.StatusCode) {
					return
				}
			}
		})
	}
	sending.Wait()
}

// BenchmarkPublish times durable publishes while they are being delivered.
func BenchmarkPublish(b *testing.B) {
	s := durableScene(b)
	delivered := s.deliverTo()
	var sent atomic.Int64
	b.ResetTimer()
	s.flood(func() bool { return sent.Add(1) <= int64(b.N) })
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "published/s")
	fleet.Eventually(b, "the deliveries", func() bool { return delivered.Load() >= int64(b.N) })
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "delivered/s")
}

// BenchmarkPull times Flexberry's pull by index, with a million copies queued.
func BenchmarkPull(b *testing.B) {
	s := durableScene(b)
	s.load(`bus: {clients: [{id: reader, passwordHash: HASH, rights: {subscribe: [t]}, subscriptions: [{topic: t}]}]}`)
	publisher := bus.NewPublisher(s.pool)
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() { publisher.Run(b.Context()) })
	batch := make([]bus.Publication, 1000)
	for i := range batch {
		batch[i] = bus.Publication{Trusted: true, Message: bus.Message{Topic: "t", Priority: int32(i % 10), Body: []byte(payload)}}
	}
	for range bus.DefaultMaxMessages / len(batch) {
		require.NoError(b, publisher.Publish(b.Context(), batch...)[len(batch)-1].Err)
	}
	// Autovacuum does this within a minute.
	_, err := s.pool.Exec(b.Context(), "VACUUM ANALYZE bus_copies, bus_messages")
	require.NoError(b, err)
	reader := s.as("reader")
	for _, index := range []int{0, 1000, 10_000, 100_000, 500_000, 999_999} {
		b.Run(fmt.Sprint("index=", index), func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				reader.do(fmt.Sprint("GET /RestService/Message?clientId=reader&messageTypeId=t&index=", index)).is(200, "xxx")
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}

// BenchmarkSteadyLoad publishes and delivers 5,000 messages a second, and logs
// the size of the bus's tables. Each iteration is half a minute.
func BenchmarkSteadyLoad(b *testing.B) {
	const perSecond = 5000
	s := durableScene(b)
	delivered := s.deliverTo()
	for b.Loop() {
		var sent atomic.Int64
		began := time.Now()
		s.flood(func() bool {
			n := sent.Add(1)
			time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / perSecond)))
			return n <= 30*perSecond
		})
		size := value[float64](s, `SELECT sum(pg_total_relation_size(oid)) / 2 ^ 20 FROM pg_class WHERE relkind = 'r' AND relname LIKE 'bus\_%'`)
		b.Logf("after %s: %d delivered, %.0f MiB", b.Elapsed().Round(time.Second), delivered.Load(), size)
		b.ReportMetric(size, "MiB")
	}
}
