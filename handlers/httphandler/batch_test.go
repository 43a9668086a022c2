package httphandler_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/message"
)

func TestBatchFormats(t *testing.T) {
	address, requests := record(t)
	messages := []message.Message{{Body: []byte("{\r\n \"n\": 1.10,\n \"s\": \"a b\"}\n")}, {}, {Body: []byte("\ufeff[2]")}}
	for _, c := range []struct {
		given           settings
		mediaType, body string
	}{
		{settings{"batchFormat": "jsonLines"}, "application/x-ndjson", `{"n":1.10,"s":"a b"}` + "\nnull\n[2]\n"},
		{settings{"batchFormat": "jsonArray"}, "application/json", "[{\r\n \"n\": 1.10,\n \"s\": \"a b\"},null,[2]]"},
		{settings{"batchFormat": "jsonArray", "body": `{"gone": bodyIsNull}`, "contentType": "a/b"}, "a/b", `[{"gone":false},{"gone":true},{"gone":false}]`},
	} {
		r := post(t, openBatched(t, address, c.given), requests, messages...)
		assert.Equal(t, c.mediaType, r.Header.Get("Content-Type"))
		assert.Equal(t, c.body, r.body)
	}
	assert.Contains(t, post(t, openBatched(t, address, settings{"body": "[json.n]"}), requests, messages[0]).body, `"data":[1.10]`)
}

func TestABatchGoesWithoutTheMessagesThatDoNotFit(t *testing.T) {
	address, requests := record(t)
	format := settings{"batchFormat": "jsonArray"}
	call := handlertest.Bodies(`1,2`, `3`, `]`, `4`)
	openBatched(t, address, format).Handle(t.Context(), call)
	assert.Equal(t, outcomes{rejected, done, rejected, done}, handlertest.Outcomes(*call))
	assert.Equal(t, "http.batchFormat failed", call.Results[0].Cause)
	assert.Equal(t, "[3,4]", (<-requests).body)

	env := handlertest.Env()
	env.Batched, env.RetriesRejected = true, true
	call.Queues = []uint64{1, 2, 3, 1}
	openIn(t, env, address, format).Handle(t.Context(), call)
	assert.Equal(t, outcomes{rejected, done, rejected, interrupted}, handlertest.Outcomes(*call), "a message that is retried holds its key")
	assert.Equal(t, "[3]", (<-requests).body)

	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) })
	openBatched(t, refusing, format).Handle(t.Context(), call)
	for _, outcome := range handlertest.Outcomes(*call) {
		assert.Equal(t, handlers.BatchRejected, outcome, "the engine must halve the batch")
	}
}
