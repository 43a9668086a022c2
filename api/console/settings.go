package console

import (
	"slices"

	"subfleet/bus"
	brokers "subfleet/drivers/registry"
	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
	"subfleet/message/decoders"
	"subfleet/spec"
)

// settings is what the editor draws its forms from. It is made of the same
// declarations as the JSON Schema, and keeps their order and their kinds.
type settings struct {
	Brokers  []choice `json:"brokers"`
	Handlers []choice `json:"handlers"`
	Decoder  field    `json:"decoder"`
	Delivery field    `json:"delivery"`
	// Objects holds, by kind, the settings outside a broker, a handler and the above.
	Objects map[string]field `json:"objects"`
	// SharedNames are the settings that make a copy share the messages of its original.
	SharedNames []string `json:"sharedNames"`
	// ClassNames tell which broker one of AMBSS's factory ids means.
	ClassNames []spec.ClassName `json:"classNames"`
}

// choice is one broker or one kind of handler.
type choice struct {
	ID       string `json:"id"`
	Title    string `json:"title"`
	Settings field  `json:"settings"`
	// Target is a broker's brokerConnection in the publish handler.
	Target *field `json:"target,omitempty"`
	Seek   bool   `json:"seek,omitempty"`
}

type field struct {
	Name     string   `json:"name,omitempty"`
	Kind     string   `json:"kind"`
	Doc      string   `json:"doc,omitempty"`
	Default  string   `json:"default,omitempty"`
	Enum     []string `json:"enum,omitempty"`
	Required bool     `json:"required,omitempty"`
	Optional bool     `json:"optional,omitempty"`
	FromFile bool     `json:"fromFile,omitempty"`
	// NoFile marks a secret that cannot come from a worker's file.
	NoFile bool    `json:"noFile,omitempty"`
	Fields []field `json:"fields,omitempty"`
	Item   *field  `json:"item,omitempty"`
}

var kindNames = map[setting.Kind]string{
	setting.KindAny: "any", setting.KindString: "text", setting.KindBool: "bool", setting.KindInteger: "number",
	setting.KindNumber: "number", setting.KindSecret: "secret", setting.KindURL: "url", setting.KindDuration: "text",
	setting.KindByteSize: "size", setting.KindObject: "object", setting.KindList: "list", setting.KindMap: "map",
}

func describeSettings() settings {
	all := settings{Decoder: describe(setting.ShapeOf(&decoders.Config{})), Delivery: describe(setting.ShapeOf(&spec.Delivery{}))}
	all.ClassNames, all.SharedNames = spec.ClassNames, spec.SharedNames()
	all.Objects = map[string]field{
		"subscriber": describe(spec.SubscriberShape()), "configuration": describe(spec.ConfigurationShape()),
		"namespace": describe(setting.ShapeOf(&spec.Namespace{})), "topic": describe(setting.ShapeOf(&bus.Topic{})), "client": describeClient(),
	}
	for _, factory := range brokers.All {
		broker := choice{ID: factory.ID, Title: factory.Title, Settings: describe(setting.ShapeOf(factory.NewConfig())), Seek: factory.Capabilities.Seek}
		if factory.NewTarget != nil {
			broker.Target = new(describe(setting.ShapeOf(factory.NewTarget())))
		}
		all.Brokers = append(all.Brokers, broker)
	}
	for _, kind := range kinds.All {
		all.Handlers = append(all.Handlers, choice{ID: kind.Name, Title: kind.Title, Settings: describe(setting.ShapeOf(kind.NewConfig()))})
	}
	return all
}

// describeClient leaves out the forms of the password that only files use.
func describeClient() field {
	client := describe(setting.ShapeOf(&bus.Client{}))
	client.Fields = slices.DeleteFunc(client.Fields, func(f field) bool { return f.Name == "passwordHash" || f.Name == "sealedPassword" })
	for i := range client.Fields {
		switch f := &client.Fields[i]; f.Name {
		case "password":
			f.Kind, f.NoFile, f.Doc = kindNames[setting.KindSecret], true, "Stored as a hash. Empty it to remove it."
		case "address":
			f.Kind = kindNames[setting.KindURL]
		}
	}
	return client
}

func describe(shape *setting.Shape) field {
	described := field{Kind: kindNames[shape.Kind], FromFile: shape.FromFile}
	if shape.Elem != nil {
		described.Item = new(describe(shape.Elem))
	}
	for _, declared := range shape.Fields {
		inner := describe(declared.Shape)
		inner.Name, inner.Doc, inner.Default, inner.Enum = declared.Name, declared.Doc, declared.Default, declared.Enum
		inner.Required, inner.Optional = declared.Required, declared.Optional
		described.Fields = append(described.Fields, inner)
	}
	return described
}
