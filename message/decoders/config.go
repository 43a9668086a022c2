package decoders

import (
	"cmp"
	"encoding/json"
	"fmt"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// Config is the document's decoder section.
type Config struct {
	Format   string          `json:"format" default:"raw" enum:"raw,text,json,avro" doc:"How bodies are read."`
	Charset  string          `json:"charset" doc:"For text and json: the bodies' character set, by its IANA name, such as windows-1252. Left out, UTF-8."`
	Schema   json.RawMessage `json:"schema" doc:"For avro: the schema that every body was written with, as an object or as JSON text."`
	Registry *Registry       `json:"registry" doc:"For avro: a Confluent-style schema registry, in place of schema."`
}

// Check implements setting.Checker.
func (c *Config) Check() (problems setting.Problems) {
	if c.Charset != "" && c.Format != "text" && c.Format != "json" {
		problems.Add("charset", "needs format text or json")
	} else if _, err := findCharset(c.Charset); err != nil {
		problems.Add("charset", "%s", err)
	}
	switch hasSchema, hasRegistry := len(c.Schema) > 0, c.Registry != nil; {
	case c.Format != "avro" && (hasSchema || hasRegistry):
		problems.Add("format", "must be avro, since schema or registry is set")
	case c.Format == "avro" && hasSchema == hasRegistry:
		problems.Add("schema", "format avro needs either schema or registry")
	case hasSchema:
		if _, err := parseSchema(c.Schema); err != nil {
			problems.Add("schema", "%s", err)
		}
	}
	return problems
}

// Open returns the decoder, or nil if bodies are passed on as they are.
func (c *Config) Open(dial egress.Dial) (Decoder, error) {
	var decoder Decoder
	var err error
	switch format := cmp.Or(c.Format, "raw"); {
	case format == "raw":
		return nil, nil
	case format != "avro":
		decoder, err = newText(c.Charset, format == "json")
	case c.Registry != nil:
		decoder, err = newRegistered(c.Registry, dial)
	default:
		decoder, err = newAvro(c.Schema)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the %s decoder: %w", c.Format, err)
	}
	return inflating{"", decoder}, nil
}
