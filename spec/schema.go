package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	brokers "subfleet/drivers/registry"
	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
)

//go:generate go run subfleet/scripts/gendocs ..

// FileSchema is the JSON Schema of a file to import, for editors.
func FileSchema() ([]byte, error) {
	b := schemaBuilder{prefix: "#/$defs/"}
	section := func(entry string) object {
		listed := object{"allOf": []any{b.ref(entry)}, "required": []string{"id"}}
		return object{"type": []string{"array", "object", "null"}, "items": listed, "additionalProperties": b.ref(entry)}
	}
	schema, err := json.MarshalIndent(object{
		"$schema":    "https://json-schema.org/draft/2020-12/schema",
		"title":      "subfleet configurations and subscribers",
		"type":       "object",
		"properties": object{"configurations": section("Configuration"), "subscribers": section("Subscriber"), "bus": b.bus(), "namespaces": section("NamespaceEntry")},
		"$defs":      b.definitions(),
	}, "", "  ")
	return append(schema, '\n'), err
}

// definitions returns JSON Schemas by name, Configuration and Subscriber among
// them. They require no setting, since any may be inherited.
func (b schemaBuilder) definitions() object {
	secretFile := closed(object{"secret": object{"type": "string", "pattern": secretNamePattern, "description": "A file in the workers' --secrets-dir."}})
	definitions := object{
		"TextOrFile": object{"anyOf": []any{object{"type": "string"}, secretFile}},
		"Secret": object{"anyOf": []any{
			object{"type": "string"},
			secretFile,
			closed(object{"sealed": object{"type": "string", "description": "As an export wrote it."}, "url": object{"type": "string"}}),
		}},
		"NamespaceEntry": b.object(setting.ShapeOf(&Namespace{})),
		"TLS":            b.object(setting.ShapeOf(&setting.TLS{})),
		"Delivery":       b.object(setting.ShapeOf(&Delivery{})),
	}

	handler := object{"adeliaPgm": b.ref("AdeliaPgm")}
	for _, kind := range kinds.All {
		schema := b.object(setting.ShapeOf(kind.NewConfig()))
		definitions[schemaName("Handler", kind.Name)], handler[kind.Name] = schema, b.ref(schemaName("Handler", kind.Name))
	}
	definitions["Handler"] = with(closed(handler), object{"maxProperties": 1})
	var anyBroker, anyTarget, byFactory []any
	for _, factory := range brokers.All {
		name := schemaName("Broker", factory.ID)
		schema := b.object(setting.ShapeOf(factory.NewConfig()))
		objectAt(schema, "properties")["factory"] = b.ref("Factory")
		definitions[name], anyBroker = with(schema, object{"title": factory.Title}), append(anyBroker, b.ref(name))
		byFactory = append(byFactory, object{
			"if":   requires("factory", requires("id", object{"const": factory.ID})),
			"then": object{"properties": object{"brokerConfig": b.ref(name)}},
		})
		if factory.NewTarget != nil {
			anyTarget = append(anyTarget, with(b.object(setting.ShapeOf(factory.NewTarget())), object{"title": factory.Title}))
		}
	}
	objectAt(definitions, "HandlerPublish.properties.brokerConnection")["anyOf"] = anyTarget

	config := b.object(setting.ShapeOf(&configFields{}))
	fields := objectAt(config, "properties")
	definitions["Factory"], fields["factory"] = fields["factory"], b.ref("Factory")
	objectAt(definitions, "Factory.properties.id")["anyOf"] = []any{object{"enum": factoryIDs()}, object{"pattern": `^com\.hardis\.adelia\.ambss\.`}}
	objectAt(fields, "brokerConfig")["anyOf"] = anyBroker
	objectAt(fields, "$ref")["type"] = []string{"array", "string"}
	fields["handler"] = with(objectAt(fields, "handler"), b.ref("Handler"))
	adeliaPgm := object{}
	for _, s := range spellings {
		other := object{"description": "AMBSS's spelling of " + s.normal + "."}
		if name, inside := strings.CutPrefix(s.written, "adeliaPgm."); inside {
			adeliaPgm[name] = other
		} else if !strings.Contains(s.written, ".") {
			fields[s.written] = other
		}
	}
	definitions["AdeliaPgm"], fields["adeliaPgm"] = closed(adeliaPgm), b.ref("AdeliaPgm")
	config["allOf"] = byFactory
	definitions["Config"] = config

	subscriber := b.object(setting.ShapeOf(&subscriberFields{}))
	own := objectAt(subscriber, "properties")
	own["config"] = with(objectAt(own, "config"), b.ref("Config"))
	own["state"] = object{"type": "object", "readOnly": true, "description": "Shown by reads, and ignored by writes."}
	definitions["Subscriber"] = with(subscriber, object{"required": []string{"config"}})

	shared := with(fields, object{"id": own["id"]})
	maps.Copy(shared, objectAt(b.object(setting.ShapeOf(&sharing{})), "properties"))
	delete(shared, "$ref")
	definitions["Configuration"] = with(config, object{"properties": shared})
	return definitions
}

type schemaBuilder struct {
	prefix string
	// defaultsAsText keeps a generated client from sending each default, which would outrank what is inherited.
	defaultsAsText bool
}

func (b schemaBuilder) ref(name string) object { return object{"$ref": b.prefix + name} }

func (b schemaBuilder) object(shape *setting.Shape) object {
	properties := object{}
	for i := range shape.Fields {
		field := &shape.Fields[i]
		schema := b.value(field.Shape, field)
		if field.Doc != "" {
			schema["description"] = field.Doc
		}
		if value := field.DefaultValue(); value != nil && b.defaultsAsText {
			schema["description"] = strings.TrimSpace(fmt.Sprintf("%s The default is %s.", field.Doc, encode(value)))
		} else if value != nil {
			schema["default"] = value
		}
		properties[field.Name] = schema
	}
	return closed(properties)
}

func (b schemaBuilder) value(shape *setting.Shape, field *setting.Field) object {
	switch shape.Kind {
	case setting.KindSecret, setting.KindURL:
		return b.ref("Secret")
	case setting.KindBool:
		return object{"type": "boolean"}
	case setting.KindDuration:
		return object{"type": "string", "pattern": `^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$`}
	case setting.KindByteSize:
		return object{"type": []string{"integer", "string"}, "pattern": `^[0-9]+ ?([KMG]iB|[kKMG]?B)?$`}
	case setting.KindList:
		return object{"type": "array", "items": b.value(shape.Elem, field)}
	case setting.KindMap:
		schema := object{"type": "object"}
		if shape.Fields != nil {
			schema = b.object(shape)
		}
		schema["additionalProperties"] = b.value(shape.Elem, field)
		return schema
	case setting.KindObject:
		switch {
		case shape.SameFields(setting.ShapeOf(&setting.TLS{})):
			return b.ref("TLS")
		case shape.SameFields(setting.ShapeOf(&Delivery{})):
			return b.ref("Delivery")
		}
		return b.object(shape)
	case setting.KindString:
		if shape.FromFile {
			return b.ref("TextOrFile")
		}
		if field.Enum != nil {
			return object{"type": "string", "enum": field.Enum}
		}
		return object{"type": "string"}
	case setting.KindInteger:
		return bounded("integer", field)
	case setting.KindNumber:
		return bounded("number", field)
	default:
		return object{}
	}
}

func bounded(jsonType string, field *setting.Field) object {
	schema := object{"type": jsonType}
	for keyword, bound := range map[string]string{"minimum": field.Min, "maximum": field.Max} {
		if bound != "" {
			schema[keyword] = json.Number(bound)
		}
	}
	return schema
}

func closed(properties object) object {
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func requires(name string, schema object) object {
	return object{"required": []string{name}, "properties": object{name: schema}}
}

func with(schema, more object) object {
	joined := maps.Clone(schema)
	maps.Copy(joined, more)
	return joined
}

// schemaName turns Broker and redis-streams into BrokerRedisStreams.
func schemaName(prefix, id string) string {
	for word := range strings.SplitSeq(id, "-") {
		prefix += strings.ToUpper(word[:1]) + word[1:]
	}
	return prefix
}
