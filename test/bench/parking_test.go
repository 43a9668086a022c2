package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// sickMark is in the body of each message that a sickHandler may fail.
const sickMark = `"sick":true`

// sickHandler times the successes of the messages that are not marked.
type sickHandler struct {
	url string
	// onMarked answers the marked messages. While it is nil they succeed.
	onMarked atomic.Pointer[http.HandlerFunc]
	marked   atomic.Int64

	mu           sync.Mutex
	others       int
	first, last  time.Time
	longestPause time.Duration
}

func newSickHandler(b *testing.B, onMarked http.HandlerFunc) *sickHandler {
	h := &sickHandler{}
	if onMarked != nil {
		h.onMarked.Store(&onMarked)
	}
	server := httptest.NewServer(h)
	b.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	h.url = server.URL
	return h
}

func (h *sickHandler) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	if body, _ := io.ReadAll(request.Body); bytes.Contains(body, []byte(sickMark)) {
		if answer := h.onMarked.Load(); answer != nil {
			(*answer)(response, request)
		} else {
			h.marked.Add(1)
		}
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if h.others++; h.others == 1 {
		h.first, h.last = now, now
	}
	h.longestPause, h.last = max(h.longestPause, now.Sub(h.last)), now
}

// awaitOthers returns the rate at which that many unmarked messages succeeded.
func (h *sickHandler) awaitOthers(b *testing.B, messages int) (perSecond float64) {
	fleet.Eventually(b, "the healthy messages", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		perSecond = float64(h.others) / h.last.Sub(h.first).Seconds()
		return h.others >= messages
	})
	return perSecond
}

func failing(response http.ResponseWriter, _ *http.Request) {
	response.WriteHeader(http.StatusInternalServerError)
}

func hanging(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }

// markedBacklog publishes messages of about 100 bytes, each with the key and mark that describe gives it.
func markedBacklog(b *testing.B, factory string, messages int, describe func(number int) (key int, marked bool)) *traffic.Stream {
	stream := traffic.NewStream(b, factory, traffic.Broker(b, factory, false))
	for from := 0; from < messages; from += 1000 {
		chunk := make([]message.Message, 1000)
		for i := range chunk {
			key, marked := describe(from + i)
			chunk[i] = message.Message{
				Key:  []byte(strconv.Itoa(key)),
				Body: fmt.Appendf(nil, `{"key":%d,"sick":%t,"text":"%s"}`, key, marked, filler()[from+i:][:64]),
			}
		}
		require.NoError(b, stream.Publish(b.Context(), chunk...))
	}
	return stream
}

func (r *rig) remove(id string) {
	r.Do("POST subscribers/"+id+"/stop", nil)
	r.AwaitPhase(id, "stopped")
	r.Do("DELETE subscribers/"+id+"?purge=true", nil)
}

// BenchmarkParkingOneKey has a fifth of the traffic on one key, and times the other keys.
func BenchmarkParkingOneKey(b *testing.B) {
	const messages = 200_000
	for _, factory := range []string{"kafka", "jetstream"} {
		b.Run(factory, func(b *testing.B) {
			r, stream := newRig(b), markedBacklog(b, factory, messages, func(number int) (int, bool) {
				return min(1, number%5) * (1 + number%1000), number%5 == 0
			})
			others := func(id string, answer http.HandlerFunc, delivery object) (perSecond float64, longestPause time.Duration) {
				h := newSickHandler(b, answer)
				r.Create(id, stream.Config(h.url, delivery))
				perSecond = h.awaitOthers(b, messages*4/5)
				r.remove(id)
				return perSecond, h.longestPause
			}
			// In order, even a healthy key with a fifth of the traffic would slow the others, and flatter the result.
			usual, _ := others("healthy", nil, object{"ordering": "none"})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(usual, "usual/s")
			for name, answer := range map[string]http.HandlerFunc{"fails": failing, "hangs": hanging} {
				perSecond, pause := others(name, answer, object{"drainTimeout": "0s"})
				b.ReportMetric(100*perSecond/usual, name+"-%")
				b.ReportMetric(pause.Seconds(), name+"-longest-pause-s")
			}
		})
	}
}

// BenchmarkParkingManyKeys parks 100,000 keys for an hour, among a few that succeed.
func BenchmarkParkingManyKeys(b *testing.B) {
	const messages, parked = 101_000, 100_000
	r, h := newRig(b), newSickHandler(b, failing)
	stream := markedBacklog(b, "kafka", messages, func(number int) (int, bool) { return number, number%101 > 0 })
	report := func(name string, value float64) { b.Logf("%-40s %10.2f", name, value) }
	timed := func(do func()) float64 {
		began := time.Now()
		do()
		return time.Since(began).Seconds()
	}
	// The worker counts parked messages once it has read their keys.
	awaitKnown := func() {
		fleet.Eventually(b, "the parked keys", func() bool {
			return bytes.Contains(fleet.NewClient(b, r.worker.URL).Do("GET /metrics", nil), fmt.Appendf(nil, "subfleet_worker_parked_messages %d\n", parked))
		})
	}

	r.Create("orders", stream.Config(h.url, object{"retry": object{"schedule": []string{"1h"}}}))
	// Polling the state all along would take a good part of the CPU.
	h.awaitOthers(b, messages-parked)
	r.Await("orders", "all parked", func(state fleet.State) bool { return state.Parked == parked })
	report("called and parked, messages/s", parked/time.Since(h.first).Seconds())

	time.Sleep(2 * time.Second)
	before := readUsage(b, r.worker.Process)
	time.Sleep(5 * time.Second)
	report("idle CPU, % of a core", (readUsage(b, r.worker.Process).cpuSeconds-before.cpuSeconds)/5*100)

	report("stop, s", timed(func() { r.Stop("orders") }))
	report("start until every key is known, s", timed(func() { r.Start("orders"); awaitKnown() }))
	former := r.worker
	r.worker = fleet.StartWorker(b, r.postgres.URL, "successor")
	report("kill -9 until every key is known, s", timed(func() { former.Kill(); awaitKnown() }))

	idle := readUsage(b, r.worker.Process)
	h.onMarked.Store(nil)
	r.Do("POST subscribers/orders/parked/retry", nil)
	report("drained, messages/s", parked/timed(func() {
		fleet.Eventually(b, "every call", func() bool { return h.marked.Load() >= parked })
		r.Await("orders", "nothing parked", func(state fleet.State) bool { return state.Parked == 0 })
	}))
	require.EqualValues(b, parked, h.marked.Load())
	report("worker CPU for parking, µs/message", before.cpuSeconds*1e6/parked)
	report("worker CPU for draining, µs/message", (readUsage(b, r.worker.Process).cpuSeconds-idle.cpuSeconds)*1e6/parked)
	report("peak memory while parking, MiB", before.peakMiB)
	report("peak memory while draining, MiB", readUsage(b, r.worker.Process).peakMiB)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkParkingNeighbours times a healthy subscriber of large messages,
// alone and beside 40 whose handlers are dead and who have the same backlog.
func BenchmarkParkingNeighbours(b *testing.B) {
	const messages, size, dead = 2000, 300_000, 40
	r, stream := newRig(b), backlog(b, "jetstream", servers.NewNATS(b), messages, size, 1000)
	rate := func(id string) float64 {
		var calls atomic.Int64
		r.Create(id, stream.Config(serve(b, func() int {
			time.Sleep(100 * time.Millisecond)
			calls.Add(1)
			return http.StatusOK
		}), nil))
		fleet.Eventually(b, "a call", func() bool { return calls.Load() > 0 })
		began := time.Now()
		fleet.Eventually(b, "the backlog", func() bool { return calls.Load() >= messages })
		return messages / time.Since(began).Seconds()
	}
	alone := rate("alone")
	for i := range dead {
		r.Create(fmt.Sprint("dead-", i), stream.Config(fmt.Sprint("http://127.0.0.1:", servers.FreePort(b)), nil))
	}
	for i := range dead {
		r.AwaitPhase(fmt.Sprint("dead-", i), "retrying", "stalled")
	}
	b.ReportMetric(100*rate("beside")/alone, "%-of-alone")
	b.ReportMetric(alone, "alone/s")
	b.ReportMetric(readUsage(b, r.worker.Process).peakMiB, "peak-MiB")
	b.ReportMetric(0, "ns/op")
}
