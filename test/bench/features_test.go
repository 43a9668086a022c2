package main

import (
	"fmt"
	"io"
	"math/rand/v2"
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
import json, sys
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "outcome": "done"}), flush=True)
`

func newRig(b *testing.B) *rig {
	postgres := servers.NewPostgres(b, "fsync=on", "synchronous_commit=on", "full_page_writes=on")
	programs := b.TempDir()
	require.NoError(b, os.WriteFile(filepath.Join(programs, "echo.py"), []byte(echoProgram), 0o700))
	return &rig{
		b: b, postgres: postgres, Client: fleet.StartAPI(b, postgres.URL).Client,
		worker: fleet.StartWorker(b, postgres.URL, "worker", "--programs-dir", programs, "--sql-pool", "main="+postgres.URL),
	}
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
	target, before, began := r.finished()+messages, readUsage(r.b, r.worker.Process), time.Now()
	begin()
	fleet.Eventually(r.b, "the backlog to drain", func() bool {
		time.Sleep(20 * time.Millisecond)
		return r.finished() >= target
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
		response.WriteHeader(status())
	})
}

func serve(b *testing.B, status func() int) string {
	server := httptest.NewServer(answering(status))
	b.Cleanup(server.Close)
	return server.URL
}

func accept() int { return http.StatusOK }

// BenchmarkFeatures drains a JetStream backlog with one thing changed at a time.
func BenchmarkFeatures(b *testing.B) {
	broker, url := servers.NewNATS(b, "max_payload: 2MB"), serve(b, accept)
	secure := httptest.NewUnstartedServer(answering(accept))
	secure.TLS = servers.TLS(b).ServerConfig()
	secure.StartTLS()
	defer secure.Close()
	certificates := servers.TLS(b)
	mutual := object{"ca": certificates.CA.Text, "cert": certificates.ClientCert.Text, "key": certificates.ClientKey.Text}
	flaky := serve(b, func() int {
		return map[bool]int{true: http.StatusInternalServerError, false: http.StatusOK}[rand.N(100) == 0]
	})
	target := traffic.NewStream(b, "jetstream", broker)

	const usual = 150_000
	shared := backlog(b, "jetstream", broker, usual, 1024, 1000)
	for _, variant := range []struct {
		name                       string
		messages, size, keys       int
		handler, decoder, delivery object
	}{
		{name: "http"},
		{name: "100B", messages: usual, size: 100, keys: 1000},
		{name: "64KiB", messages: 10_000, size: 64 << 10, keys: 1000},
		{name: "1MiB", messages: 600, size: 1 << 20, keys: 1000},
		{name: "one-key", messages: 50_000, size: 1024, keys: 1},
		{name: "million-keys", messages: 1_000_000, size: 1024, keys: 1_000_000},
		{name: "no-pipelining", handler: object{"http": object{"url": url, "pipelining": false}}},
		{name: "mutual-TLS", handler: object{"http": object{"url": secure.URL, "tls": mutual}}},
		{name: "one-percent-fail", handler: object{"http": object{"url": flaky}}},
		{name: "json-decoder", decoder: object{"format": "json"}},
		{name: "filter-drops-all", delivery: object{"filter": "json.seq < 0"}},
		{name: "python", handler: object{"program": object{"name": "echo.py"}}},
		{name: "python-64", handler: object{"program": object{"name": "echo.py"}}, delivery: object{"concurrency": 64}},
		{name: "publish", handler: object{"publish": object{
			"factory": object{"id": "jetstream"}, "brokerConnection": target.Connection(broker.URL), "topic": target.Name,
		}}},
		{name: "log", handler: object{"log": object{}}},
	} {
		b.Run(variant.name, func(b *testing.B) {
			stream, messages := shared, usual
			if variant.messages > 0 {
				stream, messages = backlog(b, "jetstream", broker, variant.messages, variant.size, variant.keys), variant.messages
			}
			config := stream.Config(url, variant.delivery)
			config["decoder"] = variant.decoder
			if variant.handler != nil {
				config["handler"] = variant.handler
			}
			r := newRig(b)
			r.measure(messages, func() { r.Create(servers.Name("c"), config) })
		})
	}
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
