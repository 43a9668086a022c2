// Package busapi holds the bus's own REST routes, and the gate that admits the
// bus's requests in every dialect: who is calling, and the limits of a request.
package busapi

import (
	"subfleet/api/catalog"
	"subfleet/api/rest"
)

// server is what the routes share.
type server struct {
	gate    *Gate
	router  *rest.Router
	catalog *catalog.Catalog
}

// Mount adds the bus's routes to the gate's router.
func Mount(gate *Gate) {
	s := &server{gate: gate, router: gate.Router, catalog: gate.Catalog}
	s.routeTopics()
	s.routeClients()
	s.routeClientParts()
	s.routeQueues()
	s.routeMessages()
}
