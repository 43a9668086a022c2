package httphandler_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/message"
)

// assertCarries reads an event back as docs/handlers/http.md tells users to.
func assertCarries(t *testing.T, want *message.Decoded, got event.Event, form string, unescape func(string) (string, error)) {
	t.Helper()
	require.NoError(t, got.Validate())
	assert.Equal(t, []string{want.ID, want.Topic, "/subscribers/orders"}, []string{got.ID(), got.Subject(), got.Source()})
	assert.True(t, want.Time.Equal(got.Time()))
	assert.Equal(t, string(want.Payload), string(got.Data()), want.ID)
	assert.Equal(t, want.Payload == nil, got.Extensions()["nullbody"] != nil, want.ID)

	must := func(text string, err error) string {
		require.NoError(t, err)
		return text
	}
	var key []byte
	if text, has := got.Extensions()["partitionkey"].(string); has {
		key = []byte(must(unescape(text)))
	} else if text, has := got.Extensions()["keybase64"].(string); has {
		key, _ = base64.StdEncoding.DecodeString(text)
	}
	assert.Equal(t, want.Key, key, want.ID)

	var headers []message.Header
	for _, pair := range strings.FieldsFunc(form, func(c rune) bool { return c == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		headers = append(headers, message.Header{Name: must(url.QueryUnescape(name)), Value: []byte(must(url.QueryUnescape(value)))})
	}
	assert.Equal(t, want.Headers, headers, want.ID)
}

func TestBinaryModeKeepsEveryByte(t *testing.T) {
	events, headers := make(chan *event.Event, 1), make(chan http.Header, 1)
	handler := open(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		got, err := cehttp.NewEventFromHTTPRequest(r)
		assert.NoError(t, err)
		events <- got
		headers <- r.Header
	}))
	for _, msg := range handlertest.Awkward() {
		call := handlertest.NewCall(msg)
		handler.Handle(t.Context(), call)
		require.Equal(t, handlers.Result{Outcome: done}, call.Results[0])
		header := <-headers
		assertCarries(t, msg, *<-events, header.Get("Subfleet-Headers"), url.PathUnescape)
		assert.Empty(t, header.Get("Injected")+header.Get("Traceparent"))
	}
}

func TestBatchKeepsEveryByte(t *testing.T) {
	batches := make(chan []event.Event, 1)
	handler := openBatched(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		got, err := cehttp.NewEventsFromHTTPRequest(r)
		assert.NoError(t, err)
		batches <- got
	}))
	call := handlertest.NewCall(handlertest.Awkward()...)
	handler.Handle(t.Context(), call)
	events := <-batches
	require.Len(t, events, len(call.Messages))
	for i, got := range events {
		form, _ := got.Extensions()["headers"].(string)
		assertCarries(t, call.Messages[i], got, form, func(text string) (string, error) { return text, nil })
		assert.Equal(t, done, call.Results[i].Outcome)
	}
	assert.False(t, events[4].DataBase64, "JSON is embedded")
	assert.False(t, events[7].DataBase64, "text is embedded")
}

func TestRequestHead(t *testing.T) {
	const parent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	requests := make(chan *http.Request, 1)
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { requests <- r })

	call := handlertest.Bodies(`{}`)
	call.Messages[0].Attempt = 3
	call.Messages[0].Headers = []message.Header{{Name: "traceparent", Value: []byte(parent)}, {Name: "tracestate", Value: []byte("a=b")}}
	open(t, address+"/a b?q=c d#e", settings{"headers": settings{"x-team": "blue\n", "host": "orders.example"}}).Handle(t.Context(), call)
	r := <-requests
	assert.Equal(t, "POST orders.example /a%20b?q=c%20d", r.Method+" "+r.Host+" "+r.RequestURI)
	for name, want := range map[string]string{
		"X-Team": "blue", "Traceparent": parent, "Tracestate": "a=b", "Ce-Attempt": "3", "Content-Type": "application/json",
	} {
		assert.Equal(t, want, r.Header.Get(name), name)
	}

	handlertest.Send(t, open(t, address), "plain")
	assert.Equal(t, "application/octet-stream", (<-requests).Header.Get("Content-Type"))
	handlertest.Send(t, open(t, address, settings{"contentType": "text/csv", "keepAlive": false}), "{}")
	r = <-requests
	assert.Equal(t, "text/csv", r.Header.Get("Content-Type"))
	assert.True(t, r.Close)
}

func TestBatchReplies(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   []handlers.Outcome
		stop   handlers.Stop
	}{
		{200, `thanks`, []handlers.Outcome{done, done, done}, ""},
		{200, `{"results": [{"outcome": "done"}, {"outcome": "retry"}, {"outcome": "reject"}], "stop": "afterBatch"}`,
			[]handlers.Outcome{done, failed, rejected}, handlers.StopAfterBatch},
		{200, `{"results": [{"outcome": "done"}, {"outcome": "fine"}, {}]}`, []handlers.Outcome{done, failed, failed}, ""},
		{200, `{"results": [{"outcome": "done"}]}`, []handlers.Outcome{failed, failed, failed}, ""},
		{200, `{"results": [{"outc`, []handlers.Outcome{failed, failed, failed}, ""},
		{200, `[{"outcome": "retry"}]`, []handlers.Outcome{failed, failed, failed}, ""},
		{200, strings.Repeat(" ", 5<<20), []handlers.Outcome{failed, failed, failed}, ""},
		{422, ``, []handlers.Outcome{handlers.BatchRejected, handlers.BatchRejected, handlers.BatchRejected}, ""},
	} {
		call := handlertest.Bodies("a", "b", "c")
		openBatched(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})).Handle(t.Context(), call)
		assert.Equal(t, c.want, handlertest.Outcomes(*call), "%.80s", c.body)
		assert.Equal(t, c.stop, call.Stop)
	}
}

func TestStopInstructions(t *testing.T) {
	handler := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "header":
			w.Header().Set("Subfleet-Stop", "durable")
		case "body":
			_, _ = io.WriteString(w, `{"stop": "now"}`)
		default:
			_, _ = w.Write(body)
		}
	}))
	for body, want := range map[string]handlers.Stop{"header": handlers.StopDurable, "body": handlers.StopNow, `{"stop": "durable"}`: ""} {
		call := handlertest.Bodies(body)
		handler.Handle(t.Context(), call)
		assert.Equal(t, want, call.Stop, body)
		assert.Equal(t, done, call.Results[0].Outcome)
	}
}
