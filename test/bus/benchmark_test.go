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

func countingHandler(t testing.TB) (url string, delivered *atomic.Int64) {
	delivered = new(atomic.Int64)
	return serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		delivered.Add(1)
	}), delivered
}

// deliverTo starts a worker and a subscriber, and returns the count of its deliveries.
func (s *scene) deliverTo() *atomic.Int64 {
	url, delivered := countingHandler(s.t)
	s.do("POST subscribers", subscriberOf("t", url)).is(201)
	s.addWorker("w")
	fleet.Eventually(s.t, "the subscriber", func() bool { return s.state("t").Phase == "running" })
	return delivered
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

// BenchmarkBacklog times the delivery of what was published beforehand.
func BenchmarkBacklog(b *testing.B) {
	for name, file := range map[string]string{
		"subscriber": `subscribers: [{id: s, config: {factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {http: {url: %q}}}}]`,
		"callback":   `bus: {clients: [{id: c, address: %q, rights: {subscribe: [t]}, subscriptions: [{topic: t, callback: flexberry}]}]}`,
	} {
		b.Run(name, func(b *testing.B) {
			s := durableScene(b)
			url, delivered := countingHandler(b)
			s.load(fmt.Sprintf(file, url))
			var sent atomic.Int64
			s.flood(func() bool { return sent.Add(1) <= int64(b.N) })
			s.addWorker("w")
			fleet.Eventually(b, "a delivery", func() bool { return delivered.Load() > 0 })
			b.ResetTimer()
			before := delivered.Load()
			fleet.Eventually(b, "the deliveries", func() bool { return delivered.Load() >= int64(b.N) })
			b.ReportMetric(float64(int64(b.N)-before)/b.Elapsed().Seconds(), "delivered/s")
		})
	}
}

// BenchmarkFanOut times one message to 2,000 subscribers, and counts the
// transactions that those cost while they are idle.
func BenchmarkFanOut(b *testing.B) {
	const subscribers, rest = 2000, 12 * time.Second
	s := durableScene(b)
	url, delivered := countingHandler(b)
	file := fmt.Sprintf("configurations: [{id: c, factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {http: {url: %q}}}]\nsubscribers:\n", url)
	for i := range subscribers {
		file += fmt.Sprintf("  - {id: s%d, config: {$ref: [/configurations/c]}}\n", i)
	}
	s.load(file)
	s.addWorker("w")
	fleet.Eventually(b, "the subscribers", func() bool {
		return value[int](s, `SELECT count(*) FROM claims WHERE phase = 'running'`) == subscribers
	})
	for sent := int64(1); b.Loop(); sent++ {
		s.as("sender").do("POST bus/topics/t/messages", payload).is(200)
		fleet.Eventually(b, "the deliveries", func() bool { return delivered.Load() >= sent*subscribers })
	}
	// A connection may take ten seconds to report its counts.
	commits := func() float64 {
		time.Sleep(rest)
		return value[float64](s, `SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()`)
	}
	before := commits()
	b.ReportMetric((commits()-before)/rest.Seconds(), "idle-commits/s")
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
