package table_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/table"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type (
	outcomes = []handlers.Outcome
	settings = handlertest.Settings
)

const done, rejected, waiting, interrupted = handlers.Done, handlers.Rejected, handlers.Waiting, handlers.Interrupted

// withDefaults names the table t, unless the settings name another.
func withDefaults(given settings) settings {
	all := settings{"pool": postgrestest.PoolName}
	if given["nameExpression"] == nil {
		all["name"] = "t"
	}
	maps.Copy(all, given)
	return all
}

func open(d *postgrestest.Database, given settings) *table.Handler {
	return handlertest.Open(d.T, table.Kind, withDefaults(given), d.Env()).(*table.Handler)
}

// call makes a message of each body, each in a queue of its own. "delete KEY" is a null body.
func call(bodies ...string) *handlers.Call {
	c := handlertest.Bodies(bodies...)
	for i, msg := range c.Messages {
		if key, deletes := strings.CutPrefix(bodies[i], "delete "); deletes {
			msg.Key, msg.Body, msg.Payload = []byte(key), nil, nil
		}
		c.Queues = append(c.Queues, uint64(i))
	}
	return c
}

func send(t testing.TB, handler handlers.Handler, bodies ...string) []handlers.Result {
	c := call(bodies...)
	handler.Handle(t.Context(), c)
	return c.Results
}

func mustSend(t testing.TB, handler handlers.Handler, bodies ...string) {
	t.Helper()
	require.Equal(t, slices.Repeat([]handlers.Result{{Outcome: done}}, len(bodies)), send(t, handler, bodies...))
}

func outcomesOf(results []handlers.Result) outcomes {
	return handlertest.Outcomes(handlers.Call{Results: results})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, given := range map[string]settings{
		"name: is required":            {"name": ""},
		"name: must be TABLE":          {"name": "a.b.c"},
		"name: must have at most 63":   {"name": strings.Repeat("n", 64)},
		"nameExpression: line 1":       {"nameExpression": "topic."},
		"columns.a: line 1":            {"columns": settings{"a": "json."}},
		"encodings.a: must be days":    {"encodings": settings{"a": "weeks"}},
		"mode: cannot be insert with ": {"mode": "insert", "envelope": "debezium"},
	} {
		_, err := handlertest.Decode(t, table.Kind, withDefaults(given))
		assert.ErrorContains(t, err, want)
	}
}

func TestABatchIsAFewStatementsOfOneTransaction(t *testing.T) {
	d := postgrestest.New(t, `CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text);
		CREATE TABLE statements (id bigint); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN INSERT INTO statements VALUES (txid_current()); RETURN NULL; END$$;
		CREATE TRIGGER note AFTER INSERT OR DELETE ON t EXECUTE FUNCTION note()`)
	var bodies []string
	for i := range 1000 {
		bodies = append(bodies, fmt.Sprintf(`{"id": %d, %q: "x"}`, i, "abc"[i%3:][:1]))
	}
	mustSend(t, open(d, nil), append(bodies, "delete 7", "delete 8")...)
	assert.Equal(t, "998", d.Text("SELECT count(*) FROM t"))
	assert.Equal(t, "2 1", d.Text("SELECT count(*) || ' ' || count(DISTINCT id) FROM statements"))
}

func TestTablesAsTheyAre(t *testing.T) {
	for _, c := range []struct {
		what, schema string
		settings     settings
		bodies       []string
		want         string
	}{
		{"a composite key", `CREATE TABLE t (a text, b int, v text, PRIMARY KEY (b, a))`, nil,
			[]string{`{"a": "x", "b": 1, "v": "1"}`, `{"a": "y", "b": 1, "v": "2"}`, `{"a": "x", "b": 1, "v": "3"}`, `delete {"a": "y", "b": 1}`}, "(x,1,3)"},
		{"a key that is not JSON", `CREATE TABLE t (id text PRIMARY KEY)`, nil,
			[]string{`{"id": "a"}`, `{"id": "b"}`, `{"id": "b"}`, "delete a"}, "(b)"},
		{"defaults", `CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'usual')`, nil,
			[]string{`{"id": 1}`, `{"id": 2, "v": null}`, `{"id": 3, "v": "own"}`, `{"id": 3}`}, "(1,usual) (2,) (3,own)"},
		{"a required column that an update leaves out", `CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b int, CHECK (b = 0 OR a IS NOT NULL))`, nil,
			[]string{`{"id": 1, "a": "x", "b": 0}`, `{"id": 1, "b": 2}`}, "(1,x,2)"},
		{"generated and identity columns", `CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED)`, nil,
			[]string{`{"id": 7, "n": 1, "twice": 0}`, `{"n": 2}`, `{"id": 7, "n": 3}`}, "(1,2,4) (7,3,6)"},
		{"a sequence that updates must not spend", `CREATE TABLE t (id int PRIMARY KEY, v int, n serial)`, nil,
			[]string{`{"id": 1, "v": 1}`, `{"id": 1, "v": 2}`, `{"id": 2, "v": 3}`}, "(1,2,1) (2,3,2)"},
		{"a deferrable key", `CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int)`, nil,
			[]string{`{"id": 1, "v": 1}`, `{"id": 1, "v": 2}`}, "(1,2)"},
		{"partitions", `CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
			CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (modulus 2, remainder 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (modulus 2, remainder 1)`, nil,
			[]string{`{"id": 1, "v": 1}`, `{"id": 3, "v": 1}`, `{"id": 4}`, `{"id": 3, "v": 2}`, "delete 1"}, "(3,2) (4,)"},
		{"no key", `CREATE TABLE t (v int)`, nil, []string{`{"v": 1}`, `{"v": 1}`}, "(1) (1)"},
		{"keys that are spelled in several ways", `CREATE TABLE t (id uuid, n numeric, at timestamptz, PRIMARY KEY (id, n, at)); ALTER TABLE t ADD v int`, nil,
			[]string{
				`{"id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "n": 1.5, "at": "2026-01-31T08:00:00Z", "v": 1}`,
				`delete {"id": "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "n": 1.50, "at": "2026-01-31T09:00:00+01:00"}`,
			}, ""},
		{"quoted names", `CREATE SCHEMA "My.Sales"; CREATE TABLE "My.Sales"."Order ""Items""" ("Id" int PRIMARY KEY, "a"" = 1; --" text, "%s" text NOT NULL);
			CREATE VIEW t AS TABLE "My.Sales"."Order ""Items"""`, settings{"name": `"My.Sales"."Order ""Items"""`},
			[]string{`{"Id": 1, "%s": "p"}`, `{"Id": 1, "a\" = 1; --": "x"}`}, "(1,x,p)"},
		{"a name that SQL would fold", `CREATE TABLE t (v int)`, settings{"name": "Public.T"}, []string{`{"v": 1}`}, "(1)"},
		{"expressions", `CREATE TABLE t (region text, n int, at timestamp, PRIMARY KEY (region, n))`,
			settings{"columns": settings{"region": `topic.split(".")[1]`, "at": "json.millis"}, "encodings": settings{"at": "milliseconds"}},
			[]string{`{"n": 1, "millis": 1500}`, `{"n": 2, "millis": 0}`, `delete {"n": 2}`}, `(eu,1,"1970-01-01 00:00:01.5")`},
		{"a payload that is no object", `CREATE TABLE t (v text)`, settings{"columns": settings{"v": "body"}}, []string{"on", "21.5"}, "(21.5) (on)"},
		{"a string in JSON", `CREATE TABLE t (v jsonb)`, nil, []string{`{"v": "123"}`, `{"v": [1]}`}, `("""123""") ([1])`},
		{"bytes", `CREATE TABLE t (a bytea, b bytea)`, settings{"encodings": settings{"a": "base64", "t.b": "hex"}}, []string{`{"a": "AP8=", "b": "0a"}`}, `("\\x00ff","\\x0a")`},
	} {
		t.Run(c.what, func(t *testing.T) {
			t.Parallel()
			d := postgrestest.New(t, c.schema)
			handler := open(d, c.settings)
			for _, body := range c.bodies {
				mustSend(t, handler, body)
			}
			assert.Equal(t, c.want, d.Rows("t"), "one by one")

			d.Run("DROP SCHEMA IF EXISTS public, \"My.Sales\" CASCADE; CREATE SCHEMA public;" + c.schema)
			mustSend(t, open(d, c.settings), c.bodies...)
			assert.Equal(t, c.want, d.Rows("t"), "as one batch")
		})
	}
}

func TestBadRowsAreRefusedAloneAndNamed(t *testing.T) {
	d := postgrestest.New(t, `CREATE EXTENSION hstore; CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'no'); CREATE TABLE parent (id int PRIMARY KEY);
		CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0), price numeric(4, 2), code code, u uuid, h hstore, at timestamptz,
		parent int REFERENCES parent, email text UNIQUE, must text NOT NULL DEFAULT '')`)
	bad := [][2]string{
		{`"n": -1`, `column "n" = "-1": new row`}, {`"n": "x"`, `column "n" = "x" is not a number`}, {`"n": 1.5`, "has a fraction"},
		{`"price": 1.005`, `column "price" = "1.005" has more than 2`}, {`"price": 100`, `column "price" = "100": numeric field overflow`},
		{`"code": "abc "`, "more than 3 characters"}, {`"code": "no"`, `column "code" = "no": value for domain`},
		{`"u": "x"`, `column "u" = "x"`}, {`"h": "a=>"`, `column "h" = "a=>"`}, {`"at": 1701011212`, "encodings.at"},
		{`"parent": 9`, `column "parent" = "9"`}, {`"email": "first"`, `column "email" = "first"`}, {`"email": "\u0000"`, "NUL"},
		{`"must": null`, `column "must"`}, {`"id": null`, `no value for column "id"`}, {`broken`, "not JSON"},
	}
	bodies := []string{`{"id": 0, "email": "first"}`}
	for i := 1; i < 10*len(bad); i++ {
		member := `"n": 1`
		if i%10 == 5 {
			member = bad[i/10][0]
		}
		bodies = append(bodies, fmt.Sprintf(`{"id": %d, %s}`, i, member))
	}
	for i, result := range send(t, open(d, nil), bodies...) {
		if i%10 != 5 {
			assert.Equal(t, done, result.Outcome, bodies[i])
			continue
		}
		assert.Equal(t, rejected, result.Outcome, bodies[i])
		assert.Contains(t, result.Detail, bad[i/10][1])
	}
	assert.Equal(t, fmt.Sprint(9*len(bad)), d.Text("SELECT count(*) FROM t"))
}

func TestAnIdentityThatCannotBeUpdatedIsRefused(t *testing.T) {
	d := postgrestest.New(t, `CREATE TABLE t (id int PRIMARY KEY, "n's" int GENERATED ALWAYS AS IDENTITY, v int)`)
	handler := open(d, nil)
	mustSend(t, handler, `{"id": 1, "n's": 10}`, `{"id": 2, "n's": 20}`)
	results := send(t, handler, `{"id": 1, "n's": 11, "v": 1}`, `{"id": 2, "n's": 20, "v": 2}`)
	assert.Equal(t, outcomes{rejected, done}, outcomesOf(results))
	assert.Contains(t, results[0].Detail, `column "n's" = 11 cannot replace 10`)
	assert.Equal(t, "(1,10,) (2,20,2)", d.Rows("t"))
}

func TestIntervalsAndBitsThatDoNotFitAreNamed(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (d interval day, m interval hour to minute[], s interval(3), b bit(3), v varbit(2))")
	handler := open(d, nil)
	for body, want := range map[string]string{
		`{"d": "1 day 2 hours"}`: `column "d" = 1 day 02:00:00 would be cut to 1 day`, `{"m": ["01:02:03"]}`: `column "m" = {01:02:03} would be cut`,
		`{"b": "1"}`: `column "b" = "1" has a length of 1`, `{"v": "101"}`: `column "v" = "101" has a length of 3`,
	} {
		result := send(t, handler, body)[0]
		assert.Equal(t, rejected, result.Outcome, body)
		assert.Contains(t, result.Detail, want)
	}
	mustSend(t, handler, `{"d": "P2D", "m": ["01:02"], "s": "PT1.5S", "b": "101", "v": "1"}`)
	mustSend(t, open(d, settings{"round": true}), `{"d": "1 day 2 hours"}`)
	assert.Equal(t, `("1 day",,,,) ("2 days",{01:02:00},00:00:01.5,101,1)`, d.Rows("t"))
}

func TestAProbeNamesTheKeyThatDebeziumNeeds(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int)")
	config, err := handlertest.Decode(t, table.Kind, withDefaults(settings{"envelope": "debezium"}))
	require.NoError(t, err)
	assert.ErrorContains(t, config.(handlers.Prober).Probe(t.Context(), d.Env()), "needs a primary key")
}

func TestRowsThatBreakAConstraintAreFoundWithoutHalving(t *testing.T) {
	d := postgrestest.New(t, `CREATE TABLE parent ("Id" int PRIMARY KEY); INSERT INTO parent VALUES (1);
		CREATE TABLE t (id int PRIMARY KEY, "N" int CHECK ("N" > 0), parent int REFERENCES parent)`)
	for _, bad := range []string{`"N": 0`, `"parent": 2`} {
		var bodies []string
		for i := range 1000 {
			bodies = append(bodies, fmt.Sprintf(`{"id": %d, "N": 1, "parent": 1, %s}`, i, map[bool]string{true: bad, false: `"N": 2`}[i%250 == 100]))
		}
		d.Run("TRUNCATE t")
		send(t, open(d, nil), bodies...)
		assert.Equal(t, "996 5", d.Text("SELECT count(*) || ' ' || count(DISTINCT xmin::text) FROM t"), "rows and transactions")
	}
}

func TestNothingOvertakesAMessageThatHoldsItsKey(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0))")
	env := d.Env()
	env.RetriesRejected = true
	c := call(`{"id": 1, "n": 1}`, `{"id": 1, "n": "x"}`, `{"id": 1, "n": 3}`, `{"id": 2, "n": -1}`, `{"id": 2}`, `{"id": 3, "n": 3}`)
	c.Queues = []uint64{1, 1, 1, 2, 2, 3}
	handlertest.Open(t, table.Kind, withDefaults(nil), env).Handle(t.Context(), c)
	assert.Equal(t, outcomes{done, rejected, interrupted, rejected, interrupted, done}, outcomesOf(c.Results))
	assert.Equal(t, "(1,1) (3,3)", d.Rows("t"))
}

func TestAFormerOwnerWritesNothing(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY)")
	env := d.Env()
	env.Allowed = func(time.Time) bool { return false }
	assert.Equal(t, interrupted, send(t, handlertest.Open(t, table.Kind, withDefaults(nil), env), `{"id": 1}`)[0].Outcome)
	assert.Empty(t, d.Rows("t"))
}

func TestAWorkerThatFreezesAsItSendsCommitsNothing(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	env, thawed := d.Env(), false
	env.Allowed = func(time.Time) bool {
		if thawed {
			return false
		}
		// The worker freezes just after this answer, and its successor writes the row.
		thawed = true
		mustSend(t, open(d, nil), `{"id": 1, "v": "new"}`)
		return true
	}
	assert.Equal(t, interrupted, send(t, handlertest.Open(t, table.Kind, withDefaults(nil), env), `{"id": 1, "v": "old"}`)[0].Outcome)
	assert.Equal(t, "(1,new)", d.Rows("t"))
}

func TestUnknownMembers(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY)")
	const odd = `{"id": 1, "a\"; DROP TABLE t; --": 1.10, "tags": ["x"], "none": null}`
	waits := open(d, nil)
	results := send(t, waits, odd, `{"id": 2}`)
	assert.Equal(t, outcomes{waiting, done}, outcomesOf(results))
	assert.Contains(t, results[0].Detail, `ALTER TABLE public.t ADD COLUMN "a""; DROP TABLE t; --" numeric`)

	mustSend(t, open(d, settings{"onUnknownField": "ignore"}), odd)
	assert.Equal(t, "(1) (2)", d.Rows("t"))

	adds := open(d, settings{"onUnknownField": "add"})
	mustSend(t, adds, odd)
	assert.Equal(t, `(1,1.10,"[""x""]") (2,,)`, d.Rows("t"))
	assert.Equal(t, rejected, send(t, adds, `{"id": 1, "`+strings.Repeat("n", 64)+`": 1}`)[0].Outcome)

	assert.Equal(t, interrupted, send(t, waits, odd)[0].Outcome)
	mustSend(t, waits, odd)
}

func TestFollowsATableThatIsAltered(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, v numeric)")
	handler := open(d, settings{"onUnknownField": "ignore"})
	mustSend(t, handler, `{"id": 1}`)
	for _, step := range []struct {
		change, body string
		outcome      handlers.Outcome
		rows         string
	}{
		{"ALTER TABLE t ALTER v TYPE numeric(5, 1)", `{"id": 1, "v": 1.25}`, rejected, "(1,)"},
		{"ALTER TABLE t ALTER v TYPE numeric(5, 2)", `{"id": 1, "v": 1.25}`, done, "(1,1.25)"},
		{"ALTER TABLE t ADD w int", `{"id": 1, "w": 2}`, done, "(1,1.25,2)"},
		{"ALTER TABLE t DROP v", `{"id": 1, "v": 1, "w": 3}`, done, "(1,3)"},
		{"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, w)", `{"id": 1, "w": 4}`, done, "(1,3) (1,4)"},
		{"ALTER TABLE t RENAME TO old; CREATE TABLE t (w int)", `{"id": 1, "w": 5}`, done, "(5)"},
	} {
		d.Run(step.change)
		assert.Equal(t, interrupted, send(t, handler, step.body)[0].Outcome, step.change)
		assert.Equal(t, step.outcome, send(t, handler, step.body)[0].Outcome, step.change)
		assert.Equal(t, step.rows, d.Rows("t"), step.change)
	}
}

func TestWhatIsMissingIsAWaitWithItsRemedy(t *testing.T) {
	owner := postgrestest.New(t, "")
	d, role := owner.AsNewRole()
	given := withDefaults(settings{"mode": "upsert", "columns": settings{"source": "topic"}, "exactlyOnce": true})
	config, err := handlertest.Decode(t, table.Kind, given)
	require.NoError(t, err)
	owner.Run("GRANT CREATE ON SCHEMA public TO " + role)
	handler := open(d, given)
	for _, step := range []struct{ probed, waits, remedy string }{
		{`has no table "t"; create it`, "create it", "CREATE TABLE t (id int) PARTITION BY RANGE (id)"},
		{"needs a primary key", "needs a primary key", "ALTER TABLE t ADD PRIMARY KEY (id)"},
		{`no column "source"`, `no column "source"`, "ALTER TABLE t ADD source text"},
		{"grant it INSERT, SELECT, UPDATE", "permission denied for table t; grant", "GRANT ALL ON t TO " + role},
		{"", "create the partition", "CREATE TABLE rest PARTITION OF t DEFAULT"},
	} {
		if err := config.(handlers.Prober).Probe(t.Context(), d.Env()); step.probed == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, step.probed)
		}
		result := handlertest.Send(t, handler, `{"id": 1}`)
		assert.Contains(t, outcomes{handlers.Unavailable, waiting}, result.Outcome, step.waits)
		assert.Contains(t, result.Detail, step.waits)
		owner.Run(step.remedy)
	}
	mustSend(t, handler, `{"id": 1}`)
}

func TestATableForEachMessage(t *testing.T) {
	d := postgrestest.New(t, `CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE "Child" (id int REFERENCES parent)`)
	results := send(t, open(d, settings{"nameExpression": "json.to"}),
		`{"to": "parent", "id": 1}`, `{"to": "Child", "id": 1}`, `{"to": ["public", "parent"], "id": 2}`, `{"to": "Child", "id": 2}`,
		`{"to": "parent; DROP TABLE parent", "id": 3}`, `{"to": "pg_class", "relname": "x"}`, `{"to": 7}`)
	assert.Equal(t, outcomes{done, done, done, done, waiting, waiting, rejected}, outcomesOf(results))
	assert.Equal(t, "(1) (2)", d.Rows("parent"))
	assert.Equal(t, "(1) (2)", d.Rows(`"Child"`))
}

func TestBehindPgBouncer(t *testing.T) {
	direct := postgrestest.New(t, "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (id int PRIMARY KEY, moods mood[])")
	handler := open(postgrestest.Connect(t, servers.ThroughPgBouncer(t, direct.URL, "transaction")), settings{"exactlyOnce": true, "onUnknownField": "add"})
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range 10 {
				c := call(fmt.Sprintf(`{"id": %d, "moods": ["calm"], "n": 1}`, 10*caller+i))
				c.Messages[0].ID = fmt.Sprint(caller, "/", i)
				for handler.Handle(t.Context(), c); c.Results[0].Outcome == interrupted; {
					handler.Handle(t.Context(), c)
				}
				assert.Equal(t, handlers.Result{Outcome: done}, c.Results[0])
			}
		})
	}
	callers.Wait()
	assert.Equal(t, "40", direct.Text("SELECT sum(n) FROM t"))
}

func TestBatchesThatShareRowsDoNotDeadlock(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 0)")
	handler := open(d, nil)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			var bodies []string
			for id := range 300 {
				bodies = append(bodies, fmt.Sprintf([]string{"delete %d", `{"id": %d}`, `{"id": %d, "a": 1}`}[(id+caller)%3], id))
			}
			for range 10 {
				assert.NotContains(t, outcomesOf(send(t, handler, bodies...)), interrupted)
			}
		})
	}
	callers.Wait()
}
