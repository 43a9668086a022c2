package decoders

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"subfleet/internal/egress"
	"subfleet/message/decoders/jsonout"
	"subfleet/message/decoders/schemaregistry"
)

// openFramed returns a reader of data that names its schema in a registry.
func openFramed[Schema any](
	c *Config, dial egress.Dial, schemaType sr.SchemaType,
	parse func(schemaregistry.Document) (Schema, error),
	read func(schema Schema, frame schemaregistry.Frame, maxBytes int) (Output, error),
) (reader, error) {
	client, err := schemaregistry.Open(c.Registry, dial, schemaType, parse)
	if err != nil {
		return reader{}, err
	}
	return reader{close: client.Close, read: func(ctx context.Context, in Input) (Output, error) {
		frame, err := schemaregistry.ReadFrame(in.Data, in.Headers, in.IsKey, schemaType == sr.TypeProtobuf)
		if err != nil {
			return Output{}, err
		}
		schema, err := client.Schema(ctx, frame.ID)
		if err != nil {
			return Output{}, err
		}
		return read(schema, frame, in.MaxBytes)
	}}, nil
}

// suggestRegistry explains why data that has a frame does not fit a fixed schema.
func suggestRegistry(data []byte, err error) error {
	if err != nil && schemaregistry.LooksFramed(data) {
		return fmt.Errorf("%w; if it was written for a schema registry, set registry in place of schema", err)
	}
	return err
}

// toJSON has a schema write data as JSON.
func toJSON(write func(*jsonout.Writer, []byte), data []byte, maxBytes int) (out Output, err error) {
	if out.Data, out.Marks, err = jsonout.Write(maxBytes, func(w *jsonout.Writer) { write(w, data) }); err != nil {
		return out, fmt.Errorf("it does not fit its schema: %w", err)
	}
	return out, nil
}
