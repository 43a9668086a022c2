package decoders

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/sr"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
	"subfleet/message/decoders/protobuf"
	"subfleet/message/decoders/schemaregistry"
)

var protobufFormat = Format{
	Name: "protobuf", Type: JSONType, Settings: []string{"schema", "message", "imports", "protoNames", "registry"},
	check: func(c *Config) (problems setting.Problems) {
		if c.Registry == nil {
			_, problems = compileProtobufSetting(c)
		}
		return problems
	},
	open: openProtobuf,
}

func compileProtobufSetting(c *Config) (_ *protobuf.Message, problems setting.Problems) {
	source := protobuf.Source{Imports: c.Imports, ProtoNames: c.ProtoNames}
	if json.Unmarshal(c.Schema, &source.Text) != nil {
		problems.Add("schema", "must be the text of a .proto file")
		return nil, problems
	}
	file, err := protobuf.Compile(source)
	if err != nil {
		problems.Add("schema", "is not a valid .proto file: %.500s", err)
		return nil, problems
	}
	message, err := file.Named(c.Message)
	if err != nil {
		problems.Add("message", "%s", err)
	}
	return message, problems
}

func openProtobuf(c *Config, dial egress.Dial) (reader, error) {
	if c.Registry != nil {
		return openFramed(c, dial, sr.TypeProtobuf, c.compileRegistered, c.readFramedProtobuf)
	}
	message, problems := compileProtobufSetting(c)
	if len(problems) > 0 {
		return reader{}, problems
	}
	return reader{read: func(_ context.Context, in Input) (Output, error) {
		out, err := toJSON(message.WriteJSON, in.Data, in.MaxBytes)
		return out, suggestRegistry(in.Data, err)
	}}, nil
}

func (c *Config) compileRegistered(document schemaregistry.Document) (*protobuf.File, error) {
	imports := map[string]string{}
	maps.Copy(imports, c.Imports)
	for _, reference := range document.References {
		imports[reference.Name] = reference.Text
	}
	return protobuf.Compile(protobuf.Source{Text: document.Text, Imports: imports, ProtoNames: c.ProtoNames})
}

func (c *Config) readFramedProtobuf(file *protobuf.File, frame schemaregistry.Frame, maxBytes int) (Output, error) {
	message, err := file.At(frame.Indexes, c.Message)
	if err != nil {
		return Output{}, fmt.Errorf("schema %s: %w", frame.ID, err)
	}
	return toJSON(message.WriteJSON, frame.Value, maxBytes)
}
