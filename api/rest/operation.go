package rest

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"

	"subfleet/api/auth"
	"subfleet/api/wire"
)

const (
	defaultMaxBody = 1 << 20
	// slowTimeout is for work that grows with the fleet or with a backlog.
	slowTimeout = 2 * time.Minute
	// writeTimeout is how long a client may take to read an answer.
	writeTimeout = time.Minute
)

// Operation describes one route.
type Operation struct {
	// Route is a method and a path, such as "GET /ambss/v1/workers".
	Route            string
	ID, Tag, Summary string
	// Role is the least role that may call it. Left out, it is auth.Admin.
	Role  auth.Role
	Scope Scope
	// Status is that of a success. Left out, it is 200, or 204 with no body.
	Status int
	// MayCreate is for a PUT that answers 201 if the object is new.
	MayCreate bool
	// Previews is for a write that has a body, with 200, only in the answer to a dry run.
	Previews bool
	// Errors are the statuses that it has besides those of every operation.
	Errors []int
	// MaxBody is in bytes. Left out, it is 1 MiB.
	MaxBody int64
	// Slow allows two minutes.
	Slow bool
	// Patterns makes a + in the query a plus sign, as in ?id=EAP\d+.
	Patterns bool
	// Takes and Returns describe the bodies that are handled as raw bytes.
	Takes, Returns map[string]*huma.MediaType
}

// Body is the output of an operation that answers with JSON alone.
type Body[T any] struct{ Body T }

func (op Operation) namesNamespace() bool { return strings.Contains(op.Route, "{ns}") }

// Register adds an operation and, where wire.InNamespace gives it one, its twin for
// every namespace. In and Out are structs with huma's tags. The handler's context
// has a deadline and the auth.Caller.
func Register[In, Out any](r *Router, op Operation, handle func(context.Context, *In) (*Out, error)) {
	register(r, op, nil, handle)
	method, path, _ := strings.Cut(op.Route, " ")
	if twin := wire.InNamespace("{ns}", path); twin != path {
		op.Route, op.ID, op.Tag = method+" "+twin, op.ID+"InNamespace", op.Tag+", in a namespace"
		register(r, op, []*huma.Param{{Name: "ns", In: "path", Required: true, Description: "The namespace's id.", Schema: &huma.Schema{Type: huma.TypeString}}}, handle)
	}
}

func register[In, Out any](r *Router, op Operation, parameters []*huma.Param, handle func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(op.Route, " ")
	op.Role = cmp.Or(op.Role, auth.Admin)
	timeout := r.timeout
	if op.Slow {
		timeout = max(timeout, slowTimeout)
	}
	huma.Register(r.api, huma.Operation{
		Method: method, Path: path, OperationID: op.ID, Tags: []string{op.Tag}, Summary: op.Summary, Parameters: parameters,
		Description:   "Needs the role " + string(op.Role) + ".",
		Security:      []map[string][]string{{"token": {}}},
		DefaultStatus: op.Status, MaxBodyBytes: cmp.Or(op.MaxBody, defaultMaxBody), BodyReadTimeout: timeout,
		// A mistyped filter or dryRun must not widen what a request does.
		RejectUnknownQueryParameters: true,
		Middlewares:                  huma.Middlewares{r.admit(op, timeout)},
	}, func(ctx context.Context, in *In) (*Out, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if err := r.checkBeforeSlow(ctx, op); err != nil {
			return nil, r.Explain(requestOf(ctx), err)
		}
		out, err := handle(ctx, in)
		if err != nil {
			return nil, r.Explain(requestOf(ctx), err)
		}
		return out, nil
	})
	r.describe(op, method, path)
}

// checkBeforeSlow spares a caller two minutes of waiting for a database that hangs.
func (r *Router) checkBeforeSlow(ctx context.Context, op Operation) error {
	if !op.Slow {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	return r.ping(ctx)
}

// admit runs before the parameters and the body are read.
func (r *Router) admit(op Operation, timeout time.Duration) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		request, w := humachi.Unwrap(ctx)
		// One time-out is for reading the body, and one for the handler. A
		// writer with no deadlines, as in a test, has no client to stall it.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2*timeout + writeTimeout))
		caller, failure := r.authorize(request, op)
		if failure != nil {
			if failure.Status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", `Bearer realm="subfleet"`)
			}
			WriteError(w, request, failure)
			return
		}
		if op.Patterns {
			request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, "+", "%2B")
		}
		if failure := checkURL(request); failure != nil {
			WriteError(w, request, failure)
			return
		}
		// curl -d calls every body a form.
		request.Header.Set("Content-Type", "application/json")
		next(huma.WithContext(ctx, context.WithValue(auth.WithCaller(ctx.Context(), caller), requestKey{}, request)))
	}
}

// checkURL refuses what would otherwise be dropped in silence, or by PostgreSQL.
func checkURL(r *http.Request) *wire.Error {
	if !IsText(r.URL.Path) {
		return Errorf(http.StatusBadRequest, "the path holds a NUL or is not UTF-8")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return Errorf(http.StatusBadRequest, "the query string is malformed (%s); percent-encode its values", err)
	}
	for name, values := range query {
		switch {
		case len(values) > 1:
			return Errorf(http.StatusBadRequest, "query.%s: is given more than once", name)
		case values[0] == "" && r.Method != http.MethodGet:
			return Errorf(http.StatusBadRequest, "query.%s: has no value; give one, or leave it out", name)
		case !IsText(values[0]):
			return Errorf(http.StatusBadRequest, "query.%s: holds a NUL or is not UTF-8", name)
		}
	}
	return nil
}

// IsText reports whether PostgreSQL takes the string as text.
func IsText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0)
}

// describe adds to the OpenAPI document what huma cannot tell from the types.
func (r *Router) describe(op Operation, method, path string) {
	item := r.OpenAPI().Paths[path]
	described := map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPost: item.Post, http.MethodPut: item.Put,
		http.MethodPatch: item.Patch, http.MethodDelete: item.Delete,
	}[method]
	statuses := append([]int{400, 401, 403, 500, 503}, op.Errors...)
	if described.RequestBody != nil {
		statuses = append(statuses, http.StatusRequestEntityTooLarge)
	}
	if strings.Contains(path, "{") {
		statuses = append(statuses, http.StatusNotFound)
	}
	delete(described.Responses, "default")
	failure := JSON(r.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[wire.Error](), true, ""))
	for _, status := range statuses {
		described.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: failure}
	}
	if op.MayCreate {
		described.Responses["201"] = &huma.Response{Description: http.StatusText(http.StatusCreated)}
	}
	if op.Previews {
		done := described.Responses[strconv.Itoa(described.DefaultStatus)]
		described.Responses["200"] = &huma.Response{Description: "What it would do", Content: done.Content}
		done.Content = nil
	}
	if op.Takes != nil {
		described.RequestBody = &huma.RequestBody{Required: true, Content: op.Takes}
	}
	if op.Returns != nil {
		described.Responses[strconv.Itoa(described.DefaultStatus)].Content = op.Returns
	}
}

// JSON describes a body for Takes or Returns.
func JSON(schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{"application/json": {Schema: schema}}
}
