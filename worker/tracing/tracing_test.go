package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"subfleet/handlers"
	"subfleet/message"
)

// scripted gives each message the outcome that its Attempt stands for.
type scripted struct{ handlers.Handler }

func (scripted) Handle(_ context.Context, call *handlers.Call) {
	for i, message := range call.Messages {
		call.Results[i] = handlers.Result{Outcome: handlers.Outcome(message.Attempt), Cause: "private", Detail: "private"}
	}
}

type pipelined struct{ scripted }

func (pipelined) CanPipeline() bool { return true }

func (p pipelined) HandleAll(ctx context.Context, calls []handlers.Call) {
	for i := range calls {
		p.Handle(ctx, &calls[i])
	}
}

func record(handler handlers.Handler) (handlers.Handler, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	return newTracer(sdktrace.WithSpanProcessor(recorder)).Wrap(handler, Subscriber{ID: "orders"}), recorder
}

func sampled(n int) string { return fmt.Sprintf("00-%032x-%016x-01", n, n) }

func messageWith(traceparent string, outcome handlers.Outcome) *message.Decoded {
	return &message.Decoded{Attempt: int(outcome), Payload: []byte("private"), Message: message.Message{
		ID: "id\xff", Key: []byte("private"), Body: []byte("private"),
		Headers: []message.Header{{Name: "TraceParent", Value: []byte(traceparent)}, {Name: "token", Value: []byte("private")}},
	}}
}

func callOf(messages ...*message.Decoded) *handlers.Call {
	return &handlers.Call{Messages: messages, Results: make([]handlers.Result, len(messages))}
}

func TestABatchLinksItsMessagesAndShowsTheWorstOutcome(t *testing.T) {
	handler, recorder := record(scripted{})
	handler.Handle(t.Context(), callOf(messageWith(sampled(1), handlers.Done), messageWith("garbage", handlers.Rejected), messageWith(sampled(2), handlers.Done)))

	span := recorder.Ended()[0]
	assert.False(t, span.Parent().IsValid())
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "rejected"}, span.Status())
	assert.Contains(t, span.Attributes(), attribute.Int("messaging.batch.message_count", 3))
	require.Len(t, span.Links(), 2)
	assert.Contains(t, sampled(2), span.Links()[1].SpanContext.TraceID().String())
}

func TestABatchWithAWaitingMessageIsNotShownAsDone(t *testing.T) {
	handler, recorder := record(scripted{})
	handler.Handle(t.Context(), callOf(messageWith(sampled(1), handlers.Done), messageWith(sampled(2), handlers.Waiting)))
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "waiting"}, recorder.Ended()[0].Status())
}

func TestPipelinedCallsHaveASpanEach(t *testing.T) {
	handler, recorder := record(pipelined{})
	calls := []handlers.Call{
		*callOf(messageWith(sampled(1), handlers.Done)), *callOf(messageWith(sampled(2), handlers.Failed)), *callOf(messageWith(sampled(3), handlers.Interrupted)),
	}
	handler.(handlers.Pipeliner).HandleAll(t.Context(), calls)

	require.Len(t, recorder.Ended(), len(calls))
	for i, span := range recorder.Ended() {
		assert.Equal(t, fmt.Sprintf("00-%032x-%s-01", i+1, span.SpanContext().SpanID()), calls[i].Traceparent)
		assert.Equal(t, []codes.Code{codes.Ok, codes.Error, codes.Unset}[i], span.Status().Code)
		for _, attribute := range span.Attributes() {
			assert.NotContains(t, attribute.Value.AsString(), "private")
			assert.True(t, utf8.ValidString(attribute.Value.AsString()), attribute.Key)
		}
	}
	plain, _ := record(scripted{})
	assert.NotImplements(t, (*handlers.Pipeliner)(nil), plain)
}

func TestTheProducersChoiceNotToSampleHolds(t *testing.T) {
	handler, recorder := record(scripted{})
	call := callOf(messageWith(fmt.Sprintf("00-%032x-%016x-00", 7, 7), handlers.Done))
	handler.Handle(t.Context(), call)
	assert.Empty(t, recorder.Ended())
	assert.Regexp(t, `^00-0{31}7-[0-9a-f]{16}-00$`, call.Traceparent)
}

func TestWithoutATracerTheHandlerIsLeftAlone(t *testing.T) {
	var off *Tracer
	assert.Equal(t, scripted{}, off.Wrap(scripted{}, Subscriber{}))
	off.Close()
}

func TestWhereSpansGo(t *testing.T) {
	const base, exact = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
	type variables = map[string]string
	for name, c := range map[string]struct {
		flag         string
		variables    variables
		url, refusal string
	}{
		"nothing set":  {},
		"the flag":     {flag: "https://a/otlp/", variables: variables{exact: "http://b"}, url: "https://a/otlp/v1/traces"},
		"a base":       {variables: variables{base: "http://a:4318"}, url: "http://a:4318/v1/traces"},
		"an exact URL": {variables: variables{base: "http://a", exact: "http://b"}, url: "http://b/"},
		"a final /":    {variables: variables{exact: "http://b/spans/"}, url: "http://b/spans/"},
		"disabled":     {variables: variables{base: "http://a", "OTEL_SDK_DISABLED": "TRUE"}},
		"no exporter":  {variables: variables{base: "http://a", "OTEL_TRACES_EXPORTER": "none"}},
		"gRPC":         {variables: variables{base: "a:4317", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}},
		"no scheme":    {variables: variables{base: "a:4318"}, refusal: base + " must be an http or https URL"},
		"a login":      {flag: "http://me:private@a", refusal: "--otlp-endpoint takes no login"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, name := range []string{base, exact, "OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
				t.Setenv(name, c.variables[name])
			}
			url, err := Options{Endpoint: c.flag, Log: slog.New(slog.DiscardHandler)}.tracesURL()
			assert.Equal(t, c.url, url)
			if c.refusal == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, c.refusal)
			assert.NotContains(t, err.Error(), "private")
		})
	}
}
