package sqlhandler_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/sqlhandler"
	"subfleet/message"
)

const ownTypes = `
CREATE EXTENSION hstore; CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('calm', 'so, so');
CREATE TYPE place AS (city text, moods mood[], photo bytea);
CREATE TYPE sale AS (note varchar(3), price numeric(10, 2), at timestamptz, term interval day); CREATE DOMAIN days AS interval day;
CREATE DOMAIN blob AS bytea; CREATE DOMAIN tags AS text[]; CREATE DOMAIN cents AS numeric(10, 2); CREATE DOMAIN moment AS timestamptz`

// store puts a parameter into a new table's one column.
func (d database) store(n int, column, param, body string) (result handlers.Result, stored string) {
	table := "t" + strconv.Itoa(n)
	d.Run("CREATE TABLE " + table + " (v " + column + ")")
	result = handlertest.Send(d.T, d.open("INSERT INTO "+table+" VALUES ($1)", param), body)
	return result, d.Text("SELECT v FROM " + table)
}

func TestEveryTypeOfTheCatalogIsBound(t *testing.T) {
	d := newDatabase(t, ownTypes)
	for i, c := range []struct{ column, param, body, want string }{
		{"numeric", "json.v", `{"v": 89014103211118510720}`, "89014103211118510720"},
		{"numeric", "json.v", `{"v": 90071992547409.93}`, "90071992547409.93"},
		{"interval day", "json", `"2 days"`, "2 days"},
		{"double precision", "json", "-2.2616511196743682E25", "-2.2616511196743683e+25"},
		{"bigint", "json.v", `{"v": 1.5e3}`, "1500"},
		{"mood[]", "json", `["calm", "so, so"]`, `{calm,"so, so"}`},
		{"bytea[]", `[b"\x00\xff", b""]`, "", `{"\\x00ff","\\x"}`},
		{"blob", "body", `\x00`, `\x5c783030`},
		{"blob[]", "json", `["a"]`, `{"\\x61"}`},
		{"tags", "json", `["a", "b"]`, "{a,b}"},
		{"tags[]", "json", `[["a"], ["b", "c"]]`, `{"{a}","{b,c}"}`},
		{"box[]", "json", `["(1,1),(0,0)", "(2,2),(0,0)"]`, "{(1,1),(0,0);(2,2),(0,0)}"},
		{"hstore", "json", `{"a\"": 1, "b": null}`, `"b"=>NULL, "a\""=>"1"`},
		{"ltree[]", "json", `["a.b"]`, "{a.b}"},
		{"place", "json", `{"moods": ["calm"], "city": "Zu\"g"}`, `("Zu""g",{calm},)`},
		{"interval[]", `[duration("90s")]`, "", "{00:01:30}"},
		{"date", "body", "2026-01-31T00:00:00Z", "2026-01-31"},
		{"timestamp", "timestamp(json)", "1701011212", "2023-11-26 15:06:52"},
		{"jsonb", "timestamp(0)", "", `"1970-01-01T00:00:00Z"`},
		{"date[]", "body", `{{2026-01-31},{NULL}}`, "{{2026-01-31},{NULL}}"},
		{"daterange", "body", `["2026-01-31",)`, "[2026-01-31,)"},
		{"date[]", "body", ` { 2026-01-31 , null } `, "{2026-01-31,NULL}"},
		{"daterange", "body", "empty", "empty"},
		{"sale", "body", ` ("a,""",1.50,,2 days) `, `("a,""",1.50,,"2 days")`},
		{"sale[]", "body", `[0:1]={"(abc,1,,)",NULL}`, `[0:1]={"(abc,1.00,,)",NULL}`},
		{"datemultirange", "body", `{ [2026-01-01, 2026-01-03), empty, ("2026-02-01",) }`, "{[2026-01-01,2026-01-03),[2026-02-02,)}"},
		{"oid", "json", "4294967295", "4294967295"},
		{"money", "body", "$1,000.50", "$1,000.50"},
		{"circle", "body", "<(0.1, -2e3), 3>", "<(0.1,-2000),3>"},
		{"interval", "body", "P1DT1.500000000S", "1 day 00:00:01.5"},
		{"double precision", "json", "0.10000000000000001", "0.1"},
	} {
		result, stored := d.store(i, c.column, c.param, c.body)
		assert.Equal(t, handlers.Result{Outcome: handlers.Done}, result, c)
		assert.Equal(t, c.want, stored, c)
	}
}

func TestAValueThatWouldChangeIsRefused(t *testing.T) {
	d := newDatabase(t, ownTypes)
	for i, c := range []struct{ column, body, want string }{
		{"timestamptz", "1701011212", "timestamp(...)"},
		{"moment", `"1701011212"`, "timestamp(...)"},
		{"timestamptz[]", "[1701011212]", "timestamp(...)"},
		{"date", "20260131", "timestamp(...)"},
		{"interval", "90", "duration(...)"},
		{"interval", `"90"`, "duration(...)"},
		{"interval", `"PT1.0000001S"`, "set round"},
		{"timestamptz[]", `"{2026-01-31,1701011212}"`, "timestamp(...)"},
		{"cents[]", `"{1.005}"`, "more than 2 decimal places"},
		{"tstzrange", `"[1701011212,)"`, "timestamp(...)"},
		{"daterange[]", `["(,tomorrow]"]`, "is not a date"},
		{"name", `"` + strings.Repeat("é", 32) + `"`, "would keep only 63"},
		{`"char"`, `"abc"`, "would keep only 1"},
		{"date", `"01/02/03"`, "is not a date"},
		{"timestamptz", `"tomorrow"`, "is not a date"},
		{"date", `"2026-01-31T23:00:00Z"`, "time of day"},
		{"timestamp", `"2026-01-31T09:00:00+01:00"`, "time zone"},
		{"timestamptz", `"2026-01-31T09:00:00.123456789Z"`, "set round"},
		{"cents", "1.005", "more than 2 decimal places"},
		{"numeric(10, 2)", "1.005", "more than 2 decimal places"},
		{"numeric(200, 2)[]", "[1.5, 1.005]", "more than 2 decimal places"},
		{"timestamptz(3)", `"2026-01-31T09:00:00.1234Z"`, "set round"},
		{"interval day", `"1 day 02:00:00"`, "would be cut to 1 day"},
		{"interval day[]", `["1 day", "1 day 02:00:00"]`, "would be cut to 1 day"},
		{"money", "1.005", "more than 2 decimal places"},
		{"real", "16777217", "more digits than real"},
		{"double precision", "9007199254740993", "more digits"},
		{"double precision", "9.007199254740993E15", "more digits"},
		{"sale", `"(a,1.005,,)"`, "more than 2 decimal places"},
		{"sale", `"(a,1.0\"0\"5,,)"`, "more than 2 decimal places"},
		{"sale", `"(abc  ,,,)"`, "more than 3 characters"},
		{"sale", `{"term": "1 day 2 hours"}`, "set round"},
		{"sale[]", `"{\"(,,tomorrow,)\"}"`, "is not a date"},
		{"cents[]", `"[0:0]={1.00\\5}"`, "more than 2 decimal places"},
		{"tstzmultirange", `"{[2026-01-01,2026-01-02), [2026-02-01T00:00:00.1234567Z,)}"`, "set round"},
		{"datemultirange", `"{[today,)}"`, "is not a date"},
		{"days", `"1 day 02:00:00"`, "would be cut to 1 day"},
		{"varchar(3)", `"abc  "`, "more than 3 characters"},
		{"oid", "-1", "out of the type's range"},
		{"oid", "18446744073709551615", "out of the type's range"},
		{"oid[]", `"{-1}"`, "out of the type's range"},
		{"oidvector", `"1 -1"`, "out of the type's range"},
		{"xid", "4294967297", "out of the type's range"},
		{"tid", `"(-1,1)"`, "out of the type's range"},
		{"money", `"$1.005"`, "more than 2 decimal places"},
		{"cents", `"1_000.005"`, "more than 2 decimal places"},
		{"real", `"0x1000001"`, "is not a number"},
		{"point", `"(9007199254740993,0)"`, "more digits"},
		{"hstore", `"a=>"`, `params[0] = "a=>"`},
		{"tsquery", `"a b"`, `params[0] = "a b"`},
		{"regclass", `"nowhere"`, `params[0] = "nowhere"`},
		{"mood", `"wild"`, `params[0] = "wild"`},
		{"place", `{"town": "Zug"}`, `the member "town"`},
	} {
		result, stored := d.store(i, c.column, "json", c.body)
		assert.Equal(t, handlers.Rejected, result.Outcome, c)
		assert.Contains(t, result.Detail, c.want, c)
		assert.Equal(t, "NULL", stored, c)
	}
}

func TestRoundLetsPostgreSQLRound(t *testing.T) {
	d := newDatabase(t, ownTypes+"; CREATE TABLE t (v cents)")
	rounding := settings("INSERT INTO t VALUES ($1)", "json")
	rounding["round"] = true
	assert.Equal(t, outcomes{handlers.Done}, handle(t, handlertest.Open(t, sqlhandler.Kind, rounding, d.Env()), "1.005"))
	assert.Equal(t, "(1.01)", d.Rows("t"))
}

func TestBytesOfADecoderAreStoredAsBytes(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (v bytea)")
	call := handlertest.Bodies(`{"v":"AP8="}`)
	call.Messages[0].PayloadMarks = []message.Mark{{At: 5, Meaning: message.Base64}}
	d.open("INSERT INTO t VALUES ($1)", "json.v").Handle(t.Context(), call)
	assert.Equal(t, `\x00ff`, d.Text("SELECT v FROM t"))
}

func TestTransactionsTakeTurnsAfterADeadlock(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (id int, n int); INSERT INTO t VALUES (0, 0), (1, 0)")
	handler := d.open("UPDATE t SET n = n + 1 WHERE id = $1 AND pg_sleep(0.02) IS NOT NULL", "json")
	var callers sync.WaitGroup
	var interruptions [2]int
	for first := range 2 {
		callers.Go(func() {
			for done := 0; done < 10; {
				if handle(t, handler, fmt.Sprint(first), fmt.Sprint(1-first))[0] == handlers.Done {
					done++
				} else {
					interruptions[first]++
				}
			}
		})
	}
	callers.Wait()
	assert.Equal(t, "(0,20) (1,20)", d.Rows("t"))
	assert.LessOrEqual(t, interruptions[0]+interruptions[1], 1)
}

func TestAProbeNamesWhatWouldStopEveryMessage(t *testing.T) {
	owner := newDatabase(t, "CREATE TABLE t (n int); CREATE PROCEDURE p(int) LANGUAGE sql AS ''")
	d, role := owner.AsNewRole()
	probe := func(given handlertest.Settings) error {
		config, err := handlertest.Decode(t, sqlhandler.Kind, given)
		require.NoError(t, err)
		return config.(handlers.Prober).Probe(t.Context(), d.Env())
	}
	assert.ErrorContains(t, probe(settings("insrt into t values ($1)", "json")), `syntax error at or near "insrt"`)
	assert.ErrorContains(t, probe(settings("INSERT INTO u VALUES ($1)", "json")), `"u" does not exist`)
	inserting := settings("INSERT INTO t VALUES ($1)", "json")
	assert.ErrorContains(t, probe(inserting), "permission denied for table t")
	owner.Run("GRANT INSERT ON t TO " + role)
	assert.NoError(t, probe(inserting))
	owner.Run("GRANT SELECT ON t TO " + role)
	assert.ErrorContains(t, probe(settings("INSERT INTO t VALUES ($1) ON CONFLICT (n) DO NOTHING", "json")), "no unique or exclusion constraint")
	assert.NoError(t, probe(settings("CALL p($1)", "json")))
	inserting["exactlyOnce"] = true
	assert.ErrorContains(t, probe(inserting), "CREATE on its schema")
	assert.Empty(t, owner.Rows("t"))
}

func TestAPreviewWritesNothing(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (v bytea)")
	values, result := d.open("INSERT INTO t VALUES ($1)", "body").(*sqlhandler.Handler).Preview(t.Context(), handlertest.Bodies("a").Messages[0])
	require.Equal(t, handlers.Done, result.Outcome)
	assert.Equal(t, `\x61`, string(values[0].Text))
	assert.Empty(t, d.Rows("t"))
}
