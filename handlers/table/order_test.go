package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/table"
	"subfleet/message"
	"subfleet/test/postgrestest"
)

// placeOf places a message whose broker's key names no row.
func placeOf(t *testing.T, handler *table.Handler, body string) handlers.Place {
	t.Helper()
	place, err := handler.Place(t.Context(), handlertest.Message(message.Message{Key: []byte("own"), Body: []byte(body)}))
	require.NoError(t, err)
	return place
}

func TestAMessageIsOrderedByItsRowWhateverItsKey(t *testing.T) {
	d := postgrestest.New(t, "")
	handler := open(d, nil)
	_, err := handler.Place(t.Context(), call(`{"id": 7}`).Messages[0])
	assert.ErrorContains(t, err, "create it")
	d.Run("CREATE TABLE t (id int PRIMARY KEY, n int)")
	for body, want := range map[string]string{`{"id": 7, "n": "bad", "other": 1}`: "public.t 7", `{"id": "7.0"}`: "public.t 7", "broken": ""} {
		assert.Equal(t, want, placeOf(t, handler, body).Key, body)
	}
}

func TestRowsThatDependOnEachOtherShareAKey(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE other (id int PRIMARY KEY)")
	for rest, want := range map[string]string{
		"UNIQUE)": "public.t",
		"); CREATE UNIQUE INDEX ON t (abs(n)) INCLUDE (id)": "public.t",
		", EXCLUDE (n WITH =))":                             "public.t",
		"REFERENCES t)":                                     "public.t",
		"REFERENCES other)":                                 "public.t 7",
		", UNIQUE (n, id)); CREATE INDEX ON t (n)":          "public.t 7",
	} {
		d.Run("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, n int " + rest)
		assert.Equal(t, want, placeOf(t, open(d, nil), `{"id": 7}`).Key, rest)
	}
}

func TestATableThatComesToNeedOtherKeysTakesNothingUnderTheOldOnes(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE other (id int PRIMARY KEY)")
	const body = `{"id": 7, "n": 7}`
	for alteration, given := range map[string]settings{
		"CREATE UNIQUE INDEX ON t (n)":                              nil,
		"ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES t":            nil,
		"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)": nil,
		"ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES t":       {"nameExpression": `"t"`},
	} {
		d.Run("DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL)")
		env, restarts := d.Env(), 0
		env.Restart = func(string) { restarts++ }
		restarting, lossy := handlertest.Open(t, table.Kind, withDefaults(given), env).(*table.Handler), open(d, given)
		placeOf(t, restarting, body)
		placeOf(t, lossy, body)
		rule, _ := restarting.KeyRule(t.Context())

		d.Run(alteration)
		assert.Equal(t, interrupted, send(t, restarting, body)[0].Outcome, alteration)
		assert.Equal(t, handlers.Unavailable, send(t, restarting, body)[0].Outcome, alteration)
		assert.Equal(t, 1, restarts, alteration)
		assert.Empty(t, d.Rows("t"), alteration)
		next, known := open(d, given).KeyRule(t.Context())
		assert.True(t, next != rule || !known, alteration)

		send(t, lossy, body)
		assert.True(t, placeOf(t, lossy, body).Barrier, alteration)
		assert.False(t, placeOf(t, lossy, body).Barrier, alteration)
	}
}

func TestTablesThatAForeignKeyJoinsShareAKey(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent); CREATE TABLE apart (id int PRIMARY KEY)")
	handler := open(d, settings{"nameExpression": "json.to"})
	assert.Equal(t, placeOf(t, handler, `{"to": "parent", "id": 1}`).Key, placeOf(t, handler, `{"to": "child", "id": 2}`).Key)
	assert.Equal(t, "public.apart 1", placeOf(t, handler, `{"to": "apart", "id": 1}`).Key)
}

func TestAMissingTableAmongManyHoldsOnlyItsOwnMessages(t *testing.T) {
	d := postgrestest.New(t, "")
	handler := open(d, settings{"nameExpression": "json.to"})
	const body = `{"to": "late", "id": 1}`
	whileMissing := placeOf(t, handler, body).Key
	assert.Equal(t, "late", whileMissing)

	d.Run("CREATE TABLE late (id int PRIMARY KEY)")
	require.Eventually(t, func() bool { return placeOf(t, handler, body).Key != whileMissing }, time.Minute, 50*time.Millisecond)
	assert.Equal(t, "public.late 1", placeOf(t, handler, body).Key)
	assert.Contains(t, placeOf(t, handler, body).FormerKeys, whileMissing)

	d.Run("DROP TABLE late")
	send(t, handler, body)
	assert.Equal(t, "public.late 1", placeOf(t, handler, body).Key, "it stays behind what waits for the row")
}

func TestADeleteThatCascadesKeepsItsPlaceInABatch(t *testing.T) {
	d := postgrestest.New(t, `CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE, v text);
		INSERT INTO t VALUES (1, NULL, 'old'), (2, NULL, 'new'), (3, 1, 'moved'), (4, 3, 'below')`)
	mustSend(t, open(d, nil), `{"id": 3, "parent": 2}`, "delete 1", `{"id": 1, "v": "again"}`)
	assert.Equal(t, "(1,,again) (2,,new) (3,2,moved) (4,3,below)", d.Rows("t"))
}
