// Package rembus serves the bus as Rembus's HTTP interface.
package rembus

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"

	"subfleet/api/busapi"
	"subfleet/api/wire"
	"subfleet/bus"
)

// Prefix is the path of the routes, on the API's own listener.
const Prefix = "/rembus"

// Options are what the dialect needs of its node.
type Options struct {
	Version string
	// Client calls the exposing components.
	Client      *http.Client
	CallTimeout time.Duration
	Log         *slog.Logger
	// LogLevel is what enable_debug lowers.
	LogLevel *slog.LevelVar
	// Shutdown begins to drain the node.
	Shutdown func()
}

type broker struct {
	*busapi.Gate
	options    Options
	startedAt  time.Time
	usualLevel slog.Level
	// calls takes the exposers in turn.
	calls atomic.Uint32
}

// Route adds the routes.
func Route(mux chi.Router, gate *busapi.Gate, options Options) {
	b := &broker{Gate: gate, options: options, startedAt: time.Now(), usualLevel: options.LogLevel.Level()}
	mux.Get(Prefix+"/{topic}", gate.Handler(busapi.Route{
		Handle: b.call, MaxBody: bus.MaxMessageBytes, Timeout: gate.Timeout + options.CallTimeout, Fail: failWith(http.StatusNotFound),
	}))
	fail := failWith(http.StatusForbidden)
	mux.Post(Prefix+"/{topic}", gate.Handler(busapi.Route{Handle: b.publish, MaxBody: bus.MaxMessageBytes, Publishes: true, Fail: fail}))
	mux.Get(Prefix+"/admin/{command}", gate.Handler(busapi.Route{Handle: b.administer, Fail: fail}))
	for path, change := range map[string]change{
		"/subscribe/{topic}/{cid}":   subscribe,
		"/unsubscribe/{topic}/{cid}": unsubscribe,
		"/expose/{topic}/{cid}":      expose,
		"/unexpose/{topic}/{cid}":    unexpose,
	} {
		mux.Post(Prefix+path, gate.Handler(busapi.Route{Handle: b.edit(requireComponent, change), Fail: fail}))
	}
	for path, change := range map[string]change{
		"/private_topic/{topic}":     makePrivate,
		"/public_topic/{topic}":      makePublic,
		"/authorize/{cid}/{topic}":   authorize,
		"/unauthorize/{cid}/{topic}": unauthorize,
	} {
		mux.Post(Prefix+path, gate.Handler(busapi.Route{Handle: b.edit(requireAdmin, change), Fail: fail}))
	}
}

// failWith answers with the cause as a JSON string, given the status for bad credentials.
func failWith(badCredentials int) func(http.ResponseWriter, *wire.Error) {
	return func(w http.ResponseWriter, failure *wire.Error) {
		status := failure.Status
		switch status {
		case http.StatusUnauthorized:
			status = badCredentials
		case http.StatusNotFound:
			status = http.StatusForbidden
		}
		_ = busapi.Answer(w, status, failure.Message) // Text always marshals.
	}
}

func refuse(format string, args ...any) error { return bus.Refuse(bus.Forbidden, format, args...) }

func (b *broker) publish(ctx context.Context, r *busapi.Request) error {
	body, err := r.JSON()
	if err != nil {
		return err
	}
	return b.Publisher.Publish(ctx, bus.Publication{
		Message: bus.Message{Topic: r.Param("topic"), Sender: r.Client, Body: body, ContentType: "application/json"},
		Trusted: r.HasToken, ByAdmin: r.Admin, AnyTopic: true,
	})[0].Err
}
