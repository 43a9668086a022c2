package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// load is a backlog, and the conditions under which it is drained.
type load struct {
	name                 string
	messages, size, keys int
	// tls is mutual, to the broker and to an HTTP handler.
	tls bool
	// failing is the share of calls, or of rows, that the handler refuses.
	failing float64
}

var loads = []load{
	{name: "100B", messages: 400_000, size: 100, keys: 1000},
	{name: "1KiB", messages: 300_000, size: 1024, keys: 1000},
	{name: "64KiB", messages: 10_000, size: 64 << 10, keys: 1000},
	{name: "1MiB", messages: 600, size: 1 << 20, keys: 1000},
	{name: "one-key", messages: 300_000, size: 1024, keys: 1},
	{name: "million-keys", messages: 1_000_000, size: 1024, keys: 1_000_000},
	{name: "TLS", messages: 300_000, size: 1024, keys: 1000, tls: true},
	{name: "failing", messages: 300_000, size: 1024, keys: 1000, failing: 0.01},
}

// feature is what differs from posting each message of a JetStream backlog.
type feature struct {
	name                       string
	handler, decoder, delivery object
	// kafka reads the backlog from Kafka.
	kafka bool
}

const avroSchema = `{"type": "record", "name": "M", "fields": [
	{"name": "seq", "type": "long"}, {"name": "key", "type": "string"}, {"name": "text", "type": "string"}]}`

func (l load) features(post object, target *traffic.Stream) []feature {
	pipelined := object{"pipelining": true, "url": post["url"], "tls": post["tls"]}
	python := object{"program": object{"name": "echo.py", "args": []string{fmt.Sprint(l.failing)}}}
	features := []feature{
		{name: "http"},
		{name: "http-pipelined", handler: object{"http": pipelined}},
		{name: "http-batches", delivery: object{"batch": object{"maxMessages": 100}}},
		{name: "python", handler: python},
		{name: "python-64", handler: python, delivery: object{"concurrency": 64}},
		{name: "sql", handler: object{"sql": object{
			"pool": "main", "statement": "INSERT INTO rows VALUES ($1, $2, $3)", "params": []string{"json.seq", "json.key", "body"},
		}}},
		{name: "json", decoder: object{"format": "json"}},
		{name: "charset", decoder: object{"format": "text", "charset": "windows-1252"}},
		{name: "avro", decoder: object{"format": "avro", "schema": avroSchema}},
		{name: "filter", delivery: object{"filter": "json.seq % 10 == 0"}},
	}
	if l.failing > 0 {
		return features
	}
	return append(features,
		feature{name: "publish", handler: object{"publish": object{
			"factory": object{"id": "jetstream"}, "brokerConnection": l.connection(target), "topic": target.Name,
		}}},
		feature{name: "window", handler: object{"window": object{"size": "1m"}}, delivery: object{"ordering": "strict"}, kafka: true},
		feature{name: "log", handler: object{"log": object{}}},
	)
}

func (l load) connection(stream *traffic.Stream) object {
	if !l.tls {
		return stream.Connection(stream.URL)
	}
	connection := stream.Connection(stream.Broker.TLSURL)
	connection["tls"] = stream.Broker.TLS.ClientSettings()
	return connection
}

// serve starts the load's HTTP handler, and returns the settings that reach it.
func (l load) serve(b *testing.B) object {
	server := httptest.NewUnstartedServer(answering(func() int {
		if rand.Float64() < l.failing {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}))
	b.Cleanup(server.Close)
	if !l.tls {
		server.Start()
		return object{"url": server.URL}
	}
	server.TLS = servers.TLS(b).ServerConfig()
	server.StartTLS()
	return object{"url": server.URL, "tls": servers.TLS(b).ClientSettings()}
}

func (l load) avroBacklog(b *testing.B, broker *servers.Broker) *traffic.Stream {
	stream, source := traffic.NewStream(b, "jetstream", broker), &trial{options: &options{Size: l.size, Keys: l.keys}}
	var messages []message.Message
	for i := range l.messages {
		var fields struct{ Key, Text string }
		require.NoError(b, json.Unmarshal(source.message(i).Body, &fields))
		body := binary.AppendVarint(nil, int64(i))
		for _, text := range []string{fields.Key, fields.Text} {
			body = append(binary.AppendVarint(body, int64(len(text))), text...)
		}
		if messages = append(messages, message.Message{Body: body}); len(messages) == source.chunk() || i == l.messages-1 {
			require.NoError(b, stream.Publish(b.Context(), messages...))
			messages = nil
		}
	}
	return stream
}

// BenchmarkFeatures runs each handler and decoder, and a filter, under each
// load. A new worker drains the backlog, for three seconds at most.
func BenchmarkFeatures(b *testing.B) {
	for _, l := range loads {
		b.Run(l.name, func(b *testing.B) {
			r, post, broker := newRig(b), l.serve(b), servers.NewNATS(b, "max_payload: 2MB")
			r.worker.Stop(b)
			r.postgres.Execute(b, fmt.Sprintf("CREATE TABLE rows (seq bigint CHECK (seq %% 100 >= %v), key text, body jsonb)", 100*l.failing))
			usual := backlog(b, "jetstream", broker, l.messages, l.size, l.keys)
			for _, f := range l.features(post, traffic.NewStream(b, "jetstream", broker)) {
				b.Run(f.name, func(b *testing.B) {
					stream := usual
					if f.decoder["format"] == "avro" {
						stream = l.avroBacklog(b, broker)
					} else if f.kafka {
						// Kafka's own limit is 1 MiB with the framing.
						stream = backlog(b, "kafka", servers.NewKafkaForSpeed(b).Broker, l.messages, min(l.size, 1_000_000-1024), l.keys)
					}
					config := stream.Config("", f.delivery)
					config["brokerConfig"] = object{"brokerConnection": l.connection(stream), "subscribeTopic": stream.Topic}
					config["decoder"], config["handler"] = f.decoder, f.handler
					if f.handler == nil {
						config["handler"] = object{"http": post}
					}
					r.b = b
					r.startWorker()
					id := servers.Name("c")
					r.sample(l.messages, func() { r.Create(id, config) })
					require.Equal(b, l.failing > 0 && f.name == "sql", r.stopped(id).DeadLetters > 0)
				})
			}
		})
	}
}

func (r *rig) stopped(id string) fleet.State {
	r.Stop(id)
	return r.State(id)
}

// sample is measure for as many of the messages as three seconds allow.
func (r *rig) sample(messages int, begin func()) {
	r.measureUntil(begin, func(finished int, took time.Duration) bool { return finished >= messages || took > 3*time.Second })
}
