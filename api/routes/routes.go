// Package routes holds the REST routes of subscribers, configurations, dead
// letters and the fleet. A route reads with a query, and writes through the catalog.
package routes

import (
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/db"
	"subfleet/db/ask"
)

// server is what the routes share.
type server struct {
	router  *rest.Router
	queries *db.Queries
	catalog *catalog.Catalog
	asker   *ask.Asker
	closing <-chan struct{}
}

// Mount adds the routes to router. Closing the channel ends the waits of the
// requests in flight.
func Mount(router *rest.Router, queries *db.Queries, writes *catalog.Catalog, closing <-chan struct{}) {
	s := &server{router: router, queries: queries, catalog: writes, asker: ask.NewAsker(queries), closing: closing}
	s.routeConfigurations()
	s.routeSubscribers()
	s.routeLifecycle()
	s.routeImportExport()
	s.routeRevisions(catalog.KindSubscriber, subscriberPath, "Subscriber")
	s.routeRevisions(catalog.KindConfiguration, configurationPath, "Configuration")
	s.routeDeadLetters()
	s.routeRedrives()
	s.routeParked()
	s.routeTasks()
	s.routeTry()
	s.routeTail()
	s.routeFind()
	s.routeHistory()
	s.routeWorkers()
	s.routeAudit()
	s.routeOverview()
	s.routeNamespaces()
}
