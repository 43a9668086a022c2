package routes

import (
	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/rest"
	"subfleet/api/wire"
)

// phaseFilter is a parameter that names a phase.
type phaseFilter string

func (phaseFilter) Schema(huma.Registry) *huma.Schema { return oneOf(wire.Phases) }

// overviewFilter names a phase, or all the subscribers that need attention.
type overviewFilter string

func (overviewFilter) Schema(huma.Registry) *huma.Schema {
	return oneOf(append([]string{"attention"}, wire.Phases...))
}

func oneOf(words []string) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Enum: rest.Convert(words, func(word string) any { return word })}
}
