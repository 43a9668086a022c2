package spec

import (
	"maps"
	"reflect"
	"slices"

	brokers "subfleet/drivers/registry"
)

// PlainSchemas returns the JSON Schemas of documents by name, for the generators of
// clients and of tests. They refer to each other under refPrefix. Such tools cannot
// follow a choice that depends on factory.id, so each broker's settings are laid over
// those of the others.
func PlainSchemas(refPrefix string) map[string]map[string]any {
	b := schemaBuilder{prefix: refPrefix, defaultsAsText: true}
	definitions := b.definitions()

	var anyBroker object
	for _, factory := range brokers.All {
		name := schemaName("Broker", factory.ID)
		anyBroker = unite(anyBroker, objectAt(definitions, name))
		delete(definitions, name)
	}
	definitions["BrokerConfig"] = anyBroker

	connection := objectAt(definitions, "HandlerPublish.properties.brokerConnection")
	var anyTarget object
	for _, target := range take(connection, "anyOf").([]any) {
		anyTarget = unite(anyTarget, target.(object))
	}
	maps.Copy(connection, anyTarget)

	for _, name := range []string{"Config", "Configuration"} {
		delete(objectAt(definitions, name), "allOf")
		fields := objectAt(definitions, name+".properties")
		fields["brokerConfig"] = with(b.ref("BrokerConfig"), object{"description": valueAt(fields, "brokerConfig.description")})
	}

	schemas := map[string]map[string]any{}
	for name := range definitions {
		schemas[name] = objectAt(definitions, name)
	}
	return schemas
}

// unite returns a schema that takes whatever a or b takes. a may be nil.
func unite(a, b object) object {
	if a == nil {
		a = b
	}
	united := object{}
	for keyword, value := range a {
		if keyword != "title" && reflect.DeepEqual(value, b[keyword]) {
			united[keyword] = value
		}
	}
	if !reflect.DeepEqual(a["type"], b["type"]) || a["$ref"] != b["$ref"] {
		return united
	}
	if ofA, ofB := objectAt(a, "properties"), objectAt(b, "properties"); ofA != nil && ofB != nil {
		properties := maps.Clone(ofA)
		for name := range ofB {
			properties[name] = unite(asObject(ofA[name]), asObject(ofB[name]))
		}
		united["properties"] = properties
	}
	if ofA, ofB := objectAt(a, "items"), objectAt(b, "items"); ofA != nil && ofB != nil {
		united["items"] = unite(ofA, ofB)
	}
	ofA, _ := a["enum"].([]string)
	if ofB, _ := b["enum"].([]string); ofA != nil && ofB != nil {
		united["enum"] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ofA, ofB))))
	}
	return united
}

func asObject(value any) object {
	members, _ := value.(object)
	return members
}
