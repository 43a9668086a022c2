package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"subfleet/message"
	"subfleet/test/fleet"
)

// tracedProgram rejects each message with the span that it was given.
const tracedProgram = `#!/usr/bin/env python3
import json, sys
for line in sys.stdin:
    event = json.loads(line)
    outcome = "reject" if event["type"] == "message" else "done"
    print(json.dumps({"id": event["id"], "outcome": outcome, "error": "private " + event.get("traceparent", "")}), flush=True)
`

func TestATraceRunsFromTheProducerToTheHandler(t *testing.T) {
	const traceID, producerID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	const produced = "00-" + traceID + "-" + producerID + "-01"
	collector, programs := newRecorder(t, http.StatusOK), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(programs, "traced"), []byte(tracedProgram), 0o700))
	s := newScene(t, 1, "--otlp-endpoint", collector.url, "--programs-dir", programs)

	single, batched := newRecorder(t, http.StatusOK), newRecorder(t, http.StatusOK)
	send := func(n int, handler, delivery object) *lane {
		l := s.plan("redis-streams", 1)
		for range n {
			require.NoError(t, l.Publish(t.Context(), message.Message{Body: []byte("private"), Headers: []message.Header{
				{Name: "traceparent", Value: []byte(produced)}, {Name: "tracestate", Value: []byte("shop=7")},
			}}))
		}
		l.subscribeWith(handler, object{"delivery": delivery})
		return l
	}
	one := send(1, object{"http": object{"url": single.url + "/private", "bearerToken": "private"}}, object{})
	two := send(2, object{"http": object{"url": batched.url}}, object{"batch": object{"maxMessages": 2, "maxWait": "1m"}})
	rejected := send(1, object{"program": object{"name": "traced"}}, object{})
	request, batch := single.await(t, 1)[0], batched.await(t, 1)[0]
	rejected.await("a dead letter", func(state fleet.State) bool { return state.DeadLetters == 1 })
	s.workers[0].Stop(t)

	// No waiting: a worker that has exited has sent them all.
	spans := map[string]*otlp.Span{}
	for _, export := range collector.await(t, 0) {
		assert.NotContains(t, string(export.body), "private")
		var data otlp.TracesData
		require.NoError(t, proto.Unmarshal(export.body, &data))
		for _, span := range data.ResourceSpans[0].ScopeSpans[0].Spans {
			spans[span.Name] = span
		}
	}
	require.Len(t, spans, 3)
	traceparent := func(span *otlp.Span) string { return fmt.Sprintf("00-%x-%x-01", span.TraceId, span.SpanId) }

	span := spans["process "+one.Name]
	assert.Equal(t, produced, fmt.Sprintf("00-%x-%x-01", span.TraceId, span.ParentSpanId))
	assert.Equal(t, otlp.Span_SPAN_KIND_CONSUMER, span.Kind)
	assert.Equal(t, otlp.Status_STATUS_CODE_OK, span.Status.Code)
	assert.Equal(t, []string{traceparent(span)}, request.header.Values("Traceparent"))
	assert.Equal(t, "shop=7", request.header.Get("Tracestate"))
	assert.Contains(t, request.header.Get("Subfleet-Headers"), "traceparent="+produced)

	span = spans["process "+two.Name]
	assert.Len(t, span.Links, 2)
	assert.Equal(t, traceparent(span), batch.header.Get("Traceparent"))
	assert.Contains(t, string(batch.body), `"traceparent":"`+produced+`"`)

	span = spans["process "+rejected.Name]
	assert.Equal(t, otlp.Status_STATUS_CODE_ERROR, span.Status.Code)
	var headers []byte
	var detail string
	s.query("SELECT headers[2], detail FROM dead_letters", &headers, &detail)
	assert.Equal(t, produced, string(headers))
	assert.Equal(t, "private "+traceparent(span), detail)
}
