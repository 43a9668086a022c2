package httphandler_test

import (
	"encoding/base64"
	"encoding/json"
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
		{200, `{"results": [{"id": 1}, {"id": 2}]}`, []handlers.Outcome{done, done, done}, ""},
		{200, `{"results": 3, "outcome": "success"}`, []handlers.Outcome{done, done, done}, ""},
		{200, `{"results": [], "data": {"results": ["a"]}}`, []handlers.Outcome{done, done, done}, ""},
		{200, `{"Results": [{"Outcome": "done"}, {"Outcome": "retry"}, {"Outcome": "done"}]}`, []handlers.Outcome{done, failed, done}, ""},
		{200, `{"results": [{"outcome": false}, 1, 2]}`, []handlers.Outcome{failed, failed, failed}, ""},
		{200, `{"results": ["done", "retry", "done"]}`, []handlers.Outcome{failed, failed, failed}, ""},
		{422, ``, []handlers.Outcome{handlers.BatchRejected, handlers.BatchRejected, handlers.BatchRejected}, ""},
	} {
		call := handlertest.Bodies("a", "b", "c")
		openBatched(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}), settings{"obeyStop": true}).Handle(t.Context(), call)
		assert.Equal(t, c.want, handlertest.Outcomes(*call), "%.80s", c.body)
		assert.Equal(t, c.stop, call.Stop)
	}
}

func TestStopInstructionsNeedObeyStop(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "header":
			w.Header().Set("Subfleet-Stop", "durable")
		case "body":
			_, _ = io.WriteString(w, `{"stop": "now"}`)
		default:
			_, _ = w.Write(body)
		}
	})
	handler, byDefault := open(t, url, settings{"obeyStop": true}), open(t, url)
	for body, want := range map[string]handlers.Stop{"header": handlers.StopDurable, "body": handlers.StopNow, `{"stop": "durable"}`: ""} {
		call := handlertest.Bodies(body)
		handler.Handle(t.Context(), call)
		assert.Equal(t, want, call.Stop, body)
		call = handlertest.Bodies(body)
		byDefault.Handle(t.Context(), call)
		assert.Empty(t, call.Stop, body)
		assert.Equal(t, done, call.Results[0].Outcome)
	}
}

func TestForwardHeaders(t *testing.T) {
	const parent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	address, requests := record(t)
	msg := message.Message{Body: []byte("{}"), Headers: headers("x-internal-auth", "s3cret", "Tenant", "t1", "traceparent", parent)}
	all, signed := "x-internal-auth=s3cret&Tenant=t1&traceparent="+parent, []string{"whsec_c2VjcmV0"}
	for _, c := range []struct {
		given settings
		want  string
	}{
		{settings{}, all},
		{settings{"signingSecrets": signed}, ""},
		{settings{"forwardHeaders": []string{}}, ""},
		{settings{"forwardHeaders": []string{"tenant"}}, "Tenant=t1"},
		{settings{"signingSecrets": signed, "forwardHeaders": []string{"*"}}, all},
	} {
		r := post(t, open(t, address, c.given), requests, msg)
		assert.Equal(t, c.want, r.Header.Get("Subfleet-Headers"))
		assert.Equal(t, c.want == all, r.Header.Get("Traceparent") == parent)

		var events []struct{ Headers, Traceparent string }
		require.NoError(t, json.Unmarshal([]byte(post(t, openBatched(t, address, c.given), requests, msg).body), &events))
		assert.Equal(t, c.want, events[0].Headers)
		assert.Equal(t, c.want == all, events[0].Traceparent == parent)
	}
}

func TestTheSourceNamesTheNamespaceAsAStepOfItsPath(t *testing.T) {
	address, requests := record(t)
	env := handlertest.Env()
	env.Subscriber = "payments/orders:eu@1"
	posted := post(t, openIn(t, env, address), requests, message.Message{})
	assert.Equal(t, "/subscribers/payments/orders:eu@1", posted.Header.Get("Ce-Source"))
}

func TestACloudEventIsPostedAsItself(t *testing.T) {
	const structured = `{"specversion": "1.0", "id": "e 1", "source": "/shop", "type": "paid", "datacontenttype": "application/json", "data":{"n":1}}`
	binary := func(prefix, id string) message.Message {
		return message.Message{Body: []byte(`{"n":1}`), Key: []byte("k"), Headers: headers(
			prefix+"id", id, prefix+"specversion", "1.0", prefix+"source", "/shop", prefix+"type", "paid", prefix+"a\r\nInjected", "1", "region", "eu")}
	}
	address, requests := record(t)
	single, batched := open(t, address), openBatched(t, address)
	for name, msg := range map[string]message.Message{
		"declared": {Body: []byte(structured), ContentType: "application/cloudevents+json; charset=utf-8"}, "undeclared": {Body: []byte(structured + "\n")},
		"Kafka": binary("ce_", "e 1"), "NATS": binary("ce-", "e%201"), "AMQP": binary("cloudEvents:", "e 1"), "MQTT": binary("", "e 1"),
	} {
		r := post(t, single, requests, msg)
		assert.Equal(t, msg.Headers != nil, r.Header.Get("Ce-Id") != "", name)
		r.Body = io.NopCloser(strings.NewReader(r.body))
		alone, err := cehttp.NewEventFromHTTPRequest(r.Request)
		require.NoError(t, err, name)
		r = post(t, batched, requests, message.Message{}, msg)
		r.Body = io.NopCloser(strings.NewReader(r.body))
		batch, err := cehttp.NewEventsFromHTTPRequest(r.Request)
		require.NoError(t, err, name)
		for _, got := range []event.Event{*alone, batch[1]} {
			id, _ := url.PathUnescape(got.ID())
			assert.Equal(t, []string{"e 1", "/shop", "paid", `{"n":1}`}, []string{id, got.Source(), got.Type(), string(got.Data())}, name)
			assert.Empty(t, got.Extensions(), name)
		}
	}
	for _, msg := range []message.Message{
		{Body: []byte(`{"specversion": "1.0", "id": "e"}`)}, {Body: []byte(`{"inner": ` + structured + `}`)}, {Headers: headers("ce_specversion", "1.0", "ce_id", "e")},
	} {
		assert.Equal(t, "m0", post(t, single, requests, msg).Header.Get("Ce-Id"), "a part of an event is none")
	}
}

func TestAnEventOfItsOwnTellsOfANullBody(t *testing.T) {
	address, requests := record(t)
	msg := message.Message{Headers: headers("ce_specversion", "1.0", "ce_id", "e", "ce_source", "/shop", "ce_type", "deleted")}
	assert.Equal(t, []string{"true"}, post(t, open(t, address), requests, msg).Header["Ce-Nullbody"])
	msg.Body = []byte{}
	assert.Empty(t, post(t, open(t, address), requests, msg).Header["Ce-Nullbody"])
}

func TestAContentEncodingIsLabelled(t *testing.T) {
	address, requests := record(t)
	for given, want := range map[string]string{"gzip": "gzip", "gzip:UTF-8": "gzip", "utf-8": "", "binary": "", "": ""} {
		msg := message.Message{Body: []byte("\x1f\x8b"), ContentType: "application/json", ContentEncoding: given}
		assert.Equal(t, want, post(t, open(t, address), requests, msg).Header.Get("Content-Encoding"), given)
		assert.Empty(t, post(t, open(t, address, settings{"body": `"new"`}), requests, msg).Header.Get("Content-Encoding"))
		var events []struct{ ContentEncoding string }
		require.NoError(t, json.Unmarshal([]byte(post(t, openBatched(t, address), requests, msg).body), &events))
		assert.Equal(t, want, events[0].ContentEncoding, given)
	}
	byHand := open(t, address, settings{"headers": settings{"content-encoding": "gzip"}})
	assert.Equal(t, []string{"gzip"}, post(t, byHand, requests, message.Message{Body: []byte("x"), ContentEncoding: "gzip"}).Header["Content-Encoding"])
}
