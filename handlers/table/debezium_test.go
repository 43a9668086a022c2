package table_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers/handlertest"
	"subfleet/handlers/table"
	"subfleet/test/postgrestest"
)

// The fault suite has the events of a real Debezium. These are the cases that it must not meet.

func changeEvent(op, after string) string { return fmt.Sprintf(`{"op": %q, "after": %s}`, op, after) }

func TestAUnitOrScaleIsNeverGuessed(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, at timestamp, clock time, price numeric(6, 2), photo bytea)")
	handler := open(d, settings{"envelope": "debezium"})
	for column, value := range map[string]string{"at": "1701011212000", "clock": "1000", "price": `"1234"`, "photo": `"cafe"`} {
		result := send(t, handler, changeEvent("c", fmt.Sprintf(`{"id": 1, %q: %s}`, column, value)))[0]
		assert.Equal(t, waiting, result.Outcome)
		assert.Contains(t, result.Detail, "set handler.table.encodings."+column)
	}
	asString := `{"schema": {"fields": [{"field": "photo", "type": "string"}]}, "payload": ` + changeEvent("c", `{"id": 1, "photo": "abcd"}`) + "}"
	assert.Contains(t, send(t, handler, asString)[0].Detail, "encodings.photo to base64, hex or text")
	mustSend(t, handler, changeEvent("c", `{"id": 1, "price": "12.34"}`))
	assert.Equal(t, "(1,,,12.34,)", d.Rows("t"))
}

func TestAPlaceholderIsNeverStored(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, n int, large text)")
	const unavailable = `{"id": %d, "n": 2, "large": "__debezium_unavailable_value"}`
	results := send(t, open(d, settings{"envelope": "debezium"}), changeEvent("c", `{"id": 1, "n": 1, "large": "x"}`),
		changeEvent("u", fmt.Sprintf(unavailable, 1)), changeEvent("u", fmt.Sprintf(unavailable, 2)), changeEvent("c", fmt.Sprintf(unavailable, 3)))
	assert.Equal(t, outcomes{done, done, waiting, rejected}, outcomesOf(results))
	assert.Contains(t, results[3].Detail, "REPLICA IDENTITY FULL")
	assert.Equal(t, "(1,2,x)", d.Rows("t"))
}

func TestAnUpdateThatLacksAValueAndItsRowWaitsUnlessItIsSuperseded(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), large text); INSERT INTO t VALUES (9, 1, 'x')")
	handler := open(d, settings{"envelope": "debezium"})
	partial := func(id int) string {
		return changeEvent("u", fmt.Sprintf(`{"id": %d, "n": 2, "large": "__debezium_unavailable_value"}`, id))
	}
	results := send(t, handler, partial(1), partial(9), partial(2))
	assert.Equal(t, outcomes{waiting, done, waiting}, outcomesOf(results))
	assert.Equal(t, "missing row", results[0].Cause)
	assert.Contains(t, results[0].Detail, "public.t 1")
	assert.Contains(t, results[0].Detail, "snapshot")

	// The bad row splits the batch, which parts the updates from what supersedes them.
	bad := changeEvent("c", `{"id": 3, "n": 0}`)
	results = send(t, handler, partial(1), partial(2), bad, `delete {"id": 1}`, changeEvent("r", `{"id": 2, "n": 3, "large": "y"}`))
	assert.Equal(t, outcomes{done, done, rejected, done, done}, outcomesOf(results))
	assert.Equal(t, "(2,3,y) (9,2,x)", d.Rows("t"))

	assert.Equal(t, outcomes{done, waiting}, outcomesOf(send(t, handler, `delete {"id": 9}`, partial(9))))
	assert.Equal(t, outcomes{done, done}, outcomesOf(send(t, handler, changeEvent("c", `{"id": 4, "n": 1, "large": "z"}`), partial(4))))
	results = send(t, handler, changeEvent("c", `{"id": 5, "n": 1, "large": "z"}`), bad, changeEvent("u", `{"id": 3, "large": "__debezium_unavailable_value"}`))
	assert.Equal(t, outcomes{done, rejected, rejected}, outcomesOf(results))
	assert.Contains(t, results[2].Detail, "snapshot")
}

func TestATombstoneAloneDeletesAndOtherMessagesAreRefused(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
	results := send(t, open(d, settings{"envelope": "debezium"}),
		`delete {"id": 1}`, `delete {"schema": {}, "payload": {"id": 2}}`, "delete \x00undecoded", `{"id": 3}`)
	assert.Equal(t, outcomes{done, done, done, rejected}, outcomesOf(results))
	assert.Equal(t, "(3)", d.Rows("t"))
}

func TestATruncateIsABarrierAndNeedsOnePartition(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t); INSERT INTO t VALUES (1)")
	env, partitions, failure := d.Env(), 1, error(nil)
	env.CountPartitions = func(context.Context, string) (int, error) { return partitions, failure }
	handler := handlertest.Open(t, table.Kind, withDefaults(settings{"envelope": "debezium"}), env).(*table.Handler)
	truncate := changeEvent("t", "null")
	assert.True(t, placeOf(t, handler, truncate).Barrier)
	assert.False(t, placeOf(t, handler, changeEvent("c", `{"id": 4}`)).Barrier)
	mustSend(t, handler, changeEvent("c", `{"id": 2}`), truncate, changeEvent("c", `{"id": 3}`))

	redriven := call(truncate)
	redriven.Messages[0].Redriven = true
	handler.Handle(t.Context(), redriven)
	assert.Equal(t, "unordered truncate", redriven.Results[0].Cause)
	partitions = 2
	assert.Equal(t, "unordered truncate", send(t, handler, truncate)[0].Cause)
	partitions, failure = 0, errors.New("the broker is away")
	assert.Equal(t, waiting, send(t, handler, truncate)[0].Outcome)
	assert.Equal(t, "(3)", d.Rows("t"))
}

func TestAnAddedColumnHasTheTypeOfTheSchema(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY)")
	mustSend(t, open(d, settings{"envelope": "debezium", "onUnknownField": "add"}), `{"schema": {"fields": [{"field": "after", "type": "struct", "fields": [
		{"field": "born", "type": "int32", "name": "io.debezium.time.Date"}]}]}, "payload": `+changeEvent("c", `{"id": 1, "born": -1}`)+"}")
	assert.Equal(t, "(1,1969-12-31)", d.Rows("t"))
}
