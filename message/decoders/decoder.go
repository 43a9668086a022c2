// Package decoders turns a message's body into the payload that filters, keys
// and handlers see, and its key into what expressions see as jsonKey.
package decoders

import (
	"context"

	"subfleet/message"
	"subfleet/message/decoders/jsonout"
	"subfleet/message/decoders/schemaregistry"
)

// Decoder decodes one subscriber's bodies or keys. It is safe for concurrent use.
type Decoder interface {
	// Decode leaves its input unchanged, and gives nil data for nil data.
	// An error makes the message a dead letter, unless it wraps ErrUnavailable.
	Decode(ctx context.Context, in Input) (Output, error)
	Close()
}

// Input is a body or a key, with what its message says about it.
type Input struct {
	Data  []byte
	IsKey bool
	// Encoding is the content encoding that the producer declared, if any.
	Encoding string
	// Headers may name the schema.
	Headers []message.Header
	// MaxBytes is the most that Data may grow to.
	MaxBytes int
}

// Output is a decoded body or key.
type Output struct {
	Data  []byte
	Marks []message.Mark
	// Type is the media type of Data, or "" if that is as the message says.
	Type string
}

// The media types of outputs. Data of JSONType is valid JSON, or nil.
const (
	JSONType = "application/json"
	TextType = "text/plain; charset=utf-8"
)

var (
	// ErrUnavailable is wrapped by an error that is no fault of the message,
	// such as a schema registry that is down.
	ErrUnavailable = schemaregistry.ErrUnavailable
	// ErrTooLarge is wrapped by the error for data that would pass MaxBytes.
	ErrTooLarge = jsonout.ErrTooLarge
)
