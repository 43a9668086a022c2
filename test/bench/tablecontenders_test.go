package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// subfleet runs at its defaults.
func (trial *tableTrial) subfleet(exactlyOnce bool) tableStarter {
	return func(t servers.T) *servers.Process {
		binary, err := filepath.Abs(*tableSubfleet)
		check(t, err)
		table := fleet.Object{"pool": "main", "name": "events", "exactlyOnce": exactlyOnce}
		if trial.inserts() {
			table["mode"] = "insert"
		}
		if trial.debezium {
			table["envelope"] = "debezium"
		}
		var delivery fleet.Object
		check(t, json.Unmarshal([]byte(*tableDelivery), &delivery))
		config := trial.stream.Config("", delivery)
		config["handler"] = fleet.Object{"table": table}
		config["brokerConfig"].(fleet.Object)["brokerConnection"] = fleet.Object{"urls": []string{trial.kafka.OpenURL}}

		env := []string{"SUBFLEET_DATABASE_URL=" + servers.Database(t), "SUBFLEET_ENCRYPTION_KEY=" + fleet.EncryptionKey}
		api, health := fmt.Sprint("127.0.0.1:", servers.FreePort(t)), fmt.Sprint("127.0.0.1:", servers.FreePort(t))
		servers.Run(t, servers.Command{Path: binary, Args: []string{"api", "--no-auth", "--listen", api}, Env: env})
		servers.AwaitPort(t, api)
		fleet.NewClient(t, "http://"+api).Create(servers.Name("c"), config)
		worker := servers.Run(t, servers.Command{Path: binary, Env: env, Args: []string{
			"worker", "--listen", health, "--sql-pool", "main=" + trial.target.URL, fmt.Sprint("--profiling=", *tableProfile != ""),
		}})
		if *tableProfile != "" {
			servers.AwaitPort(t, health)
			var profiling sync.WaitGroup
			profiling.Go(func() { saveProfile(t, "http://"+health+"/debug/pprof/profile?seconds=2") })
			t.Cleanup(profiling.Wait)
		}
		return worker
	}
}

func saveProfile(t servers.T, url string) {
	response, err := http.Get(url)
	check(t, err)
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	check(t, err)
	check(t, os.WriteFile(*tableProfile, profile, 0o644))
}

func (trial *tableTrial) onConflict() string {
	if trial.inserts() {
		return ""
	}
	return "ON CONFLICT (id) DO UPDATE SET seq = excluded.seq, name = excluded.name, amount = excluded.amount, active = excluded.active, note = excluded.note"
}

// limit is what the database can take: two sessions, each writing 2,000 rows a
// statement from a local table. No broker, network or parsing is involved.
func (trial *tableTrial) limit(t servers.T) *servers.Process {
	const sessions, batch = 2, 2000
	trial.target.Run(fmt.Sprintf(`DROP TABLE IF EXISTS staged; CREATE UNLOGGED TABLE staged AS
		SELECT id, n AS seq, 'customer ' || id AS name, n %% 100000 / 100::float8 AS amount, n %% 2 = 0 AS active, substr('%s', 1 + n::int %% 1000, %d) AS note,
		       n / %d * %d + id %% %[4]d AS part
		FROM (SELECT n, n * 7919 %% %d AS id FROM generate_series(0::bigint, %d) n) numbered ORDER BY part, n;
		CREATE INDEX ON staged (part); ANALYZE staged`, noteText[:1000+trial.noteBytes], trial.noteBytes, sessions*batch, sessions, trial.rows, trial.messages-1))
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	for session := range sessions {
		writers.Go(func() {
			for part := session; part < trial.messages/batch; part += sessions {
				_, err := trial.target.Pool.Exec(context.Background(),
					"INSERT INTO events SELECT id, seq, name, amount, active, note FROM staged WHERE part = $1 "+trial.onConflict(), pgx.QueryExecModeExec, part)
				check(t, err)
			}
		})
	}
	return nil
}

// bento writes one batch at a time for each partition, which keeps the order of a key.
func (trial *tableTrial) bento(t servers.T) *servers.Process {
	dir := servers.Dir(t, "bento")
	check(t, os.WriteFile(filepath.Join(dir, "bento.yaml"), fmt.Appendf(nil, `%s
input:
  kafka: {addresses: [%q], topics: [%s], consumer_group: %s, target_version: 3.6.0, checkpoint_limit: 1, fetch_buffer_cap: 4096, batching: {count: 2000, period: 20ms}}
output:
  sql_insert:
    driver: postgres
    dsn: %q
    table: events
    columns: [id, seq, name, amount, active, note]
    args_mapping: root = [this.id, this.seq, this.name, this.amount, this.active, this.note]
    suffix: %q
    max_in_flight: 4
    conn_max_idle: 4
`, bentoService, trial.kafka.OpenAddr, trial.stream.Name, servers.Name("c"), trial.target.URL, trial.onConflict()), 0o600))
	return servers.Run(t, servers.Command{Path: *tableBento, Args: []string{"-c", "bento.yaml"}, Dir: dir, Env: []string{"GOGC=400"}})
}

// connectPeer is one Kafka Connect for all runs, so that it stays warm. It is
// frozen during the turns of the others.
type connectPeer struct {
	b       *testing.B
	process *servers.Process
	url     string
}

const connectSchema = `{"type": "struct", "fields": [{"field": "id", "type": "int64"}, {"field": "seq", "type": "int64"}, {"field": "name", "type": "string"},
	{"field": "amount", "type": "double"}, {"field": "active", "type": "boolean"}, {"field": "note", "type": "string"}]}`

func (c *connectPeer) starter(trial *tableTrial) tableStarter {
	return func(t servers.T) *servers.Process {
		if c.process == nil {
			c.start(trial.kafka)
		}
		c.process.Thaw()
		database, err := url.Parse(trial.target.URL)
		check(t, err)
		password, _ := database.User.Password()
		client, name := fleet.NewClient(t, c.url), servers.Name("c")
		fleet.Eventually(t, "Kafka Connect", func() bool {
			status, _, _ := client.Try("GET /connectors", nil)
			return status == http.StatusOK
		})
		client.Do("PUT /connectors/"+name+"/config", map[string]string{
			"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": trial.stream.Name, "tasks.max": "2",
			"connection.url":      "jdbc:postgresql://" + database.Host + database.Path + "?reWriteBatchedInserts=true",
			"connection.username": database.User.Username(), "connection.password": password,
			"collection.name.format": "events", "insert.mode": trial.mode(), "primary.key.mode": "record_value", "primary.key.fields": "id",
			"batch.size": "5000", "consumer.override.max.poll.records": "5000", "use.reduction.buffer": fmt.Sprint(!trial.inserts()),
			"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schema.content": connectSchema,
		})
		t.Cleanup(func() {
			client.Do("DELETE /connectors/"+name, nil)
			c.process.Freeze()
		})
		return c.process
	}
}

func (c *connectPeer) start(kafka *servers.KafkaBroker) {
	dir := servers.Dir(c.b, "connect")
	c.url = fmt.Sprint("http://127.0.0.1:", servers.FreePort(c.b))
	check(c.b, os.WriteFile(filepath.Join(dir, "worker.properties"), fmt.Appendf(nil, `
bootstrap.servers=%s
listeners=%s
plugin.path=%s
plugin.discovery=service_load
offset.storage.file.filename=offsets
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
`, kafka.OpenAddr, c.url, filepath.Join(*tableConnect, "plugins")), 0o600))
	c.process = servers.Run(c.b, servers.Command{Path: servers.Program(c.b, "java"), Dir: dir, Args: []string{
		"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(*tableConnect, "libs", "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties",
	}})
}
