package decoders

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
	"subfleet/message/decoders/avro"
	"subfleet/message/decoders/jsonout"
	"subfleet/message/decoders/schemaregistry"
	"subfleet/message/jsonscan"
)

var avroFormat = Format{
	Name: "avro", Type: JSONType, Settings: []string{"schema", "registry"},
	check: func(c *Config) (problems setting.Problems) {
		if _, err := parseAvroSetting(c.Schema); c.Registry == nil && err != nil {
			problems.Add("schema", "is not an Avro schema: %s", err)
		}
		return problems
	},
	open: openAvro,
}

// parseAvroSetting takes a schema, or a string that holds one's text.
func parseAvroSetting(written json.RawMessage) (*avro.Schema, error) {
	var text string
	if json.Unmarshal(written, &text) == nil && strings.ContainsAny(text, `{["`) {
		written = jsonscan.TrimBOM([]byte(text))
	}
	return new(avro.Names).Parse(written)
}

func openAvro(c *Config, dial egress.Dial) (reader, error) {
	if c.Registry != nil {
		return openFramed(c, dial, sr.TypeAvro, parseRegisteredAvro, readFramedAvro)
	}
	schema, err := parseAvroSetting(c.Schema)
	if err != nil {
		return reader{}, err
	}
	header := schema.SingleObjectHeader()
	return reader{read: func(_ context.Context, in Input) (Output, error) {
		data, isSingleObject := bytes.CutPrefix(in.Data, header)
		out, err := toJSON(schema.WriteJSON, data, in.MaxBytes)
		if err != nil && !isSingleObject && bytes.HasPrefix(data, []byte(avro.SingleObjectMarker)) {
			return out, fmt.Errorf("%w; it looks like a single object with the fingerprint of another schema", err)
		}
		return out, suggestRegistry(in.Data, err)
	}}, nil
}

func parseRegisteredAvro(document schemaregistry.Document) (*avro.Schema, error) {
	var names avro.Names
	for _, reference := range document.References {
		if _, err := names.Parse([]byte(reference.Text)); err != nil {
			return nil, fmt.Errorf("its reference %s: %w", reference.Name, err)
		}
	}
	return names.Parse([]byte(document.Text))
}

func readFramedAvro(schema *avro.Schema, frame schemaregistry.Frame, maxBytes int) (Output, error) {
	// Confluent's serializers put no length before a value that is only bytes.
	if schema.IsBytes() {
		return toJSON((*jsonout.Writer).Bytes, frame.Value, maxBytes)
	}
	return toJSON(schema.WriteJSON, frame.Value, maxBytes)
}
