// Package busapi holds the bus's own REST routes, and the gate that admits the
// bus's requests in every dialect: who is calling, and the limits of a request.
package busapi

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/db"
)

// server is what the routes share.
type server struct {
	gate    *Gate
	router  *rest.Router
	pool    *pgxpool.Pool
	queries *db.Queries
	catalog *catalog.Catalog
}

// Mount adds the bus's routes to the gate's router.
func Mount(gate *Gate, pool *pgxpool.Pool) {
	s := &server{gate: gate, router: gate.Router, pool: pool, queries: gate.Queries, catalog: gate.Catalog}
	s.routeBusAdministration()
	s.routeBusMessages()
}
