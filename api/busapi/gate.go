package busapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/message/jsonscan"
)

// readTimeout is how long a client may take to send a body.
const readTimeout = time.Minute

// Gate admits one dialect's requests to the bus.
type Gate struct {
	Publisher *bus.Publisher
	Queues    *bus.Queues
	Logins    *bus.Logins
	Catalog   *catalog.Catalog
	Queries   *db.Queries
	Verifier  *auth.Verifier
	Router    *rest.Router
	Timeout   time.Duration
	// Open admits requests without credentials, as guests.
	Open bool
}

// Route is how one route is served.
type Route struct {
	Handle func(context.Context, *Request) error
	// MaxBody is in bytes. Left out, it is 64 KiB.
	MaxBody int64
	// Publishes spares the request a look at the client's row.
	Publishes bool
	// Timeout replaces the gate's.
	Timeout time.Duration
	// Challenge goes with a 401. Left out, it asks for a client's credentials.
	Challenge string
	// Fail answers an error. Left out, it gets the API's error body.
	Fail func(http.ResponseWriter, *wire.Error)
}

// Request is an admitted request, with its body read.
type Request struct {
	*http.Request
	Caller
	Content []byte
	Writer  http.ResponseWriter
}

// Handler serves a route.
func (g *Gate) Handler(route Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := g.serve(route, &Request{Request: r, Writer: w})
		if err == nil {
			return
		}
		failure := g.Router.Explain(r, err)
		if failure.Status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		if route.Fail != nil {
			route.Fail(w, failure)
			return
		}
		if failure.Status == http.StatusUnauthorized {
			// .NET's clients send their credentials only when they are asked.
			w.Header().Set("WWW-Authenticate", cmp.Or(route.Challenge, `Basic realm="subfleet bus", charset="UTF-8"`))
		}
		rest.WriteError(w, r, failure)
	}
}

func (g *Gate) serve(route Route, r *Request) (err error) {
	if !rest.IsText(r.URL.Path) {
		return bus.Refuse(bus.Invalid, "the path holds a NUL or is not UTF-8")
	}
	ctx, cancel := context.WithTimeout(r.Context(), g.Timeout)
	r.Caller, err = g.identify(ctx, r.Header.Get("Authorization"), route.Publishes)
	if cancel(); err != nil {
		return err
	}
	if r.Content, err = readBody(r, cmp.Or(route.MaxBody, 64<<10)); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(r.Context(), cmp.Or(route.Timeout, g.Timeout))
	defer cancel()
	return route.Handle(ctx, r)
}

func readBody(r *Request, limit int64) ([]byte, error) {
	if r.ContentLength == 0 {
		return []byte{}, nil
	}
	var body []byte
	var err error
	if r.ContentLength <= limit {
		// A writer with no deadlines has no client to stall it.
		_ = http.NewResponseController(r.Writer).SetReadDeadline(time.Now().Add(readTimeout))
		body, err = io.ReadAll(http.MaxBytesReader(r.Writer, r.Body, limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > limit {
		return nil, bus.Refuse(bus.TooLarge, "the request's body is over the limit of %s", setting.ByteSize(limit))
	} else if err != nil {
		return nil, bus.Refuse(bus.Invalid, "the request's body broke off")
	}
	return body, nil
}

// Param returns a part of the path, decoded.
func (r *Request) Param(name string) string {
	text := chi.URLParam(r.Request, name)
	if r.URL.RawPath != "" {
		// The server has refused bad escapes already.
		text, _ = url.PathUnescape(text)
	}
	return text
}

// Query returns the query's parameters. It refuses what would be dropped in silence.
func (r *Request) Query() (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, bus.Refuse(bus.Invalid, "the query string is malformed (%s); percent-encode its values", err)
	}
	for name, values := range query {
		if len(values) > 1 {
			return nil, bus.Refuse(bus.Invalid, "query.%s: is given more than once", setting.Shorten(name))
		}
	}
	return query, nil
}

// JSON returns the body without a byte order mark, if it is JSON or empty.
func (r *Request) JSON() ([]byte, error) {
	body := jsonscan.TrimBOM(r.Content)
	if !utf8.Valid(body) {
		return nil, bus.Refuse(bus.Invalid, "the body is not UTF-8")
	}
	if err := jsonscan.Check(body); err != nil && len(jsonscan.Trim(body)) > 0 {
		return nil, bus.Refuse(bus.Invalid, "the body is not JSON: %s", err)
	}
	return body, nil
}

// Answer writes a status and a JSON value.
func Answer[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		// A client that has gone cannot be told.
		_, _ = w.Write(body)
	}
	return err
}

var statuses = map[bus.Reason]int{
	bus.Invalid:        http.StatusBadRequest,
	bus.TooLarge:       http.StatusRequestEntityTooLarge,
	bus.Unknown:        http.StatusNotFound,
	bus.BadCredentials: http.StatusUnauthorized,
	bus.Forbidden:      http.StatusForbidden,
	bus.Full:           http.StatusTooManyRequests,
}

// Translate words the bus's refusals as HTTP, and returns nil for other errors.
func Translate(err error) *wire.Error {
	if reason := bus.ReasonOf(err); reason != 0 {
		return rest.Errorf(statuses[reason], "%s", err)
	}
	return nil
}
