// Package message holds the types in which a message travels from a broker to a
// handler. Its folders decode payloads and evaluate expressions on them.
package message

import "time"

// Message is a message exactly as the broker gave it.
type Message struct {
	// ID is the broker's identity for the message, the same on redelivery.
	// It is empty where there is none.
	ID string
	// Topic is the topic, subject, routing key, channel or stream.
	Topic string
	// Key is nil for none. Messages are ordered by Key; without one, by
	// partition where sharing is ByPartition, and by Topic elsewhere.
	Key []byte
	// Body is nil for a null body, and empty but not nil for an empty one.
	Body        []byte
	Headers     []Header
	ContentType string
	// ContentEncoding says how Body is compressed, such as "gzip", if the
	// producer said so.
	ContentEncoding string
	// Time is zero where the broker gives none.
	Time     time.Time
	Position Position
	Receipt  Receipt
}

// Position is where a message stands in its broker's log, in the numbers that
// users see there. Unlike a Receipt, it stays true when the message is stored.
type Position struct {
	Offset int64
	// Partition is 0 where the broker has no partitions.
	Partition int32
	// Known is false where the broker does not number its messages.
	Known bool
}

// Size is how many bytes the message counts for against a limit.
func (m *Message) Size() int {
	size := len(m.Body) + len(m.Key) + len(m.Topic)
	for _, header := range m.Headers {
		size += len(header.Name) + len(header.Value) + len(header.Typed)
	}
	return size
}

// Header is one of a message's headers. Names may repeat and hold any bytes.
type Header struct {
	Name  string
	Value []byte
	// Typed keeps the type of an AMQP header that is not plain text, so that it
	// can be published as it came. Only drivers/rabbitmq reads it. Whoever
	// changes Value must clear it.
	Typed string
}

// Receipt is what a driver needs in order to acknowledge a message.
type Receipt struct {
	// Partition names a sequence that is acknowledged in order; most brokers
	// have only 0. A number that was revoked is never used again.
	Partition int32
	// Returns counts how often the broker has taken the message back from a
	// consumer, where it may delete a message that comes back too often. It is
	// 0 on other brokers.
	Returns int32
	// Offset and Ref mean whatever the driver wants.
	Offset int64
	Ref    string
}
