// Package tracing records an OpenTelemetry span for each handler call. With no
// collector configured there is no Tracer, and calls do not pass through here.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// flushTimeout is how long a collector that is down may delay a shutdown.
const flushTimeout = 5 * time.Second

// Options is how an operator set tracing up, besides the OTEL_ variables.
type Options struct {
	// Endpoint is the collector's base URL. It outranks the variables.
	Endpoint        string
	Worker, Version string
	Log             *slog.Logger
}

// Tracer sends spans to a collector. A nil Tracer traces nothing.
type Tracer struct {
	provider *sdktrace.TracerProvider
	spans    trace.Tracer
}

// New returns nil if tracing is off. A collector that is down is no error.
func New(ctx context.Context, options Options) (*Tracer, error) {
	address, err := options.tracesURL()
	if address == "" {
		return nil, err
	}
	complaints := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		complaints.Do(func() { options.Log.Warn("tracing failed; delivery is not affected", "error", err) })
	}))
	identity, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "subfleet"),
		attribute.String("service.version", options.Version),
		attribute.String("service.instance.id", options.Worker),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address))
	if err != nil {
		return nil, fmt.Errorf("setting up the export of traces: %w", err)
	}
	// The batcher drops spans when its queue is full, so it never holds up a call.
	return newTracer(sdktrace.WithBatcher(exporter), sdktrace.WithResource(identity)), nil
}

func newTracer(options ...sdktrace.TracerProviderOption) *Tracer {
	provider := sdktrace.NewTracerProvider(options...)
	return &Tracer{provider: provider, spans: provider.Tracer("subfleet")}
}

// tracesURL returns where spans are posted, or "" for nowhere. The exporter
// could read the variables, but takes a mistyped address for localhost.
func (o Options) tracesURL() (string, error) {
	if o.Endpoint != "" {
		return collectorURL("--otlp-endpoint", o.Endpoint, "v1/traces")
	}
	name, path := "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", ""
	if os.Getenv(name) == "" {
		name, path = "OTEL_EXPORTER_OTLP_ENDPOINT", "v1/traces"
	}
	if os.Getenv(name) == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return "", nil
	}
	// Clusters set these variables for every pod, so this must not stop a worker.
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc" {
		o.Log.Warn("tracing is off, since the OTEL_ variables ask for gRPC; give the collector's HTTP address as --otlp-endpoint")
		return "", nil
	}
	return collectorURL(name, os.Getenv(name), path)
}

// collectorURL never quotes the text, which may hold a password.
func collectorURL(name, text, path string) (string, error) {
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "":
		return "", errors.New(name + " must be an http or https URL, such as http://localhost:4318")
	case address.User != nil || address.RawQuery != "":
		return "", errors.New(name + " takes no login and no query; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	}
	if path != "" || address.Path == "" {
		address.Path = strings.TrimSuffix(address.Path, "/") + "/" + path
	}
	return address.String(), nil
}

// Close sends the spans that are waiting. Call it after the last handler call.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(fmt.Errorf("sending the last spans: %w", err))
	}
}
