package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"subfleet/api/wire"
	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// tableScene is a scene whose worker has one more database, under the names of the examples' pools.
type tableScene struct {
	*scene
	target *postgrestest.Database
}

func newTableScene(t *testing.T) tableScene {
	s := tableScene{newScene(t, 0), postgrestest.New(t, "")}
	s.addWorker("--sql-pool", "warehouse="+s.target.URL, "--sql-pool", "metrics="+s.target.URL)
	return s
}

func (s tableScene) stream(factory string) *traffic.Stream {
	if factory == "bus" {
		return traffic.NewBusStream(s.t, s.database)
	}
	return traffic.NewStream(s.t, factory, traffic.Broker(s.t, factory, false))
}

func into(stream *traffic.Stream, kind string, settings object) object {
	config := stream.Config("", nil)
	settings["pool"], config["handler"] = "warehouse", object{kind: settings}
	delete(config, "delivery")
	return config
}

func (s tableScene) publish(stream *traffic.Stream, key string, bodies ...string) {
	for _, body := range bodies {
		msg := message.Message{Body: []byte(body)}
		if key != "" {
			msg.Key = []byte(key)
		}
		require.NoError(s.t, stream.Publish(context.Background(), msg))
	}
}

func (s tableScene) awaitRows(table, want string) {
	s.t.Helper()
	fleet.Eventually(s.t, "the rows "+want+" in "+table, func() bool { return s.target.Rows(table) == want })
}

func TestEveryBrokerFillsATable(t *testing.T) {
	whole := newTableScene(t)
	whole.onEach(slices.Concat(traffic.Keeping, traffic.Lossy, []string{"bus"}), func(t *testing.T, own *scene, factory string) {
		s := tableScene{own, postgrestest.Connect(t, whole.target.URL)}
		stream := s.stream(factory)
		s.target.Run("CREATE TABLE " + stream.Name + " (id int PRIMARY KEY, n int)")
		s.Create(stream.Name, into(stream, "table", object{"name": stream.Name, "exactlyOnce": stream.Factory.Capabilities.StableIDs}))
		s.AwaitPhase(stream.Name, "running")
		for n := range 10 {
			key := ""
			if stream.Factory.Capabilities.Keys {
				key = fmt.Sprint(n % 2)
			}
			s.publish(stream, key, fmt.Sprintf(`{"id": %d, "n": %d}`, n%2, n))
		}
		s.awaitRows(stream.Name, "(0,8) (1,9)")
	})
}

// runExample imports an example of examples/sql, with the test's broker in place of its own.
func (s tableScene) runExample(name string, stream *traffic.Stream) {
	schema, err := os.ReadFile("../../examples/sql/" + name + ".sql")
	require.NoError(s.t, err)
	s.target.Run(string(schema))
	text, err := os.ReadFile("../../examples/sql/" + name + ".yaml")
	require.NoError(s.t, err)
	var file struct{ Subscribers []struct{ Config object } }
	require.NoError(s.t, yaml.Unmarshal(text, &file))
	config := file.Subscribers[0].Config
	config["brokerConfig"].(object)["brokerConnection"] = stream.Connection(stream.URL)
	s.Create(name, config)
	s.AwaitPhase(name, "running")
}

func TestTheExampleOfAChangeStream(t *testing.T) {
	s := newTableScene(t)
	stream := traffic.Name(t, "kafka", servers.Kafka(t).Broker)
	stream.Name = "shop.public.customers"
	stream.Create()
	s.runExample("customers", stream)
	const event = `{"op": %q, "ts_ms": 1769846400000, %q: {"id": %d, "name": "Ada", "balance": "B88=", "born": 365, "seen_at": 1500000%s}}`
	s.publish(stream, `{"id": 2}`, fmt.Sprintf(event, "c", "after", 2, ""), fmt.Sprintf(event, "d", "before", 2, ""))
	s.publish(stream, `{"id": 1}`, fmt.Sprintf(event, "r", "after", 1, ""), fmt.Sprintf(event, "u", "after", 1, `, "city": "Zug"`))
	const rows = "(SELECT id, balance, born, seen_at, extract(epoch FROM copied_at)::int, to_jsonb(c) ->> 'city' FROM customers c)"
	s.awaitRows(rows, `(1,19.99,1971-01-01,"1970-01-01 00:00:01.5",1769846400,)`)

	const remedy = `ALTER TABLE public.customers ADD COLUMN "city" text`
	s.Await("customers", "the remedy", func(state fleet.State) bool {
		return len(state.Blocked) == 1 && strings.Contains(state.Blocked[0].LastAnswer, remedy)
	})
	s.target.Run(remedy)
	s.awaitRows(rows, `(1,19.99,1971-01-01,"1970-01-01 00:00:01.5",1769846400,Zug)`)
}

func TestTheExampleOfMQTT(t *testing.T) {
	s := newTableScene(t)
	stream := s.stream("mqtt5")
	stream.Name = "sensors/hall/reading"
	s.runExample("sensors", stream)
	s.publish(stream, "", `{"at": 1000, "celsius": 21.5}`, `{"at": 2000, "celsius": -300}`, `{"at": 1000, "humidity": 40, "battery": 1}`)
	s.awaitRows("(SELECT sensor, extract(epoch FROM measured_at)::int, celsius, humidity FROM sensor_readings)", "(hall,1,21.5,40)")
	s.Await("sensors", "a dead letter", func(state fleet.State) bool { return state.DeadLetters == 1 })
}

func TestWithExactlyOnceASeekReplaysAndARedriveAppliesOnce(t *testing.T) {
	s := newTableScene(t)
	stream := s.stream("jetstream")
	s.target.Run("CREATE TABLE t (n int CONSTRAINT small CHECK (n < 3))")
	s.Create("once", into(stream, "sql", object{"statement": "INSERT INTO t VALUES ($1)", "params": []string{"json"}, "exactlyOnce": true}))
	s.publish(stream, "", "1", "2", "3")
	s.Await("once", "a dead letter", func(state fleet.State) bool { return state.DeadLetters == 1 })
	s.target.Run("ALTER TABLE t DROP CONSTRAINT small")
	s.Do("POST subscribers/once/dead-letters/redrive", object{})
	s.awaitRows("t", "(1) (2) (3)")

	s.Stop("once")
	s.Do("POST subscribers/once/seek", object{"position": "earliest"})
	s.Start("once")
	s.awaitRows("t", "(1) (1) (2) (2) (3) (3)")

	s.Stop("once")
	s.Do("DELETE subscribers/once?purge=true", nil)
	s.awaitRows("subfleet_applied", "")
}

func TestValidationNamesWhatADatabaseHandlerLacks(t *testing.T) {
	s := newTableScene(t)
	stream := s.stream("nats")
	unknownPool, missingSecret := into(stream, "table", object{"name": "t"}), into(stream, "sql", object{"statement": "SELECT 1"})
	unknownPool["handler"].(object)["table"].(object)["pool"] = "elsewhere"
	missingSecret["brokerConfig"].(object)["brokerConnection"].(object)["password"] = object{"secret": "nowhere"}
	for want, config := range map[string]object{
		`syntax error at or near "insrt"`: into(stream, "sql", object{"statement": "insrt into t values (1)"}),
		`has no table "t"`:                into(stream, "table", object{"name": "t"}),
		"worker has pool:elsewhere":       unknownPool,
		"worker has secret:nowhere":       missingSecret,
	} {
		var validation wire.Validation
		require.NoError(t, json.Unmarshal(s.Do("POST subscribers/validate?connect=true", object{"id": "v", "config": config}), &validation))
		assert.False(t, validation.Valid, want)
		assert.Contains(t, validation.Connection.Error, want)
	}

	unordered := into(stream, "table", object{"name": "t"})
	unordered["delivery"] = object{"ordering": "none"}
	for want, config := range map[string]object{
		"set handler.table.mode to insert": unordered,
		"the same id on each delivery":     into(stream, "table", object{"name": "t", "exactlyOnce": true}),
	} {
		status, answer, err := s.Try("POST subscribers/validate", object{"id": "v", "config": config})
		require.NoError(t, err)
		assert.Equal(t, http.StatusBadRequest, status)
		assert.Contains(t, string(answer), want)
	}
}

func TestAParkedChangeIsNotOvertakenOnceRowsDependOnEachOther(t *testing.T) {
	whole := newTableScene(t)
	whole.onEach([]string{"running", "stopped"}, func(t *testing.T, own *scene, during string) {
		s := tableScene{own, postgrestest.Connect(t, whole.target.URL)}
		stream := s.stream("jetstream")
		id := stream.Name
		s.target.Run("CREATE TABLE " + id + " (id int PRIMARY KEY, email text)")
		s.Create(id, into(stream, "table", object{"name": id}))
		// The second change of row 1 waits for a column.
		s.publish(stream, "", `{"id": 1, "email": "a"}`, `{"id": 1, "email": "b", "age": 7}`, `{"id": 3}`)
		s.awaitRows(id, "(1,a) (3,)")
		s.Await(id, "a parked change", func(state fleet.State) bool { return state.Parked == 1 })

		if during == "stopped" {
			s.Do("POST subscribers/"+id+"/stop", nil)
			s.AwaitPhase(id, "stopped")
		}
		s.target.Run("ALTER TABLE " + id + " ADD UNIQUE (email)")
		s.publish(stream, "", `{"id": 2, "email": "a"}`)
		if during == "stopped" {
			s.Do("POST subscribers/"+id+"/start", nil)
		}
		fleet.Eventually(t, "the parked change to have the key of the whole table", func() bool {
			require.Zero(t, s.State(id).DeadLetters)
			return strings.Contains(string(s.Do("GET subscribers/"+id+"/parked", nil)), `"orderingKey":"public.`+id+`"`)
		})

		s.target.Run("ALTER TABLE " + id + " ADD age int")
		s.Do("POST subscribers/"+id+"/parked/retry", nil)
		s.awaitRows(id, "(1,b,7) (2,a,) (3,,)")
	})
}

func TestTheFirstTruncateOfATopicWithSeveralPartitionsIsRefused(t *testing.T) {
	s := newTableScene(t)
	stream := s.stream("kafka")
	s.target.Run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	s.publish(stream, "", `{"op": "t"}`)
	config := into(stream, "table", object{"name": "t", "envelope": "debezium"})
	config["delivery"] = object{"retry": object{"onRejected": "deadLetter"}}
	s.Create("copy", config)
	s.Await("copy", "the truncate's end", func(state fleet.State) bool { return state.DeadLetters+state.Delivered > 0 })
	assert.Equal(t, "(1)", s.target.Rows("t"))
	assert.Contains(t, string(s.Do("GET subscribers/copy/dead-letters", nil)), "has 4 partitions")
}

func TestAParkedUpdateOfAMissingRowPassesWithWhatSupersedesIt(t *testing.T) {
	s := newTableScene(t)
	stream := s.stream("jetstream")
	s.target.Run("CREATE TABLE t (id int PRIMARY KEY, large text)")
	s.Create(stream.Name, into(stream, "table", object{"name": "t", "envelope": "debezium"}))
	s.AwaitPhase(stream.Name, "running")
	const partial = `{"op": "u", "after": {"id": %d, "large": "__debezium_unavailable_value"}}`
	s.publish(stream, "", fmt.Sprintf(partial, 1), fmt.Sprintf(partial, 2), `{"op": "c", "after": {"id": 3}}`)
	s.Await(stream.Name, "two parked updates", func(state fleet.State) bool { return state.Parked == 2 })
	s.awaitRows("t", "(3,)")

	s.publish(stream, "", `{"op": "d", "before": {"id": 1}}`, `{"op": "r", "after": {"id": 2, "large": "x"}}`)
	s.awaitRows("t", "(2,x) (3,)")
	state := s.Await(stream.Name, "nothing parked", func(state fleet.State) bool { return state.Parked == 0 })
	assert.Zero(t, state.DeadLetters)
}
