package table_test

import (
	"encoding/json"
	"fmt"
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
