package message

import "subfleet/message/jsonscan"

// Decoded is a broker's message, ready for a handler. Its ID is never empty.
type Decoded struct {
	Message
	// Payload and PayloadType are Body and ContentType as the subscriber's
	// decoder gave them, or unchanged if it has none.
	Payload     []byte
	PayloadType string
	// DecodedKey is Key as JSON. It is nil without a key or a keyDecoder.
	DecodedKey []byte
	// OrderingKey is what delivery.key gave, if that is set.
	OrderingKey string
	// PayloadMarks and KeyMarks are in the order of the text.
	PayloadMarks, KeyMarks []Mark
	// Inflated means that Payload no longer has the message's ContentEncoding.
	Inflated bool
	// KnownJSON means that Payload was found to be JSON, and needs no second look.
	KnownJSON bool
	// Redriven means that it is a dead letter, which has left its key's order.
	Redriven bool
	// Attempt counts from 1.
	Attempt int
}

// DecodedSize is how many bytes of memory decoding added to the message.
func (m *Decoded) DecodedSize() int {
	const markSize = 8
	size := len(m.DecodedKey) + markSize*(len(m.PayloadMarks)+len(m.KeyMarks))
	if m.Inflated {
		size += len(m.Payload)
	}
	return size
}

// IsJSON reports whether Payload is one JSON value.
func (m *Decoded) IsJSON() bool { return m.KnownJSON || jsonscan.Valid(m.Payload) }

// PayloadEncoding is the content encoding that a handler must pass on with
// Payload, or "" for none.
func (m *Decoded) PayloadEncoding() string {
	if m.Inflated {
		return ""
	}
	return m.ContentEncoding
}

// Mark keeps what a schema says about one value, and JSON cannot.
type Mark struct {
	// At is the index of the value's first byte in the JSON.
	At      uint32
	Meaning Meaning
}

// Meaning is what a JSON string or number stands for.
type Meaning uint8

const (
	// Plain is a value that stands for itself.
	Plain Meaning = iota
	// Base64 is a string that stands for bytes.
	Base64
	// Digits is a string that stands for an integer, as Protobuf's JSON writes
	// those of 64 bits.
	Digits
	// Days and the rest are the unit of an integer that is a date, a time of day,
	// a moment or a duration. Debezium names it in its Avro schemas.
	Days
	Milliseconds
	Microseconds
	Nanoseconds
)
