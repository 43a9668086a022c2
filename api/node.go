// Package api is the API node: the HTTP server around the routes. It
// keeps no state, and reaches workers only through PostgreSQL.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/console"
	"subfleet/api/rest"
	"subfleet/api/routes"
	"subfleet/db"
	"subfleet/spec"
)

const (
	defaultRequestTimeout = 15 * time.Second
	// shutdownTimeout, with the default delay before it, fits in the 30 s that
	// Kubernetes allows.
	shutdownTimeout = 25 * time.Second
)

// Options are what a Node needs. Pool, Listener, Auth and Log are required.
type Options struct {
	Pool *pgxpool.Pool
	// Listener is closed by Run.
	Listener net.Listener
	Auth     auth.Settings
	Log      *slog.Logger
	Version  string
	// Keys seals stored secrets. Without it, a literal secret is refused.
	Keys *spec.Keyring
	// SignIn lets the console sign people in at the OIDC issuer.
	SignIn console.Client
	// TLS makes the node serve HTTPS.
	TLS *tls.Config
	// PublicURL is where clients reach the node, if its load balancer does not say.
	PublicURL string
	// RequestTimeout bounds an ordinary request. Left out, it is 15 s.
	RequestTimeout time.Duration
	// ShutdownDelay is how long the node goes on serving after /readyz began to
	// fail, so that a load balancer can notice.
	ShutdownDelay time.Duration
	// Metrics is served at /metrics, and gets the node's own. Left out, the
	// node makes a registry that also has the Go runtime's.
	Metrics *prometheus.Registry
	Bus     BusOptions
}

// Node is one API node.
type Node struct {
	options  Options
	queries  *db.Queries
	catalog  *catalog.Catalog
	verifier *auth.Verifier
	router   *rest.Router
	bus      busRoutes
	leaving  atomic.Bool
	// closing ends the waits of the requests in flight, at shutdown.
	closing chan struct{}
}

// New checks the options and builds the routes. It does no I/O.
func New(options Options) (*Node, error) {
	verifier, err := auth.NewVerifier(options.Auth)
	if err != nil {
		return nil, err
	}
	publicURL, err := parsePublicURL(options.PublicURL)
	if err != nil {
		return nil, err
	}
	if options.Metrics == nil {
		options.Metrics = newRegistry()
	}
	n := &Node{
		options: options, queries: db.New(options.Pool), catalog: catalog.New(options.Pool, options.Keys),
		verifier: verifier, closing: make(chan struct{}),
	}

	mux := chi.NewRouter()
	options.Metrics.MustRegister(&fleetMetrics{queries: db.New(options.Pool)})
	mux.Use(measure(options.Metrics, options.Pool), recoverPanics(options.Log), n.setCommonHeaders)
	if verifier.Disabled() {
		mux.Use(refuseForeignPages(options.Listener.Addr(), publicURL))
	}
	n.router = rest.NewRouter(mux, rest.Options{
		Version: cmp.Or(options.Version, "dev"), Verifier: verifier, PublicURL: publicURL, Log: options.Log,
		Timeout: cmp.Or(options.RequestTimeout, defaultRequestTimeout), Ping: options.Pool.Ping, Translate: translate,
		Roles: n.catalog.Roles,
	})
	n.routeHealth()
	routes.Mount(n.router, n.queries, n.catalog, n.closing)
	n.routeBus(publicURL)
	if err := console.Mount(mux, console.Options{
		Verifier: verifier, Roles: n.catalog.Roles, Issuer: options.Auth.Issuer, Client: options.SignIn, PublicURL: publicURL,
		Version: cmp.Or(options.Version, "dev"), Log: options.Log,
	}); err != nil {
		return nil, err
	}
	return n, n.routeDocs()
}

// Routes returns the router, to walk or to add to before Run.
func (n *Node) Routes() chi.Router { return n.router.Mux }

// Run serves until ctx ends, and then finishes the requests in flight.
func (n *Node) Run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	background.Go(func() { n.verifier.Run(serving, n.options.Log) })
	n.runBus(serving, &background)

	server := &http.Server{
		Handler: n.router.Mux, TLSConfig: n.options.TLS,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, WriteTimeout: 5 * time.Minute,
		// Longer than a load balancer's, which would otherwise reuse a connection as it closes.
		IdleTimeout:    10 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(n.options.Log.Handler(), slog.LevelDebug),
	}
	listeners := n.listeners(server)
	ended := make(chan error, len(listeners))
	for _, listener := range listeners {
		background.Go(func() {
			if n.options.TLS != nil {
				ended <- server.ServeTLS(listener, "", "")
			} else {
				ended <- server.Serve(listener)
			}
		})
	}
	n.options.Log.Info("the API is listening", "address", n.options.Listener.Addr().String(),
		"tls", n.options.TLS != nil, "auth", !n.verifier.Disabled())

	select {
	case err := <-ended:
		return errors.Join(fmt.Errorf("serving the API: %w", err), server.Close())
	case <-ctx.Done():
	case <-n.bus.shutdownAsked.Done():
		n.options.Log.Info("shutting down, as a Rembus admin asked")
	}
	n.leaving.Store(true)
	time.Sleep(n.options.ShutdownDelay)
	close(n.closing)
	finishing, cancel := context.WithTimeout(serving, shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(finishing); err != nil {
		return errors.Join(fmt.Errorf("finishing the requests in flight: %w", err), server.Close())
	}
	return nil
}

func parsePublicURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.User != nil || address.RawQuery != "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("--public-url is not a URL such as https://subfleet.example.com")
	}
	return address, nil
}
