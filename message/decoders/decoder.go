// Package decoders turns a message's body into the payload that filters, keys
// and handlers see.
package decoders

import (
	"context"
	"errors"
)

// Decoder decodes one subscriber's bodies. It is safe for concurrent use.
type Decoder interface {
	// Decode leaves body unchanged, and gives a nil payload for a nil body.
	// An error makes the message a dead letter, unless it wraps ErrUnavailable.
	Decode(ctx context.Context, body []byte) (payload []byte, err error)
	// PayloadType is the media type of every payload.
	PayloadType() string
	Close()
}

// ErrUnavailable is wrapped by an error that is no fault of the message, such
// as a schema registry that is down.
var ErrUnavailable = errors.New("the decoder is unavailable")
