// Package registry lists the kinds of handler.
package registry

import (
	"subfleet/handlers"
	"subfleet/handlers/httphandler"
	"subfleet/handlers/loghandler"
	"subfleet/handlers/program"
	"subfleet/handlers/publish"
	"subfleet/handlers/sqlhandler"
	"subfleet/handlers/table"
	"subfleet/handlers/window"
)

// All holds every kind of handler, in the order of the docs.
var All = []handlers.Kind{
	httphandler.Kind,
	program.Kind,
	sqlhandler.Kind,
	table.Kind,
	publish.Kind,
	window.Kind,
	loghandler.Kind,
}

// Find returns the kind of handler with the given name.
func Find(name string) (handlers.Kind, bool) {
	for _, kind := range All {
		if kind.Name == name {
			return kind, true
		}
	}
	return handlers.Kind{}, false
}
