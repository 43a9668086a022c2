package message

import "subfleet/message/jsonscan"

// Decoded is a broker's message, ready for a handler. Its ID is never empty.
type Decoded struct {
	Message
	// Payload and PayloadType are Body and ContentType as the subscriber's
	// decoder gave them, or unchanged if it has none.
	Payload     []byte
	PayloadType string
	// KnownJSON means that Payload was found to be JSON, and needs no second look.
	KnownJSON bool
	// Redriven means that it is a dead letter, which has left its key's order.
	Redriven bool
	// Attempt counts from 1.
	Attempt int
}

// IsJSON reports whether Payload is one JSON value.
func (m *Decoded) IsJSON() bool { return m.KnownJSON || jsonscan.Valid(m.Payload) }
