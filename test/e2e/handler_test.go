package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func (l *lane) subscribeWith(handler, more object) {
	config := l.config(nil)
	config["handler"] = handler
	delete(config, "delivery")
	for name, value := range more {
		config[name] = value
	}
	l.scene.Create(l.Name, config)
}

func (l *lane) publish(bodies ...string) {
	messages := make([]message.Message, len(bodies))
	for i, body := range bodies {
		messages[i].Body = []byte(body)
	}
	require.NoError(l.scene.t, l.Publish(l.scene.t.Context(), messages...))
}

func TestAvroOnKafkaReachesHTTPAsJSON(t *testing.T) {
	s := newScene(t, 1)
	registry := srfake.New()
	defer registry.Close()
	registry.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}`})
	l, handler := s.plan("kafka", 1), newRecorder(t, http.StatusOK)
	l.subscribeWith(object{"http": object{"url": handler.url}}, object{
		"decoder":  object{"format": "avro", "registry": object{"url": registry.URL()}},
		"delivery": object{"filter": "json.id > 1"},
	})
	const schema7 = "\x00\x00\x00\x00\x07"
	l.publish(schema7+"\x02", "not Avro", schema7+"\x82\x80\x80\x80\x80\x80\x80\x20")
	assert.Equal(t, `{"id":9007199254740993}`, string(handler.await(t, 1)[0].body))
	l.await("its counts", func(state fleet.State) bool { return state.Filtered == 1 && state.DeadLetters == 1 })
}

func TestMQTTFillsATableAndOneBadRowIsOneDeadLetter(t *testing.T) {
	s := newScene(t, 0)
	path := servers.NewProxy(t, s.database)
	s.addWorker("--sql-pool", "metrics="+path.URL)
	table, err := os.ReadFile("../../examples/sql/readings.sql")
	require.NoError(t, err)
	s.query(string(table))
	l := s.plan("mqtt5", 1)
	l.subscribeWith(object{"sql": object{
		"pool": "metrics", "params": []string{"topic", "json.n", "json.celsius"},
		"statement": "INSERT INTO readings VALUES ($1, to_timestamp($2), $3) ON CONFLICT DO NOTHING",
	}}, nil)
	s.AwaitPhase(l.Name, "running")

	path.Refuse()
	readings := make([]string, 100)
	for i := range readings {
		readings[i] = fmt.Sprintf(`{"n": %d, "celsius": %d}`, i, map[bool]int{true: -300, false: 20}[i == 61])
	}
	l.publish(readings...)
	assert.Contains(t, s.AwaitPhase(l.Name, "retrying", "stalled").Reason, "unavailable")
	path.Restore(t)
	l.await("its counts", func(state fleet.State) bool { return state.Delivered == 99 && state.DeadLetters == 1 })
	assert.Equal(t, 99, s.count("SELECT count(*) FROM readings"))
}

func TestRabbitMQFeedsTheExamplePythonProgram(t *testing.T) {
	programs, err := filepath.Abs("../../examples/programs")
	require.NoError(t, err)
	s := newScene(t, 1, "--programs-dir", programs)
	l := s.plan("rabbitmq", 1)
	l.subscribeWith(object{"program": object{"name": "orders.py"}}, nil)
	l.publish(`{"id": 41}`, "no order", `{"id": 42}`)
	l.await("its counts", func(state fleet.State) bool { return state.Delivered == 2 && state.DeadLetters == 1 })
	fleet.Eventually(t, "the program's log line", func() bool { return strings.Contains(s.workers[0].Log(), "handled order 42") })
}

// scribe notes each event in the file that is its first argument. It refuses to
// start if its second says so, and passes a body on as its stop instruction.
const scribe = `#!/usr/bin/env python3
import json, sys
for line in sys.stdin:
    event = json.loads(line)
    with open(sys.argv[1], "a") as notes:
        print(event["type"], event.get("body") or event.get("code") or "", file=notes)
    refused = event["type"] == "start" and sys.argv[2] == "refuse"
    answer = {"id": event["id"], "outcome": "reject" if refused else "done"}
    if event.get("body") in ("now", "afterBatch", "durable"):
        answer["stop"] = event["body"]
    print(json.dumps(answer), flush=True)
`

func TestAProgramCanRefuseToStartAndAskToStop(t *testing.T) {
	programs := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(programs, "scribe"), []byte(scribe), 0o700))
	s := newScene(t, 1, "--programs-dir", programs)
	run := func(factory, mode string) (l *lane, events func() string) {
		l = s.plan(factory, 1)
		notes := filepath.Join(t.TempDir(), "notes")
		config := l.config(nil)
		delete(config, "handler")
		delete(config, "delivery")
		config["adeliaPgm"] = object{"objectFileName": "scribe", "parameters": []string{notes, mode}}
		s.Create(l.Name, config)
		return l, func() string {
			content, err := os.ReadFile(notes)
			require.NoError(t, err)
			return strings.Join(strings.Fields(string(content)), " ")
		}
	}

	refusing, events := run("rabbitmq", "refuse")
	state := s.AwaitPhase(refusing.Name, "failed")
	assert.Equal(t, []int{1, 25, -412}, []int{state.Code, state.InternalCode, state.ErrorCode})
	assert.Equal(t, "start error -412 stop", events())

	stopping, events := run("jetstream", "accept")
	stopping.publish("one", "now", "two", "durable")
	assert.Equal(t, 1, s.AwaitPhase(stopping.Name, "stopped").Code)
	assert.Equal(t, "start message one message now stop", events())
	s.Start(stopping.Name)
	s.AwaitPhase(stopping.Name, "stopped")
	s.Start(stopping.Name)
	s.AwaitPhase(stopping.Name, "stopped")
	assert.Equal(t, "start message one message now stop start message two message durable stop start message one message now stop", events())
}

func TestMessagesAreForwardedToAnotherBrokerInOrder(t *testing.T) {
	s := newScene(t, 1)
	from, to := s.plan("rabbitmq", 20), s.plan("kafka", 20)
	s.Create(to.Name, to.Config(from.Ledger.URL, nil))
	from.subscribeWith(object{"publish": object{
		"factory": object{"id": "kafka"}, "brokerConnection": to.Connection(to.Broker.URL), "topic": to.Name, "key": "json.key",
	}}, nil)
	from.send(2000)
	assert.Zero(t, from.AwaitAll().Repeated)
}
