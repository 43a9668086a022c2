package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"subfleet/api/busapi"
	"subfleet/api/compat/des"
	"subfleet/api/compat/flexberry"
	"subfleet/api/compat/rembus"
	"subfleet/api/rest"
	"subfleet/bus"
	"subfleet/internal/egress"
)

const (
	defaultCallTimeout = 10 * time.Second
	// callConnectTimeout leaves time for the next exposer.
	callConnectTimeout = 2 * time.Second
)

// BusOptions are the settings of the bus's dialects.
type BusOptions struct {
	// Open names the dialects that serve requests without credentials.
	Open []string
	// RembusListener, if any, serves Rembus at its root. Run closes it.
	RembusListener net.Listener
	// Dial connects to the components that answer calls. Without it, none is reached.
	Dial egress.Dial
	// CallTimeout bounds a Rembus call. Left out, it is 10 s.
	CallTimeout time.Duration
	// LogLevel is that of the node's log.
	LogLevel *slog.LevelVar
}

// busRoutes is the node's part in the bus.
type busRoutes struct {
	gate  busapi.Gate
	calls *http.Client
	// shutdownAsked ends with Rembus's shutdown command.
	shutdownAsked context.Context
}

func (n *Node) routeBus(publicURL *url.URL) {
	options, pool := n.options.Bus, n.options.Pool
	n.bus.gate = busapi.Gate{
		Publisher: bus.NewPublisher(pool), Queues: bus.NewQueues(pool), Logins: bus.NewLogins(pool), Catalog: n.catalog,
		Queries: n.queries, Verifier: n.verifier, Router: n.router, Timeout: cmp.Or(n.options.RequestTimeout, defaultRequestTimeout),
	}
	busapi.Mount(&n.bus.gate)

	n.bus.calls = egress.Dial(options.dialComponent).HTTPClient(nil)
	if transport, ok := n.bus.calls.Transport.(*http.Transport); ok {
		transport.MaxIdleConnsPerHost = 64
	}
	var askShutdown context.CancelFunc
	n.bus.shutdownAsked, askShutdown = context.WithCancel(context.Background())

	dialect := func(name string) (chi.Router, *busapi.Gate) {
		gate := n.bus.gate
		gate.Open = slices.Contains(options.Open, name)
		mux := n.router.Mux.With(refusePages(publicURL))
		if gate.Open {
			mux = mux.With(refuseForeignPages(n.options.Listener.Addr(), publicURL))
		}
		return mux, &gate
	}
	flexberry.Route(dialect("flexberry"))
	des.Route(dialect("des"))
	mux, gate := dialect("rembus")
	rembus.Route(mux, gate, rembus.Options{
		Version: cmp.Or(n.options.Version, "dev"), Client: n.bus.calls, CallTimeout: cmp.Or(options.CallTimeout, defaultCallTimeout),
		Log: n.options.Log, LogLevel: cmp.Or(options.LogLevel, new(slog.LevelVar)), Shutdown: askShutdown,
	})
}

func (o BusOptions) dialComponent(ctx context.Context, network, address string) (net.Conn, error) {
	if o.Dial == nil {
		return nil, fmt.Errorf("this node may not connect to %s", address)
	}
	ctx, cancel := context.WithTimeout(ctx, callConnectTimeout)
	defer cancel()
	return o.Dial(ctx, network, address)
}

// refusePages guards the dialects on every node: their GETs change things, and
// a browser repeats Basic credentials for whichever page asks.
func refusePages(publicURL *url.URL) func(http.Handler) http.Handler {
	public := cmp.Or(publicURL, &url.URL{})
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			untraced := r.Header.Get("Sec-Fetch-Site")+r.Header.Get("Origin")+r.Referer() == ""
			if isFromForeignPage(r, public) || untraced && isFromBrowser(r) {
				rest.WriteError(w, r, rest.Errorf(http.StatusForbidden, "the bus refuses requests that may come from another site's page"))
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// runBus starts the bus's background work, which lasts until ctx ends.
func (n *Node) runBus(ctx context.Context, background *sync.WaitGroup) {
	background.Go(func() { n.bus.gate.Publisher.Run(ctx) })
	background.Go(func() {
		defer n.bus.calls.CloseIdleConnections()
		n.bus.gate.Queues.Sweep(ctx, n.options.Log)
	})
}

type rembusListenerKey struct{}

// listeners returns all that the server is to serve. A request to Rembus's own
// gets the prefix of its routes, and so can reach no other.
func (n *Node) listeners(server *http.Server) []net.Listener {
	own := n.options.Bus.RembusListener
	if own == nil {
		return []net.Listener{n.options.Listener}
	}
	server.BaseContext = func(listener net.Listener) context.Context {
		return context.WithValue(context.Background(), rembusListenerKey{}, listener.Addr().String() == own.Addr().String())
	}
	routes := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isOwn, _ := r.Context().Value(rembusListenerKey{}).(bool); isOwn {
			if r.URL.Path = rembus.Prefix + r.URL.Path; r.URL.RawPath != "" {
				r.URL.RawPath = rembus.Prefix + r.URL.RawPath
			}
		}
		routes.ServeHTTP(w, r)
	})
	return []net.Listener{n.options.Listener, own}
}
