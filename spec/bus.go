package spec

import (
	"encoding/json"
	"sync"

	"go.yaml.in/yaml/v4"

	"subfleet/bus"
	"subfleet/internal/setting"
)

// BusSection is the bus section of a file.
type BusSection struct {
	Topics  []bus.Topic  `json:"topics,omitempty" doc:"Declared topics."`
	Clients []bus.Client `json:"clients,omitempty" doc:"Clients, with their rights and subscriptions."`
}

var busOutline = sync.OnceValue(func() *outline {
	root := &outline{}
	root.add(setting.ShapeOf(&BusSection{}))
	return root
})

// ParseBusObject reads a user's JSON for a bus.Topic, bus.Client or
// bus.Subscription, which is addressed by the field named key. The error is a
// setting.Problems.
func ParseBusObject[T any](data []byte, key, addressed string) (*T, error) {
	document := object{}
	if len(data) > 0 {
		var err error
		if document, err = parseObject(data); err != nil {
			return nil, err
		}
	}
	value, problems := newTypedObject[T](document, key, addressed)
	return value, problems.Err()
}

func newTypedObject[T any](document object, key, addressed string) (*T, setting.Problems) {
	if given := document[key]; given == nil {
		document[key] = addressed
	} else if addressed != "" && given != any(addressed) {
		return nil, problem(key, "differs from %q, by which the document is addressed", setting.Shorten(addressed))
	}
	value := new(T)
	return value, setting.DecodeValue(document, value)
}

// SealPasswords keeps an export's reader from guessing at the clients' passwords.
// Without a key the hashes stay, since the export must restore them.
func (s BusSection) SealPasswords(keys *Keyring) {
	if len(keys.IDs()) == 0 {
		return
	}
	for i := range s.Clients {
		if client := &s.Clients[i]; client.PasswordHash != "" {
			client.SealedPassword, client.PasswordHash = keys.sealStably(client.PasswordHash), ""
		}
	}
}

// OpenPassword turns a client's sealed password back into its hash.
func OpenPassword(client *bus.Client, keys *Keyring) setting.Problems {
	sealed := client.SealedPassword
	if client.SealedPassword = ""; sealed == "" || client.Password+client.PasswordHash != "" {
		return nil
	}
	var err error
	if client.PasswordHash, err = keys.open(sealed); err != nil {
		return problem("sealedPassword", "%s", err)
	}
	return nil
}

func readBusEntries[T any](r *fileReader, name string, node *yaml.Node) []Entry[*T] {
	return readEntries(r, resolved(node), "bus."+name, busOutline().field(name).items(), func(document object, addressed string) (*T, setting.Problems) {
		return newTypedObject[T](document, "id", addressed)
	})
}

func (r *fileReader) readBus(node *yaml.Node) {
	if node.Kind != yaml.MappingNode {
		if !isNull(node) {
			r.report(node, "bus", "must be a map with the keys topics and clients")
		}
		return
	}
	for _, m := range r.members(node, valuePath{{name: "bus"}}) {
		switch m.name {
		case "topics":
			r.file.BusTopics = append(r.file.BusTopics, readBusEntries[bus.Topic](r, m.name, m.value)...)
		case "clients":
			r.file.BusClients = append(r.file.BusClients, readBusEntries[bus.Client](r, m.name, m.value)...)
		default:
			r.report(m.key, "bus."+setting.Shorten(m.name), "%s", setting.Unknown("section", m.name, busOutline().names))
		}
	}
}

func (w *yamlWriter) bus(section BusSection) error {
	if len(section.Topics)+len(section.Clients) == 0 {
		return nil
	}
	document, err := busDocument(section)
	w.WriteString("bus:")
	w.value(document, busOutline(), 1)
	return err
}

func busDocument[T any](value T) (object, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return readStored(data)
}

// TypedDifferences lists what changes between two topics, two masked clients or two namespaces.
func TypedDifferences[T any](former, next T) []Difference {
	// They hold only text, numbers and truths.
	before, _ := busDocument(former)
	after, _ := busDocument(next)
	return differences(before, after, nil, "")
}

func (b schemaBuilder) bus() object {
	schema := b.object(setting.ShapeOf(&BusSection{}))
	for _, name := range busOutline().names {
		section := objectAt(schema, "properties."+name)
		section["type"], section["additionalProperties"] = []string{"array", "object", "null"}, section["items"]
	}
	return with(schema, object{"type": []string{"object", "null"}})
}
