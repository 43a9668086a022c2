// Package routes holds the REST routes of subscribers, configurations, dead
// letters and the fleet. A route reads with a query, and writes through the catalog.
package routes

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/db"
)

// server is what the routes share.
type server struct {
	router  *rest.Router
	pool    *pgxpool.Pool
	queries *db.Queries
	catalog *catalog.Catalog
	closing <-chan struct{}
}

// Mount adds the routes to router. Closing the channel ends the waits of the
// requests in flight.
func Mount(router *rest.Router, pool *pgxpool.Pool, writes *catalog.Catalog, closing <-chan struct{}) {
	s := &server{router: router, pool: pool, queries: db.New(pool), catalog: writes, closing: closing}
	s.routeConfigurations()
	s.routeSubscribers()
	s.routeLifecycle()
	s.routeFiles()
	s.routeDeadLetters()
	s.routeRedrives()
	s.routeTasks()
	s.routeHistory()
	s.routeWorkers()
	s.routeAudit()
	s.routeOverview()
}
