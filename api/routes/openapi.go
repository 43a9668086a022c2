package routes

import (
	"fmt"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/spec"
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

// DescribeDocuments adds the schemas that come from the settings' own tags.
func DescribeDocuments(registry huma.Registry) error {
	state := registry.Schema(reflect.TypeFor[wire.State](), true, "")
	components := registry.Map()
	registry.SchemaFromRef(state.Ref).Properties["phase"] = oneOf(wire.Phases)
	for name, definition := range spec.SchemaDefinitions(componentPrefix) {
		keywords, isObject := definition.(map[string]any)
		if !isObject || components[name] != nil {
			return fmt.Errorf("the schema %s is not an object, or has the name of another", name)
		}
		components[name] = &huma.Schema{Extensions: keywords}
	}
	components[subscriberReadSchema] = &huma.Schema{
		AllOf: []*huma.Schema{{Ref: componentPrefix + subscriberSchema}}, Type: huma.TypeObject,
		Properties: map[string]*huma.Schema{"state": state}, Required: []string{"id", "state"},
	}
	return nil
}
