// Package rest is what every route of an API node shares: roles, deadlines,
// body limits, AMBSS's error body, links, and the OpenAPI document.
package rest

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"subfleet/api/auth"
	"subfleet/api/wire"
)

// Options are what a Router needs.
type Options struct {
	Version  string
	Verifier *auth.Verifier
	// PublicURL is where clients reach the node. It may be nil.
	PublicURL *url.URL
	// Timeout bounds an operation that is not Slow.
	Timeout time.Duration
	// Ping checks that the database answers.
	Ping  func(context.Context) error
	Roles Roles
	// Translate words the errors of the layers below, and returns nil for others.
	Translate func(error) *wire.Error
	Log       *slog.Logger
}

// Router adds operations to a chi router and to the OpenAPI document.
type Router struct {
	// Mux takes the routes that are not operations. They guard themselves.
	Mux chi.Router

	api       huma.API
	verifier  *auth.Verifier
	publicURL *url.URL
	timeout   time.Duration
	ping      func(context.Context) error
	roles     Roles
	translate func(error) *wire.Error
	log       *slog.Logger
	outages   rate.Sometimes
}

// configureHuma sets what huma offers only as package variables.
var configureHuma = sync.OnceFunc(func() {
	huma.DefaultArrayNullable = false
	huma.NewError = newHumaError
})

// NewRouter takes a mux that has all of its middleware.
func NewRouter(mux chi.Router, options Options) *Router {
	configureHuma()
	config := huma.DefaultConfig("subfleet", options.Version)
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", BearerFormat: "JWT"},
	}
	config.Transformers = []huma.Transformer{func(ctx huma.Context, _ string, body any) (any, error) {
		if failure, ok := body.(*wire.Error); ok {
			return withTimeAndPath(*failure, ctx.URL().Path), nil
		}
		return body, nil
	}}
	mux.NotFound(func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, r, Errorf(http.StatusNotFound, "there is no such route; /ambss/swagger-ui/index.html lists them"))
	})
	mux.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		allowed := allowedMethods(mux, r)
		w.Header().Set("Allow", allowed)
		WriteError(w, r, Errorf(http.StatusMethodNotAllowed, "this route does not take %s; it takes %s", r.Method, allowed))
	})
	return &Router{
		Mux: mux, api: humachi.New(mux, config), verifier: options.Verifier, publicURL: options.PublicURL,
		timeout: options.Timeout, ping: options.Ping, roles: options.Roles, translate: options.Translate, log: options.Log,
		outages: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// OpenAPI describes the operations that were registered.
func (r *Router) OpenAPI() *huma.OpenAPI { return r.api.OpenAPI() }

func allowedMethods(mux chi.Router, r *http.Request) string {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if mux.Match(chi.NewRouteContext(), method, cmp.Or(r.URL.RawPath, r.URL.Path)) {
			allowed = append(allowed, method)
		}
	}
	return strings.Join(allowed, ", ")
}

type requestKey struct{}

func requestOf(ctx context.Context) *http.Request {
	request, _ := ctx.Value(requestKey{}).(*http.Request)
	return request
}
