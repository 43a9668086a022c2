package worker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServeHealth serves /healthz, /readyz and /metrics until ctx ends.
func (w *Worker) ServeHealth(ctx context.Context, listener net.Listener, profiling bool) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(w.Collectors()...)

	router := chi.NewRouter()
	router.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	router.Get("/healthz", func(http.ResponseWriter, *http.Request) {})
	router.Get("/readyz", func(response http.ResponseWriter, _ *http.Request) {
		if !w.Ready() {
			http.Error(response, "the worker has no lock in PostgreSQL, or is shutting down", http.StatusServiceUnavailable)
		}
	})
	if profiling {
		router.Mount("/debug", middleware.Profiler())
	}
	server := &http.Server{Handler: router, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
