package main

import (
	"fmt"
	"os"
	"path/filepath"

	"subfleet/test/servers"
)

const bentoService = `
http: {enabled: false}
metrics: {none: {}}
logger: {level: warn}
`

// bentoMapping does what the shaped scenarios ask of subfleet.
const bentoMapping = `meta seq = this.seq
meta key = this.key
root = {"seq": this.seq, "next": this.seq + 1, "key": this.key, "text": this.text, "source": "bench"}`

// startBento runs Bento as well tuned as we know how. Its defaults are several times slower.
func (trial *trial) startBento(t servers.T, handlerURL string, readers []subscription) *servers.Process {
	dir := servers.Dir(t, "bento")
	write := func(name, content string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)) }
	args := []string{"-c", "bento.yaml"}
	if trial.scenario.fleet {
		write("bento.yaml", bentoService)
		check(t, os.Mkdir(filepath.Join(dir, "streams"), 0o700))
		for _, reader := range readers {
			write("streams/"+reader.Name+".yaml", fmt.Sprintf("input: {%s}\noutput: {http_client: {url: %q}}\n", trial.bentoInput(reader, ""), handlerURL))
		}
		args = append(args, "streams", "streams")
	} else {
		write("bento.yaml", bentoService+trial.bentoStream(readers[0], handlerURL))
	}
	return servers.Run(t, servers.Command{Path: trial.Bento, Args: args, Dir: dir, Env: []string{"GOGC=400", trust(t)}})
}

func (trial *trial) bentoStream(reader subscription, handlerURL string) string {
	// One http_client keeps two idle connections, so many copies of it beat one with many calls in flight.
	copies, inFlight, batching, processors := 32, 1, "", ""
	switch {
	case trial.scenario.concurrency > 0:
		copies, batching = trial.scenario.concurrency, "{count: 2000, period: 20ms}"
		processors = `{group_by_value: {value: '${! metadata("kafka_key") }'}}`
	case trial.scenario.batch > 1:
		copies = 8
		batching = fmt.Sprintf("{count: %d, period: 20ms, processors: [{archive: {format: lines}}]}", trial.scenario.batch)
	case trial.factory == "rabbitmq":
		copies, inFlight = 16, 2
	case trial.factory == "kafka" && trial.scenario.drainsBacklog():
		batching = "{count: 20, period: 20ms}"
	case trial.factory == "redis-streams":
		// Its input makes a batch of each read, which one http_client would post in turn.
		processors = "{split: {size: 1}}"
	}
	target := fmt.Sprintf("url: %q", handlerURL)
	if trial.scenario.shaped {
		processors = fmt.Sprintf("{mapping: %q}", bentoMapping)
		target = fmt.Sprintf(`url: '%sitems/${! @seq }', verb: PUT, headers: {Content-Type: application/json, X-Key: '${! @key }'}`, handlerURL)
	}
	input := trial.bentoInput(reader, batching)
	if batching != "" && trial.factory != "kafka" {
		input = fmt.Sprintf("broker: {inputs: [{%s}], batching: %s}", input, batching)
	}
	return fmt.Sprintf(`input: {%s}
pipeline: {processors: [%s]}
output:
  broker:
    pattern: greedy
    copies: %d
    outputs: [{http_client: {%s, max_in_flight: %d, batch_as_multipart: false}}]
`, input, processors, copies, target, inFlight)
}

func (trial *trial) bentoInput(reader subscription, kafkaBatching string) string {
	b := trial.broker
	url := b.URLWithCredentials()
	if kafkaBatching == "" {
		kafkaBatching = "{}"
	}
	switch {
	case trial.scenario.concurrency > 0:
		// The limit of 1 holds a partition's next batch back until the last is done, which keeps key order.
		return fmt.Sprintf(`kafka: {addresses: [%q], topics: [%s], consumer_group: %s, target_version: 3.6.0, checkpoint_limit: 1, fetch_buffer_cap: 4096, batching: %s, sasl: {mechanism: PLAIN, user: %q, password: %q}}`,
			b.Addr, reader.Stream, reader.Name, kafkaBatching, b.Username, b.Password)
	case trial.factory == "kafka":
		return fmt.Sprintf(`kafka_franz: {seed_brokers: [%q], topics: [%s], consumer_group: %s, checkpoint_limit: 100000, batching: %s, sasl: [{mechanism: PLAIN, username: %q, password: %q}]}`,
			b.Addr, reader.Stream, reader.Name, kafkaBatching, b.Username, b.Password)
	case trial.factory == "rabbitmq":
		return fmt.Sprintf(`amqp_0_9: {urls: [%q], queue: %s, prefetch_count: 1024}`, url, reader.Stream)
	case trial.factory == "jetstream":
		return fmt.Sprintf(`nats_jetstream: {urls: [%q], subject: %s, durable: %s, max_ack_pending: 4096}`, url, reader.Subject, reader.Name)
	case trial.factory == "nats":
		return fmt.Sprintf(`nats: {urls: [%q], subject: %s, prefetch_count: 16384}`, url, reader.Stream)
	case trial.factory == "stan":
		return fmt.Sprintf(`nats_stream: {urls: [%q], cluster_id: %s, subject: %s, client_id: %s, durable_name: %[4]s, max_inflight: 1024}`,
			url, servers.STANClusterID, reader.Stream, reader.Name)
	case trial.factory == "mqtt3":
		return fmt.Sprintf(`mqtt: {urls: [%q], topics: [%s], client_id: %s, clean_session: false, qos: 1, user: %q, password: %q}`,
			b.URL, reader.Stream, reader.Name, b.Username, b.Password)
	case trial.factory == "redis-streams":
		return fmt.Sprintf(`redis_streams: {url: %q, streams: [%s], consumer_group: %s, client_id: %[3]s, limit: %d}`,
			url, reader.Stream, reader.Name, map[bool]int{true: trial.scenario.batch, false: 512}[trial.scenario.batch > 1])
	}
	return fmt.Sprintf(`redis_pubsub: {url: %q, channels: [%s]}`, url, reader.Stream)
}
