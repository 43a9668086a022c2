package api

import (
	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/rest"
)

// The OpenAPI components that describe documents.
const (
	componentPrefix      = "#/components/schemas/"
	configurationSchema  = "Configuration"
	subscriberSchema     = "Subscriber"
	subscriberReadSchema = "SubscriberWithState"
)

func one(component string) map[string]*huma.MediaType {
	return rest.JSON(&huma.Schema{Ref: componentPrefix + component})
}

func many(component string) map[string]*huma.MediaType {
	return rest.JSON(&huma.Schema{Type: huma.TypeArray, Items: &huma.Schema{Ref: componentPrefix + component}})
}
