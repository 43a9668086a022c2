package sqlhandler_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
)

const done, rejected = handlers.Done, handlers.Rejected

// withFewRights may write every table, and make none, not even a temporary one.
func withFewRights(t *testing.T, schema string) (d, owner database) {
	owner = newDatabase(t, schema)
	limited, role := owner.AsNewRole()
	owner.Run("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role + "; REVOKE TEMPORARY ON DATABASE " + owner.Text("current_database()") + " FROM public")
	return database{limited}, owner
}

func TestAColumnsScaleCountsUnlessTheStatementRounds(t *testing.T) {
	d, _ := withFewRights(t, `CREATE TABLE t (id int UNIQUE, v numeric(10, 2), fine numeric(10, 4), list numeric(10, 2)[]);
		CREATE VIEW ":odd {name" AS SELECT v FROM t`)
	for statement, want := range map[string]handlers.Outcome{
		"INSERT INTO t (v) VALUES ($1)":           rejected,
		"INSERT INTO t (v) VALUES (0), ($1)":      rejected,
		"INSERT INTO t (v, fine) VALUES ($1, $1)": rejected,
		`INSERT INTO ":odd {name" VALUES ($1)`:    rejected,
		"INSERT INTO t VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET v = $1 RETURNING id; -- a comment":                   rejected,
		"INSERT INTO t (id, fine) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET v = excluded.fine":                       rejected,
		"WITH changed AS (UPDATE t SET v = $1 RETURNING id) SELECT * FROM changed":                                       rejected,
		"WITH given AS (SELECT $1::numeric AS n) INSERT INTO t (v) SELECT n FROM given":                                  rejected,
		"WITH RECURSIVE r (n) AS (SELECT $1::numeric UNION SELECT n FROM r) INSERT INTO t (v) SELECT n FROM r":           rejected,
		"INSERT INTO t (v) SELECT 0 UNION ALL SELECT $1::numeric":                                                        rejected,
		"INSERT INTO t (v) SELECT n FROM unnest(ARRAY[$1::numeric]) n":                                                   rejected,
		"MERGE INTO t USING (VALUES (1, $1::numeric)) s (id, n) ON s.id = t.id WHEN MATCHED THEN UPDATE SET v = n":       rejected,
		"MERGE INTO t USING (SELECT 1 AS id, $1::numeric AS n) s ON false WHEN NOT MATCHED THEN INSERT (v) VALUES (s.n)": rejected,
		"UPDATE t SET v = coalesce($1, v)":                                                                               rejected,
		"UPDATE t SET v = CASE WHEN id > 0 THEN $1 ELSE v END":                                                           rejected,
		"UPDATE t SET v = (SELECT $1::text::numeric)":                                                                    rejected,
		"UPDATE t SET list = ARRAY[$1::numeric]":                                                                         rejected,
		"UPDATE t SET v = $1::float8":                                                                                    rejected,
		"UPDATE t SET id = $1::numeric WHERE false":                                                                      rejected,

		"UPDATE t SET fine = $1 WHERE v <> $1":                                        done,
		"UPDATE t SET v = CASE WHEN $1::numeric > 0 THEN 1.5 END":                     done,
		"INSERT INTO t (v, fine) SELECT b, a FROM (SELECT $1::numeric, 1.5) s (a, b)": done,
		"UPDATE t SET v = round($1, 2)":                                               done,
		"UPDATE t SET v = v + $1":                                                     done,
		"UPDATE t SET v = $1::numeric(10, 2)":                                         done,
	} {
		assert.Equal(t, outcomes{want, done}, handle(t, d.open(statement, "json"), "1.005", "2.00"), statement)
	}
}

func TestAScaleThatIsAlteredCountsAtOnce(t *testing.T) {
	d, owner := withFewRights(t, "CREATE TABLE t (v numeric)")
	handler := d.open("INSERT INTO t VALUES ($1)", "json")
	require.Equal(t, outcomes{done}, handle(t, handler, "1.5"))
	settled := func(body string) handlers.Outcome {
		if outcome := handle(t, handler, body)[0]; outcome != handlers.Interrupted {
			return outcome
		}
		return handle(t, handler, body)[0]
	}
	owner.Run("ALTER TABLE t ALTER v TYPE numeric(10, 2)")
	assert.Equal(t, rejected, settled("1.005"))
	owner.Run("ALTER TABLE t ALTER v TYPE numeric(10, 3)")
	assert.Equal(t, done, settled("2.005"))
	assert.Equal(t, "(1.500) (2.005)", d.Rows("t"))
}

func TestARoutineGetsItsParameterExactly(t *testing.T) {
	d, owner := withFewRights(t, `CREATE TABLE t (v text); CREATE DOMAIN cents AS numeric(10, 2);
		CREATE PROCEDURE scaled(v numeric(10, 2)) LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (v); END';
		CREATE PROCEDURE pay(v cents) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE PROCEDURE measure(v real) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE PROCEDURE either(v real) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE PROCEDURE either(v numeric) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE FUNCTION paid(v cents) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE FUNCTION measured(v real) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (v)'`)
	const value = "1.00000000005"
	for statement, want := range map[string]string{
		// PostgreSQL ignores the scale in a parameter's declaration.
		"CALL scaled($1)": value, "CALL either($1::numeric)": value, "CALL pay($1::numeric(10, 2))": "1.00",
		"CALL pay($1)": "NULL", "CALL pay(v => $1::numeric)": "NULL", "CALL measure($1)": "NULL",
		"CALL measure(CAST($1 AS numeric))": "NULL", "/* why */ CALL measure($1::numeric)": "NULL",
		"CALL measure($1 :: numeric)": "NULL", "SELECT paid($1)": "NULL", "SELECT paid(v => $1::numeric)": "NULL", "SELECT * FROM measured($1::numeric)": "NULL",
	} {
		owner.Run("TRUNCATE t")
		outcome := handle(t, d.open(statement, "json"), value)[0]
		assert.Equal(t, want, d.Text("SELECT v FROM t"), statement)
		assert.Equal(t, want == "NULL", outcome == rejected, statement)
	}
}

func TestAnOverloadedProcedureNeverRoundsUnasked(t *testing.T) {
	d, _ := withFewRights(t, `CREATE TABLE t (v text);
		CREATE PROCEDURE measure(v real) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE PROCEDURE measure(v text) LANGUAGE sql AS 'INSERT INTO t VALUES (v)';
		CREATE PROCEDURE measure(v numeric, w real) LANGUAGE sql AS 'INSERT INTO t VALUES (w)';
		CREATE PROCEDURE measure(v text, w numeric, note text DEFAULT '') LANGUAGE sql AS 'INSERT INTO t VALUES (w)'`)
	for _, statement := range []string{"CALL measure($1::numeric)", "CALL measure(v => CAST($1 AS numeric))", "CALL measure(1, $1::numeric)"} {
		assert.NotEqual(t, outcomes{done}, handle(t, d.open(statement, "json"), "1.00000000005"), statement)
	}
	assert.Equal(t, "0", d.Text("SELECT count(*) FROM t"))
	assert.Equal(t, outcomes{rejected, done}, handle(t, d.open("CALL measure($1::real)", "json"), "1.00000000005", "1.5"))
	assert.Equal(t, outcomes{done}, handle(t, d.open("CALL measure($1::text, $2::numeric)", "json", "json"), "1.00000000005"))
	assert.Equal(t, "(1.00000000005) (1.5)", d.Rows("t"))
}

func TestCastsAreFoundBehindPgBouncer(t *testing.T) {
	direct := newDatabase(t, "CREATE TABLE t (v numeric(10, 2))")
	d := database{postgrestest.Connect(t, servers.ThroughPgBouncer(t, direct.URL, "transaction"))}
	assert.Equal(t, outcomes{rejected, done}, handle(t, d.open("INSERT INTO t VALUES ($1)", "json"), "1.005", "2.50"))
	assert.Equal(t, "off", d.Text("current_setting('debug_print_rewritten')"))
}

func TestTheServersLogGetsNoValueAndAtMostOneTree(t *testing.T) {
	server := servers.NewPostgres(t)
	owner := database{postgrestest.Connect(t, server.Database(t))}
	limited, role := owner.AsNewRole()
	owner.Run("CREATE TABLE t (v text); GRANT INSERT ON t TO " + role)
	const statement = "INSERT INTO t VALUES ($1)"
	start := func() {
		handler := database{limited}.open(statement, "json")
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { assert.Equal(t, outcomes{done}, handle(t, handler, `"confidential"`)) })
		}
		calls.Wait()
	}
	start()
	assert.Equal(t, 1, strings.Count(server.Log(), ":commandType 3"))
	assert.NotContains(t, server.Log(), "confidential")

	before := strings.Count(server.Log(), "parse tree")
	owner.Run("GRANT SET ON PARAMETER log_min_messages TO " + role)
	start()
	assert.Equal(t, before, strings.Count(server.Log(), "parse tree"))
}
