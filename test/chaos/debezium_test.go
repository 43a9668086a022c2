package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/db/embedded"
	"subfleet/test/fleet"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// eventFormats name the topics' first parts, the subscribers, and the schemas that they write to.
var eventFormats = []string{"wrapped", "bare", "avro"}

// sourceTables have so many partitions. The one that is truncated needs a single one.
var sourceTables = map[string]int32{"everything": 4, "complete": 1}

func TestTablesEqualADebeziumSourceThroughCrashes(t *testing.T) {
	t.Parallel()
	rounds, seed := max(3, setting(t, "SUBFLEET_CHAOS_FAULTS", 0)/10), setting(t, "SUBFLEET_CHAOS_SEED", 1)
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	// One database holds the source and its copies, so that one query can compare them.
	d := postgrestest.Connect(t, servers.NewPostgres(t, "wal_level=logical").URL)
	schema, err := os.ReadFile("testdata/changes.sql")
	require.NoError(t, err)
	d.Run(string(schema))
	change := func(n int) { d.Run(fmt.Sprintf("SELECT setseed(%f); CALL change_at_random(%d)", random.Float64(), n)) }
	change(100)

	kafka := servers.Kafka(t)
	registry := startDebezium(t, d.URL, kafka)
	database := servers.Database(t)
	client := fleet.StartAPI(t, database).Client
	workers := startWorkersWithPool(t, database, d.URL)
	for _, format := range eventFormats {
		d.Run(fmt.Sprintf(`CREATE SCHEMA %s; CREATE TABLE %[1]s.everything (LIKE everything INCLUDING ALL);
			CREATE TABLE %[1]s.complete (LIKE complete INCLUDING ALL)`, format))
		client.Do("POST subscribers", fleet.Object{"id": format, "replicas": 2, "config": copyConfig(t, format, kafka, registry)})
	}
	awaitEqual := func() {
		for _, format := range eventFormats {
			for table := range sourceTables {
				awaitCopy(t, d, client, format, table)
			}
		}
	}

	awaitEqual()
	for round := range rounds {
		change(150)
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		victim := workers[round%len(workers)]
		victim.Kill()
		change(50)
		victim.Start(t)
		if round%5 == 4 {
			awaitEqual()
		}
	}
	awaitEqual()
	for _, format := range eventFormats {
		state := client.Await(format, "no lag", func(s fleet.State) bool { return s.Lag != nil && *s.Lag == 0 })
		assert.Zero(t, state.DeadLetters, format)
	}
	awaitEqual()
	t.Logf("seed %d: %d changes were tried and %d workers killed; %s rows are equal in each form",
		seed, 100+200*rounds, rounds, d.Text("SELECT (SELECT count(*) FROM everything) + (SELECT count(*) FROM complete)"))
}

func startWorkersWithPool(t *testing.T, database, poolURL string) (workers []*fleet.Worker) {
	for i := range 2 {
		workers = append(workers, fleet.StartWorker(t, database, fmt.Sprint("worker-", i), "--sql-pool", postgrestest.PoolName+"="+poolURL))
	}
	return workers
}

func copyConfig(t *testing.T, format string, kafka *servers.KafkaBroker, registry string) fleet.Object {
	stream := traffic.Name(t, "kafka", kafka.Broker)
	stream.Topic["topics"] = []string{format + ".everything", format + ".complete"}
	table := fleet.Object{"pool": postgrestest.PoolName, "nameExpression": "topic", "envelope": "debezium"}
	config := stream.Config("", nil)
	config["handler"] = fleet.Object{"table": table}
	switch format {
	case "wrapped":
		table["exactlyOnce"] = true
	case "bare":
		table["encodings"] = fleet.Object{
			"price": "decimal(4)", "cash": "decimal(2)", "prices": "decimal(2)", "clock": "microseconds", "clock3": "milliseconds",
			"local": "microseconds", "local3": "milliseconds", "moments": "microseconds", "bytes": "base64",
		}
	case "avro":
		decoder := fleet.Object{"format": "avro", "registry": fleet.Object{"url": registry}}
		config["decoder"], config["keyDecoder"] = decoder, decoder
	}
	return config
}

// awaitCopy waits until a copy has the text of every value of its source.
func awaitCopy(t *testing.T, d *postgrestest.Database, client fleet.Client, format, table string) {
	t.Helper()
	cells := func(name string) string {
		return "SELECT md5(left(r::text, 6)) AS row, key, value FROM " + name + " r, each(hstore(r))"
	}
	differences := fmt.Sprintf(`SELECT left(string_agg(side || ' ' || key || ' = ' || coalesce(left(value, 60), 'NULL'), E'\n' ORDER BY key, row), 2000)
		FROM (SELECT 'source' AS side, * FROM (%s EXCEPT ALL %s) a UNION ALL SELECT 'copy', * FROM (%[2]s EXCEPT ALL %[1]s) b) either`,
		cells(table), cells(format+"."+table))
	digest := func(name string) string {
		return "(SELECT string_agg(md5(r::text), '' ORDER BY md5(r::text)) FROM " + name + " r)"
	}
	for deadline := time.Now().Add(fleet.Patience); d.Text(digest(table)+" IS NOT DISTINCT FROM "+digest(format+"."+table)) != "true"; time.Sleep(250 * time.Millisecond) {
		if state := client.State(format); len(state.Blocked) > 0 && state.Blocked[0].Attempts > 2 || time.Now().After(deadline) {
			t.Fatalf("%s.%s differs from its source:\n%s\n%+v", format, table, d.Text(differences), state)
		}
	}
}

// startDebezium returns the URL of a registry that serves the Avro schemas of the events.
func startDebezium(t *testing.T, databaseURL string, kafka *servers.KafkaBroker) (registry string) {
	jars := filepath.Join(embedded.CacheDir(), "debezium")
	require.DirExists(t, jars, "Debezium is not installed: run scripts/install.sh test")
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(kafka.OpenAddr))
	require.NoError(t, err)
	defer admin.Close()
	for _, format := range eventFormats {
		for table, partitions := range sourceTables {
			_, err := admin.CreateTopic(t.Context(), partitions, 1, nil, format+"."+table)
			require.NoError(t, err)
		}
	}
	database, err := url.Parse(databaseURL)
	require.NoError(t, err)
	password, _ := database.User.Password()
	program, err := filepath.Abs("testdata/ChangeSource.java")
	require.NoError(t, err)
	dir := servers.Dir(t, "debezium")
	servers.Run(t, servers.Command{Path: servers.Program(t, "java"), Dir: dir, Args: []string{
		"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", filepath.Join(jars, "*"), program, kafka.OpenAddr,
		"name=source", "connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput", "topic.prefix=shop",
		"offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore", "poll.interval.ms=20",
		"database.hostname=" + database.Hostname(), "database.port=" + database.Port(), "database.dbname=" + database.Path[1:],
		"database.user=" + database.User.Username(), "database.password=" + password,
		"table.include.list=public.everything,public.complete", "publication.autocreate.mode=filtered", "skipped.operations=none",
	}})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, r *http.Request) {
		schema, err := os.ReadFile(filepath.Join(dir, filepath.Base(r.PathValue("id"))+".avsc"))
		if assert.NoError(t, err) {
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]string{"schema": string(schema)}))
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}
