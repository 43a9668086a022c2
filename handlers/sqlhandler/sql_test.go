package sqlhandler_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/sqlhandler"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type outcomes = []handlers.Outcome

type database struct{ *postgrestest.Database }

func newDatabase(t testing.TB, schema string) database { return database{postgrestest.New(t, schema)} }

func settings(statement string, params ...string) handlertest.Settings {
	return handlertest.Settings{"pool": postgrestest.PoolName, "statement": statement, "params": params}
}

func (d database) open(statement string, params ...string) handlers.Handler {
	return handlertest.Open(d.T, sqlhandler.Kind, settings(statement, params...), d.Env())
}

var handle = postgrestest.Handle

func TestBadSettingsAreNamed(t *testing.T) {
	_, err := handlertest.Decode(t, sqlhandler.Kind, handlertest.Settings{"pool": "p", "statement": "SELECT $1", "params": []string{"json.", "id"}})
	assert.ErrorContains(t, err, "params[0]: line 1")
	assert.ErrorContains(t, err, "params[1]: is not used")
	_, err = handlertest.TryOpen(t, sqlhandler.Kind, handlertest.Settings{"pool": "p", "statement": "SELECT 1"}, handlertest.Env())
	assert.ErrorContains(t, err, "--sql-pool p=URL")
}

func TestValuesAreExact(t *testing.T) {
	d := newDatabase(t, "")
	for i, c := range []struct{ column, param, body, want string }{
		{"bigint", "json", "9007199254740993", "9007199254740993"},
		{"text", "json", "18446744073709551615", "18446744073709551615"},
		{"integer", "json", "7.0", "7"},
		{"numeric", "json", "19.99", "19.99"},
		{"boolean", "json", "true", "true"},
		{"text", "body", `'); DROP TABLE t; -- \x`, `'); DROP TABLE t; -- \x`},
		{"text", "body", "", ""},
		{"text", "json.?absent", "{}", "is null"},
		{"bytea", "body", "\x00\xff\\x", `\x00ff5c78`},
		{"bytea", "bytes(body)", "", `\x`},
		{"json", "json.a", `{"a": {"n":  12345678901234567.89}}`, `{"n":  12345678901234567.89}`},
		{"jsonb", "body", `[1]`, `[1]`},
		{"text[]", "json", `["a\"b\\", null, "NULL", 1]`, `{"a\"b\\",NULL,"NULL",1}`},
		{"integer[]", "json", `[[1], [2]]`, `{{1},{2}}`},
		{"jsonb[]", "json", `["a", [1]]`, `{"\"a\"",[1]}`},
		{"timestamp", "timestamp(body)", "2026-01-31T09:00:00.5+01:00", "2026-01-31 08:00:00.5"},
		{"interval", "duration(body)", "90s", "00:01:30"},
	} {
		table := "t" + strconv.Itoa(i)
		d.Run("CREATE TABLE " + table + " (v " + c.column + ")")
		require.Equal(t, handlers.Result{Outcome: handlers.Done}, handlertest.Send(t, d.open("INSERT INTO "+table+" VALUES ($1)", c.param), c.body), c)
		assert.Equal(t, c.want, d.Text("SELECT coalesce(v::text, 'is null') FROM "+table), c)
	}
}

func TestBadRowsAreSingledOut(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (n int PRIMARY KEY CHECK (n >= 0))")
	handler := d.open("INSERT INTO t VALUES ($1) RETURNING n", "json")
	bodies, want := make([]string, 100), slices.Repeat(outcomes{handlers.Done}, 100)
	for i := range bodies {
		bodies[i] = strconv.Itoa(i)
	}
	for i, bad := range map[int]string{0: "-1", 30: "not JSON", 50: "7", 99: `"seven"`} {
		bodies[i], want[i] = bad, handlers.Rejected
	}
	call := handlertest.Bodies(bodies...)
	handler.Handle(t.Context(), call)
	assert.Equal(t, want, handlertest.Outcomes(*call))
	assert.Equal(t, "SQLSTATE 23505", call.Results[50].Cause)
	assert.Equal(t, "params[0] failed", call.Results[30].Cause)
	assert.Equal(t, "96 1", d.Text("SELECT count(*) || ' ' || count(DISTINCT xmin::text) FROM t"), "rows and transactions")

	want = append(outcomes{handlers.Done}, slices.Repeat(outcomes{handlers.Rejected}, 6)...)
	assert.Equal(t, want, handle(t, handler, "200", "1", "2", "3", "4", "5", "6"))
	assert.Equal(t, "97", d.Text("SELECT count(*) FROM t"))
}

func TestAFaultAtCommitIsTracedToItsMessage(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1)")
	handler := d.open("INSERT INTO t VALUES ($1)", "json")
	assert.Equal(t, outcomes{handlers.Rejected, handlers.Done}, handle(t, handler, "1", "2"))
	assert.Equal(t, "(1) (2)", d.Rows("t"))
}

func TestFaultsOfTheStatementBlameNoMessage(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (n int)")
	for statement, want := range map[string]string{
		"INSERT INTO missing VALUES ($1)":                        "does not exist",
		"INSRT INTO t VALUES ($1)":                               "syntax error",
		"INSERT INTO t VALUES ($1), ('x')":                       "invalid input syntax",
		"INSERT INTO t VALUES ($1), ($2)":                        "it has 2 parameters, and params has 1",
		"INSERT INTO t VALUES ($1); SELECT 1":                    "multiple commands",
		"SELECT pg_terminate_backend(pg_backend_pid() + 0 * $1)": "terminating connection",
	} {
		call := handlertest.Bodies("1", "2")
		d.open(statement, "json").Handle(t.Context(), call)
		assert.Equal(t, outcomes{handlers.Unavailable, handlers.Unavailable}, handlertest.Outcomes(*call), statement)
		assert.Contains(t, call.Results[0].Detail, want)
	}
	for _, statement := range []string{"BEGIN", "-- nothing"} {
		assert.Equal(t, outcomes{handlers.Unavailable}, handle(t, d.open(statement), "1"), statement)
	}
	handler := d.open("INSERT INTO t VALUES ($1)", "json")
	d.Pool.Close()
	assert.Equal(t, "no connection", handlertest.Send(t, handler, "1").Cause)
}

func TestOutcomesBySQLState(t *testing.T) {
	d := newDatabase(t, `CREATE FUNCTION fail(state text) RETURNS void LANGUAGE plpgsql AS
		$$BEGIN IF state <> '' THEN RAISE 'no' USING ERRCODE = state; END IF; END$$`)
	handler := d.open("SELECT fail($1)", "body")
	for state, want := range map[string]outcomes{
		"P0001": {handlers.Done, handlers.Failed}, "XX000": {handlers.Done, handlers.Failed}, "22000": {handlers.Done, handlers.Rejected},
		"57014": {handlers.Interrupted, handlers.Failed}, "40P01": {handlers.Interrupted, handlers.Interrupted},
		"42501": {handlers.Interrupted, handlers.Unavailable}, "53100": {handlers.Interrupted, handlers.Unavailable},
		"25006": {handlers.Interrupted, handlers.Unavailable}, "XX001": {handlers.Interrupted, handlers.Unavailable},
	} {
		assert.Equal(t, want, handle(t, handler, "", state), state)
	}
}

func TestTimeout(t *testing.T) {
	handler := newDatabase(t, "").open("SELECT pg_sleep($1)", "json")
	require.Equal(t, outcomes{handlers.Done}, handle(t, handler, "0"))
	call := handlertest.Bodies("5")
	call.Deadline = time.Now().Add(time.Second)
	handler.Handle(t.Context(), call)
	assert.Equal(t, handlers.Failed, call.Results[0].Outcome)
	assert.Equal(t, "timeout", call.Results[0].Cause)
}

func TestFollowsAChangeOfTheTable(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (n int)")
	handler := d.open("INSERT INTO t VALUES ($1)", "json")
	assert.Equal(t, outcomes{handlers.Done, handlers.Rejected}, handle(t, handler, "1", "9007199254740993"))
	d.Run("ALTER TABLE t ALTER n TYPE bigint")
	assert.Equal(t, outcomes{handlers.Done}, handle(t, handler, "9007199254740993"))
	d.Run("ALTER TABLE t ALTER n TYPE bigint[] USING ARRAY[n]")
	assert.Equal(t, outcomes{handlers.Done}, handle(t, handler, "[1]"))
}

func openExample(t testing.TB) (database, handlers.Handler) {
	schema, err := os.ReadFile("../../examples/sql/readings.sql")
	require.NoError(t, err)
	text, err := os.ReadFile("../../examples/sql/readings.yaml")
	require.NoError(t, err)
	var file struct {
		Subscribers []struct {
			Config struct {
				Handler struct{ SQL sqlhandler.Config }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))
	d, config := newDatabase(t, string(schema)), file.Subscribers[0].Config.Handler.SQL
	return d, d.open(config.Statement, config.Params...)
}

func readings(first, count int) *handlers.Call {
	bodies := make([]string, count)
	for i := range bodies {
		at := time.Unix(int64(first+i), 0).UTC().Format(time.RFC3339)
		bodies[i] = fmt.Sprintf(`{"at": %q, "celsius": 21.5, "note": "%s"}`, at, strings.Repeat("x", 1000))
	}
	call := handlertest.Bodies(bodies...)
	for _, message := range call.Messages {
		message.Topic = "sensors/hall/temperature"
	}
	return call
}

func TestTheExampleIsIdempotent(t *testing.T) {
	d, handler := openExample(t)
	for _, call := range []*handlers.Call{readings(0, 3), readings(1, 3)} {
		handler.Handle(t.Context(), call)
		assert.Equal(t, slices.Repeat(outcomes{handlers.Done}, 3), handlertest.Outcomes(*call))
	}
	assert.Equal(t, "4", d.Text("SELECT count(*) FROM readings WHERE sensor = 'hall' AND celsius = 21.5"))
}

func BenchmarkExample(b *testing.B) {
	const batch = 250
	_, handler := openExample(b)
	rows := 0
	for ; b.Loop(); rows += batch {
		call := readings(rows, batch)
		handler.Handle(b.Context(), call)
		require.Equal(b, handlers.Done, call.Results[0].Outcome)
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}
