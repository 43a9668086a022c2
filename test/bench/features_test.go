package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// The benchmarks here run the built binary on its own, feature by feature. Each
// is one long run, so give -benchtime 1x.

type object = fleet.Object

func TestMain(m *testing.M) { servers.Main(m) }

// rig is a database, an API node and one worker.
type rig struct {
	fleet.Client
	b        *testing.B
	postgres *servers.Postgres
	worker   *fleet.Worker
}

const echoProgram = `#!/usr/bin/env python3
import json, random, sys
failing = float(sys.argv[1])
for line in sys.stdin:
    event = json.loads(line)
    failed = event["type"] == "message" and random.random() < failing
    print(json.dumps({"id": event["id"], "outcome": "retry" if failed else "done"}), flush=True)
`

func newRig(b *testing.B) *rig {
	postgres := servers.NewPostgres(b, "fsync=on", "synchronous_commit=on", "full_page_writes=on")
	r := &rig{b: b, postgres: postgres, Client: fleet.StartAPI(b, postgres.URL).Client}
	r.startWorker()
	return r
}

func (r *rig) startWorker() {
	programs, url := r.b.TempDir(), r.postgres.URL
	require.NoError(r.b, os.WriteFile(filepath.Join(programs, "echo.py"), []byte(echoProgram), 0o700))
	r.worker = fleet.StartWorker(r.b, url, "worker", "--programs-dir", programs, "--sql-pool", "main="+url)
}

var finishedCounts = regexp.MustCompile(`(?m)^subfleet_messages_total\{.*outcome="(?:delivered|filtered|dead_letter)"\} (\S+)$`)

// finished reads the metrics, which unlike the state are never behind.
func (r *rig) finished() (count int) {
	for _, match := range finishedCounts.FindAllSubmatch(fleet.NewClient(r.b, r.worker.URL).Do("GET /metrics", nil), -1) {
		n, err := strconv.ParseFloat(string(match[1]), 64)
		require.NoError(r.b, err)
		count += int(n)
	}
	return count
}

// measure reports on the time from begin until that many more messages are finished.
func (r *rig) measure(messages int, begin func()) {
	r.measureUntil(begin, func(finished int, _ time.Duration) bool { return finished >= messages })
}

func (r *rig) measureUntil(begin func(), enough func(finished int, took time.Duration) bool) {
	earlier, before, began := r.finished(), readUsage(r.b, r.worker.Process), time.Now()
	begin()
	var messages int
	fleet.Eventually(r.b, "the backlog to drain", func() bool {
		time.Sleep(50 * time.Millisecond)
		messages = r.finished() - earlier
		return enough(messages, time.Since(began))
	})
	took, after := time.Since(began), readUsage(r.b, r.worker.Process)
	r.b.ReportMetric(0, "ns/op")
	r.b.ReportMetric(float64(messages)/took.Seconds(), "messages/s")
	r.b.ReportMetric((after.cpuSeconds-before.cpuSeconds)*1e6/float64(messages), "CPU-µs/message")
	r.b.ReportMetric(after.peakMiB, "peak-MiB")
}

func backlog(b *testing.B, factory string, broker *servers.Broker, messages, size, keys int) *traffic.Stream {
	stream := traffic.NewStream(b, factory, broker)
	(&trial{options: &options{Size: size, Keys: keys}}).publish(b, stream, 0, messages)
	return stream
}

func answering(status func() int) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		response.Header()["Subfleet-Request-Id"] = request.Header["Subfleet-Request-Id"]
		response.WriteHeader(status())
	})
}

func serve(b *testing.B, status func() int) string {
	server := httptest.NewServer(answering(status))
	b.Cleanup(server.Close)
	return server.URL
}

func BenchmarkMQTTToSQL(b *testing.B) {
	const messages = 200_000
	r, stream := newRig(b), traffic.NewStream(b, "mqtt5", servers.NewMosquitto(b).Broker)
	r.postgres.Execute(b, "CREATE TABLE readings (seq bigint PRIMARY KEY, sensor text, reading jsonb)")
	config := stream.Config("", nil)
	config["handler"] = object{"sql": object{
		"pool": "main", "statement": "INSERT INTO readings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", "params": []string{"json.seq", "json.key", "body"},
	}}
	r.Create("readings", config)
	r.AwaitPhase("readings", "running")
	r.Stop("readings")
	(&trial{options: &options{Size: 100, Keys: 1000}}).publish(b, stream, 0, messages)
	r.measure(messages, func() { r.Start("readings") })
}

func BenchmarkDeadLetters(b *testing.B) {
	const messages = 100_000
	var status atomic.Int32
	stream := backlog(b, "jetstream", servers.NewNATS(b), messages, 1024, 1000)
	r, config := newRig(b), stream.Config(serve(b, func() int { return int(status.Load()) }), object{"maxConsecutiveDeadLetters": 0})
	b.Run("store", func(b *testing.B) {
		status.Store(http.StatusUnprocessableEntity)
		r.b = b
		r.measure(messages, func() { r.Create("orders", config) })
	})
	b.Run("redrive", func(b *testing.B) {
		status.Store(http.StatusOK)
		r.b = b
		r.measure(messages, func() { r.Do("POST subscribers/orders/dead-letters/redrive", object{}) })
	})
}

// BenchmarkDeadHandler reports the worker's memory in front of a 2 GiB backlog.
func BenchmarkDeadHandler(b *testing.B) {
	const messages, size = 4096, 512 << 10
	for _, factory := range []string{"kafka", "rabbitmq", "jetstream", "mqtt5", "redis-streams"} {
		b.Run(factory, func(b *testing.B) {
			r, stream := newRig(b), traffic.NewStream(b, factory, traffic.Broker(b, factory, true))
			r.Create("orders", stream.Config(fmt.Sprint("http://127.0.0.1:", servers.FreePort(b)), nil))
			r.AwaitPhase("orders", "running")
			r.Stop("orders")
			(&trial{options: &options{Size: size, Keys: 1000}}).publish(b, stream, 0, messages)
			r.Start("orders")
			r.AwaitPhase("orders", "stalled")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(readUsage(b, r.worker.Process).peakMiB, "peak-MiB")
		})
	}
}
