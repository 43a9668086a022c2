package main

import (
	"fmt"
	"slices"
	"strings"

	brokers "subfleet/drivers/registry"
	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
	"subfleet/message/decoders"
	"subfleet/spec"
)

// table lists the settings of a subject, such as "broker kafka".
func table(subject string) (string, error) {
	var rows strings.Builder
	rows.WriteString("| Setting | Type | Default | Meaning |\n|---|---|---|---|\n")
	what, name, _ := strings.Cut(subject, " ")
	factory, isBroker := brokers.Find(name)
	kind, isHandler := kinds.Find(name)
	var shape *setting.Shape
	switch {
	case subject == "delivery":
		shape = setting.ShapeOf(&spec.Delivery{})
	case subject == "decoder":
		shape = setting.ShapeOf(&decoders.Config{})
	case subject == "bus":
		shape = setting.ShapeOf(&spec.BusSection{})
	case subject == "namespace":
		shape = setting.ShapeOf(&spec.Namespace{})
	case subject == "tls":
		shape = tlsShape
	case what == "handler" && isHandler:
		shape = setting.ShapeOf(kind.NewConfig())
	case what == "broker" && isBroker:
		shape = setting.ShapeOf(factory.NewConfig())
	default:
		return "", fmt.Errorf("there are no settings of %q; write broker ID, handler KIND, delivery, decoder, bus, namespace or tls", subject)
	}
	writeRows(&rows, shape.Fields, "", "")
	if what == "broker" && factory.NewTarget != nil {
		connection := shape.Field("brokerConnection")
		extra := slices.DeleteFunc(slices.Clone(setting.ShapeOf(factory.NewTarget()).Fields), func(field setting.Field) bool {
			return connection != nil && connection.Shape.Field(field.Name) != nil
		})
		writeRows(&rows, extra, "brokerConnection", "Only in a `publish` handler. ")
	}
	return rows.String(), nil
}

var tlsShape = setting.ShapeOf(&setting.TLS{})

func writeRows(rows *strings.Builder, fields []setting.Field, parent, note string) {
	for _, field := range fields {
		path, inner := setting.Join(parent, field.Name), field.Shape
		// An object that is always there says nothing that its fields do not.
		if inner.Kind != setting.KindObject || field.Optional {
			fallback := ""
			if field.Required {
				fallback = "required"
			} else if field.Default != "" {
				fallback = "`" + field.Default + "`"
			}
			fmt.Fprintf(rows, "| `%s` | %s | %s | %s |\n", path, typeName(inner, field), fallback, note+cell.Replace(field.Doc))
		}
		if inner.Kind == setting.KindList {
			path, inner = path+"[]", inner.Elem
		}
		if !inner.SameFields(tlsShape) {
			writeRows(rows, inner.Fields, path, note)
		}
	}
}

var cell = strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`, "$", `\$`)

var typeNames = map[setting.Kind]string{
	setting.KindAny: "any JSON", setting.KindString: "text", setting.KindBool: "boolean", setting.KindInteger: "integer",
	setting.KindNumber: "number", setting.KindSecret: "secret", setting.KindURL: "URL", setting.KindDuration: "duration",
	setting.KindByteSize: "size", setting.KindObject: "object", setting.KindList: "list of ", setting.KindMap: "map of ",
}

func typeName(shape *setting.Shape, field setting.Field) string {
	name := typeNames[shape.Kind]
	switch {
	case shape.FromFile:
		return "text or file"
	case shape.Elem != nil:
		return name + typeName(shape.Elem, field)
	case shape.SameFields(tlsShape):
		return "TLS settings"
	case field.Enum != nil:
		return "`" + strings.Join(field.Enum, "`, `") + "`"
	case field.Min != "" && field.Max != "":
		return fmt.Sprintf("%s, %s to %s", name, field.Min, field.Max)
	case field.Min != "":
		return name + ", from " + field.Min
	case field.Max != "":
		return name + ", up to " + field.Max
	}
	return name
}
