package api

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"subfleet/api/rest"
)

const readinessTimeout = 3 * time.Second

func (n *Node) routeHealth() {
	mux := n.router.Mux
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		mux.MethodFunc(method, "/healthz", answerOK)
		mux.MethodFunc(method, "/readyz", n.answerReadiness)
	}
	mux.Method(http.MethodGet, "/metrics", promhttp.HandlerFor(n.options.Metrics, promhttp.HandlerOpts{}))
}

func answerOK(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write([]byte("ok\n"))
}

func (n *Node) answerReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
	defer cancel()
	var cause string
	switch {
	case n.leaving.Load():
		cause = "the node is shutting down"
	case !n.verifier.Ready():
		cause = "the OIDC issuer's keys have not been fetched yet"
	case n.options.Pool.Ping(ctx) != nil:
		cause = "PostgreSQL is not available"
	default:
		answerOK(w, r)
		return
	}
	rest.WriteError(w, r, rest.Errorf(http.StatusServiceUnavailable, "%s", cause))
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// measure labels requests by route pattern, so that no caller can add series.
func measure(registry *prometheus.Registry, pool *pgxpool.Pool) func(http.Handler) http.Handler {
	metrics := promauto.With(registry)
	requests := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "subfleet_api_requests_total", Help: "Requests answered.",
	}, []string{"method", "route", "status"})
	durations := metrics.NewHistogramVec(prometheus.HistogramOpts{
		Name: "subfleet_api_request_duration_seconds", Help: "Time taken to answer.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, 1, 2.5, 10, 60},
	}, []string{"method", "route"})
	inFlight := metrics.NewGauge(prometheus.GaugeOpts{
		Name: "subfleet_api_requests_in_flight", Help: "Requests being answered.",
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "subfleet_api_database_connections_in_use", Help: "Connections taken from the node's pool.",
	}, func() float64 { return float64(pool.Stat().AcquiredConns()) })

	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inFlight.Inc()
			defer inFlight.Dec()
			began, answer := time.Now(), middleware.NewWrapResponseWriter(w, r.ProtoMajor)
			next.ServeHTTP(answer, r)
			method, route := r.Method, chi.RouteContext(r.Context()).RoutePattern()
			if route == "" {
				method, route = "other", "other"
			}
			requests.WithLabelValues(method, route, strconv.Itoa(max(answer.Status(), http.StatusOK))).Inc()
			durations.WithLabelValues(method, route).Observe(time.Since(began).Seconds())
		})
	}
}
