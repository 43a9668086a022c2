package routes

import (
	"fmt"
	"maps"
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
	schemas := spec.PlainSchemas(componentPrefix)
	// A write ignores the state, so only a read describes it.
	properties, _ := schemas[subscriberSchema]["properties"].(map[string]any)
	read, withState := maps.Clone(schemas[subscriberSchema]), maps.Clone(properties)
	withState["state"] = state
	read["properties"], read["required"] = withState, []string{"id", "config", "state"}
	schemas[subscriberReadSchema] = read
	for name, keywords := range schemas {
		if components[name] != nil {
			return fmt.Errorf("the schema %s has the name of another", name)
		}
		components[name] = &huma.Schema{Extensions: keywords}
	}
	return nil
}
