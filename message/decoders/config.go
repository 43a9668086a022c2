package decoders

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
	"subfleet/message/decoders/schemaregistry"
)

// Config is the document's decoder section, and its keyDecoder section.
type Config struct {
	Format      string                 `json:"format" default:"raw" enum:"raw,text,json,avro,protobuf" since:"2:protobuf" doc:"How the bytes are read."`
	Compression string                 `json:"compression" enum:"gzip,zstd" since:"2" doc:"How the bytes are compressed, where messages do not say so themselves."`
	Charset     string                 `json:"charset" doc:"For text and json: the character set, by its IANA name, such as windows-1252. Left out, UTF-8."`
	Schema      json.RawMessage        `json:"schema" doc:"For avro: the schema that every message was written with, as an object or as JSON text. For protobuf: the text of a .proto file."`
	Message     string                 `json:"message" since:"2" doc:"For protobuf: the message's name, such as shop.Order. Left out, the only one in schema."`
	Imports     map[string]string      `json:"imports" since:"2" doc:"For protobuf: the text of each file that schema imports, by its path. Google's and Confluent's are built in."`
	ProtoNames  bool                   `json:"protoNames" since:"2" doc:"For protobuf: name fields as the .proto file does, such as order_id in place of orderId."`
	Registry    *schemaregistry.Config `json:"registry" doc:"For avro, protobuf and json: a schema registry with Confluent's API, in place of schema."`
}

// Check implements setting.Checker.
func (c *Config) Check() (problems setting.Problems) {
	format, known := findFormat(cmp.Or(c.Format, rawFormat.Name))
	if !known {
		return nil // The enum has reported it.
	}
	for _, s := range []struct {
		name  string
		isSet bool
	}{
		{"charset", c.Charset != ""}, {"schema", len(c.Schema) > 0}, {"message", c.Message != ""},
		{"imports", len(c.Imports) > 0}, {"protoNames", c.ProtoNames}, {"registry", c.Registry != nil},
	} {
		if s.isSet && !slices.Contains(format.Settings, s.name) {
			problems.Add(s.name, "needs format %s", strings.Join(formatsThatTake(s.name), " or "))
		}
	}
	if slices.Contains(format.Settings, "schema") && (len(c.Schema) > 0) == (c.Registry != nil) {
		problems.Add("schema", "format %s needs either schema or registry", format.Name)
	}
	if len(problems) > 0 || format.check == nil {
		return problems
	}
	return format.check(c)
}

// Since implements setting.Versioned.
func (c *Config) Since() int {
	if c.Format == jsonFormat.Name && c.Registry != nil {
		return 2
	}
	return 0
}

func formatsThatTake(name string) (names []string) {
	for _, format := range Formats {
		if slices.Contains(format.Settings, name) {
			names = append(names, format.Name)
		}
	}
	return names
}

// Open returns the decoder of checked settings, or nil if the bytes are passed
// on as they are.
func (c *Config) Open(dial egress.Dial) (Decoder, error) {
	format, _ := findFormat(c.Format)
	if format.Name == rawFormat.Name && c.Compression == "" {
		return nil, nil
	}
	opened, err := format.open(c, dial)
	if err != nil {
		return nil, fmt.Errorf("opening the %s decoder: %w", format.Name, err)
	}
	d := &decoder{outputType: format.Type, compression: c.Compression}
	d.reader.Store(&opened)
	return d, nil
}

// Probe says what would keep the decoder from getting any schema.
func (c *Config) Probe(ctx context.Context, dial egress.Dial) error {
	if c.Registry == nil {
		return nil
	}
	return schemaregistry.Probe(ctx, c.Registry, dial)
}
