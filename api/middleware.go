package api

import (
	"log/slog"
	"net/http"
	"runtime/debug"

	"subfleet/api/rest"
)

func recoverPanics(log *slog.Logger) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if cause := recover(); cause != nil {
					log.Error("a request panicked", "method", r.Method, "path", r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
					rest.WriteError(w, r, rest.InternalError())
				}
			}()
			next.ServeHTTP(w, r)
		})
	}
}

func (n *Node) setCommonHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		// A cache would keep payloads, and answer GET .../start without starting anything.
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		if n.leaving.Load() {
			// Clients then leave after an answer, and are not cut off as they send a request.
			header.Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}
