package tracing

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"subfleet/handlers"
	"subfleet/message"
)

// maxTextBytes bounds the ids and topics in spans, which producers choose.
const maxTextBytes = 256

// Subscriber says whose calls are traced.
type Subscriber struct {
	ID      string
	Replica int
	// Broker and Handler are the factory's id and the handler's kind.
	Broker, Handler string
}

// Wrap returns the handler as the engine should call it. That is a Pipeliner
// if the handler is one; other interfaces must be sought on the original.
func (t *Tracer) Wrap(handler handlers.Handler, subscriber Subscriber) handlers.Handler {
	if t == nil {
		return handler
	}
	wrapped := &traced{Handler: handler, spans: t.spans, name: "process " + subscriber.ID, common: trace.WithAttributes(
		attribute.String("messaging.system", subscriber.Broker),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.operation.name", "process"),
		attribute.String("subfleet.subscriber", subscriber.ID),
		attribute.Int("subfleet.replica", subscriber.Replica),
		attribute.String("subfleet.handler", subscriber.Handler),
	)}
	if pipeliner, ok := handler.(handlers.Pipeliner); ok {
		return tracedPipeliner{wrapped, pipeliner}
	}
	return wrapped
}

type traced struct {
	handlers.Handler
	spans  trace.Tracer
	name   string
	common trace.SpanStartOption
}

func (t *traced) Handle(ctx context.Context, call *handlers.Call) {
	span := t.start(call)
	t.Handler.Handle(ctx, call)
	end(span, call)
}

type tracedPipeliner struct {
	*traced
	handlers.Pipeliner
}

func (t tracedPipeliner) HandleAll(ctx context.Context, calls []handlers.Call) {
	spans := make([]trace.Span, len(calls))
	for i := range calls {
		spans[i] = t.start(&calls[i])
	}
	t.Pipeliner.HandleAll(ctx, calls)
	for i, span := range spans {
		end(span, &calls[i])
	}
}

// start begins a call's span. One message is its parent; several are its links,
// since a span has one parent at most.
func (t *traced) start(call *handlers.Call) trace.Span {
	parent := context.Background()
	if len(call.Messages) == 1 {
		parent = contextOf(call.Messages[0])
	}
	ctx, span := t.spans.Start(parent, t.name, trace.WithSpanKind(trace.SpanKindConsumer), t.common)
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	call.Traceparent = carrier["traceparent"]

	switch {
	case !span.IsRecording():
	case len(call.Messages) == 1:
		span.SetAttributes(describe(call.Messages[0])...)
	default:
		span.SetAttributes(attribute.Int("messaging.batch.message_count", len(call.Messages)))
		for _, msg := range call.Messages {
			if link := trace.LinkFromContext(contextOf(msg)); link.SpanContext.IsValid() {
				link.Attributes = describe(msg)
				span.AddLink(link)
			}
		}
	}
	return span
}

// contextOf returns the trace that a message's producer put in its headers.
func contextOf(msg *message.Decoded) context.Context {
	carrier := propagation.MapCarrier{}
	for _, header := range msg.Headers {
		for _, name := range [...]string{"traceparent", "tracestate"} {
			if strings.EqualFold(header.Name, name) {
				carrier[name] = string(header.Value)
			}
		}
	}
	return propagation.TraceContext{}.Extract(context.Background(), carrier)
}

// describe leaves out the key, headers and body, which are the user's data.
func describe(msg *message.Decoded) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.message.id", exportable(msg.ID)),
		attribute.String("messaging.destination.name", exportable(msg.Topic)),
		attribute.Int("subfleet.attempt", msg.Attempt),
	}
}

// exportable returns UTF-8, since one other string fails the export of all the
// spans that are sent with it.
func exportable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "\uFFFD")
}

// outcomesWorstFirst decides which outcome stands for a batch.
var outcomesWorstFirst = []struct {
	outcome handlers.Outcome
	name    string
	status  codes.Code
}{
	{handlers.Unavailable, "unavailable", codes.Error},
	{handlers.Failed, "failed", codes.Error},
	{handlers.BatchRejected, "rejected", codes.Error},
	{handlers.Rejected, "rejected", codes.Error},
	{handlers.Waiting, "waiting", codes.Error},
	{handlers.Interrupted, "interrupted", codes.Unset},
	{handlers.Done, "done", codes.Ok},
}

// end leaves out the handler's answer, which may echo a payload or a secret.
func end(span trace.Span, call *handlers.Call) {
	defer span.End()
	for _, worst := range outcomesWorstFirst {
		if slices.ContainsFunc(call.Results, func(result handlers.Result) bool { return result.Outcome == worst.outcome }) {
			span.SetAttributes(attribute.String("subfleet.outcome", worst.name))
			span.SetStatus(worst.status, worst.name)
			return
		}
	}
}
