package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"

	"subfleet/api/auth"
	"subfleet/api/wire"
)

// LinesType is the content type of an answer in JSON lines.
const LinesType = "application/x-ndjson"

// Lines writes an answer that goes on for as long as its client reads.
type Lines[Line any] struct{ w http.ResponseWriter }

// Stream is the output of an operation that answers in JSON lines. The context
// that run gets has no deadline, and ends when the client goes.
func Stream[Line any](run func(context.Context, Lines[Line])) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		_, w := humachi.Unwrap(ctx)
		w.Header().Set("Content-Type", LinesType)
		// Without this, nginx holds lines back until its buffer is full.
		w.Header().Set("X-Accel-Buffering", "no")
		run(ctx.Context(), Lines[Line]{w})
	}}
}

// Write sends lines at once. It fails if the client has gone, or reads nothing for a minute.
func (l Lines[Line]) Write(lines ...Line) error {
	controller, encoder := http.NewResponseController(l.w), json.NewEncoder(l.w)
	encoder.SetEscapeHTML(false)
	if err := controller.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return controller.Flush()
}

// Reauthorize is for an answer that lasts. It refuses once the request's token
// has expired, or no longer has the role.
func (r *Router) Reauthorize(ctx context.Context, role auth.Role) *wire.Error {
	_, refusal := r.authorize(requestOf(ctx), Operation{Route: chi.RouteContext(ctx).RoutePattern(), Role: role})
	return refusal
}
