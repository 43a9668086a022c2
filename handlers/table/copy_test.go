package table_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/postgrestest"
)

// manyRows is enough for a batch to be written with COPY.
const manyRows = 300

func TestALargeBatchStoresWhatSmallOnesDo(t *testing.T) {
	const columns = `(id int GENERATED ALWAYS AS IDENTITY, "a b" text, raw bytea, list text[], doc json, n int DEFAULT 7, twice int GENERATED ALWAYS AS (id * 2) STORED)`
	d := postgrestest.New(t, "CREATE TABLE large "+columns+"; CREATE TABLE small "+columns+`; CREATE TABLE queries (text text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO queries VALUES (current_query()); RETURN NULL; END';
		CREATE TRIGGER note AFTER INSERT ON large EXECUTE FUNCTION note()`)
	texts := []any{"plain", "", nil, `\N`, `\.`, "a\tb\r\n\\.\n", `é\`, `"NULL"`}
	var bodies []string
	for id := range manyRows {
		text := texts[id%len(texts)]
		row := settings{"id": id, "a b": text, "raw": text, "list": []any{text}, "doc": settings{"v": text}, "twice": 0}
		if id%2 == 0 {
			row["n"] = id
		}
		body, err := json.MarshalIndent(row, "", "\t")
		require.NoError(t, err)
		bodies = append(bodies, string(body))
	}
	mustSend(t, open(d, settings{"name": "large"}), bodies...)
	small := open(d, settings{"name": "small"})
	mustSend(t, small, bodies[:manyRows/2]...)
	mustSend(t, small, bodies[manyRows/2:]...)
	assert.Equal(t, d.Rows("small"), d.Rows("large"))
	assert.Equal(t, "2", d.Text("SELECT count(*) FROM queries WHERE text LIKE 'COPY %'"))
}

func TestALargeBatchObeysConstraintsAndRules(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (n int CHECK (n <> 150), at uuid); CREATE TABLE elsewhere (n int)")
	handler, bodies := open(d, nil), make([]string, manyRows)
	for n := range bodies {
		bodies[n] = fmt.Sprintf(`{"n": %d}`, n)
	}
	bodies[7] = `{"n": 7, "at": "no uuid"}`
	results := send(t, handler, bodies...)
	assert.True(t, strings.HasPrefix(results[150].Detail, `column "n" = "150"`), results[150])
	assert.True(t, strings.HasPrefix(results[7].Detail, `column "at" = "no uuid"`), results[7])
	assert.Equal(t, fmt.Sprint(manyRows-2), d.Text("SELECT count(*) FROM t"))

	d.Run("TRUNCATE t; CREATE RULE divert AS ON INSERT TO t DO INSTEAD INSERT INTO elsewhere VALUES (new.n)")
	assert.Equal(t, interrupted, send(t, handler, bodies[151:]...)[0].Outcome)
	mustSend(t, handler, bodies[151:]...)
	assert.Equal(t, "0 149", d.Text("(SELECT count(*) FROM t) || ' ' || (SELECT count(*) FROM elsewhere)"))
}

// COPY reads an interval by its column's units, and INSERT does not.
func TestAnIntervalMeansTheSameInABatchOfAnySize(t *testing.T) {
	d := postgrestest.New(t, `CREATE DOMAIN lap AS interval minute to second;
		CREATE TABLE t (plain interval minute to second, named lap); CREATE TABLE hours (took interval day to hour)`)
	handler, rounding := open(d, nil), open(d, settings{"name": "hours", "round": true})
	for _, size := range []int{1, manyRows} {
		for _, body := range []string{`{"plain": "01:30"}`, `{"named": "01:30"}`} {
			assert.Contains(t, send(t, handler, slices.Repeat([]string{body}, size)...)[0].Detail, "write all three")
		}
		mustSend(t, handler, slices.Repeat([]string{`{"plain": "00:01:30", "named": "01:30.5"}`}, size)...)
		mustSend(t, rounding, slices.Repeat([]string{`{"took": "1 day 5"}`}, size)...)
	}
	assert.Equal(t, "(00:01:30,00:01:30.5)", d.Text("SELECT string_agg(DISTINCT t::text, ' ') FROM t"))
	assert.Equal(t, "1", d.Text("SELECT count(DISTINCT took) FROM hours"))
}

func TestRowsOfOneKeyAreNumberedInTheirOrder(t *testing.T) {
	for _, schema := range []string{
		"CREATE TABLE t (id serial PRIMARY KEY, n int, note text DEFAULT '')",
		"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int, note text DEFAULT '')",
		`CREATE TABLE t (id int, n int, note text DEFAULT ''); CREATE SEQUENCE ids;
		CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN new.id = nextval('ids'); RETURN new; END$$;
		CREATE TRIGGER number BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION number()`,
	} {
		d := postgrestest.New(t, schema)
		c := call(`{"n": 1}`, `{"n": 2, "note": "x"}`, `{"n": 3}`, `{"n": 4, "note": "x"}`)
		c.Queues = nil
		open(d, nil).Handle(t.Context(), c)
		assert.Equal(t, "1234", d.Text("SELECT string_agg(n::text, '' ORDER BY id) FROM t"), schema)
	}
}
