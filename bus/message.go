// Package bus is the built-in message bus on PostgreSQL: publishing, pulling
// and removing copies, and clients' passwords. It knows nothing of HTTP.
//
// A message is stored once, and each queue of its topic gets a small row, a
// copy. A queue belongs to a client or to a subscriber.
package bus

import (
	"encoding/binary"
	"time"

	"github.com/google/uuid"

	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/message"
)

const (
	// MaxMessageBytes bounds a message's body, key, tags and attachment together.
	MaxMessageBytes = 4 << 20
	// DefaultMaxMessages is a queue's cap, unless its subscription sets one.
	DefaultMaxMessages = 1_000_000
)

// Message is what a sender gives the bus.
type Message struct {
	Topic string
	// Sender is a client's id, or empty.
	Sender string
	// Priority puts higher numbers first.
	Priority int32
	// Key, Body and Attachment are nil for none.
	Key, Body, Attachment []byte
	ContentType           string
	Tags                  []message.Header
}

// Size is what counts toward MaxMessageBytes.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Body) + len(m.Attachment) + len(m.ContentType)
	for _, tag := range m.Tags {
		size += len(tag.Name) + len(tag.Value) + 2
	}
	return size
}

// Copy is a message in one queue.
type Copy struct {
	Message
	ID ID
	// SenderName is the sender's name, or else its id.
	SenderName  string
	PublishedAt time.Time
}

// ID names a copy or, with the Queue 0, a message.
type ID struct {
	Queue   int32
	Message int64
	// stamp tells it from the same numbers in another database, or in this one
	// before a restore.
	stamp uint32
}

// newID keeps only the low bits of the time.
func newID(queue int32, msg int64, publishedAt time.Time) ID {
	return ID{Queue: queue, Message: msg, stamp: uint32(publishedAt.UnixMicro())}
}

// OfMessage is the id that the publisher was given.
func (id ID) OfMessage() ID {
	id.Queue = 0
	return id
}

// String gives the form of a GUID.
func (id ID) String() string {
	var guid uuid.UUID
	binary.BigEndian.PutUint32(guid[0:], id.stamp)
	binary.BigEndian.PutUint32(guid[4:], uint32(id.Queue))
	binary.BigEndian.PutUint64(guid[8:], uint64(id.Message))
	return guid.String()
}

// ParseID takes a GUID in either case, with or without braces.
// A number that wraps around names no copy.
func ParseID(text string) (ID, error) {
	guid, err := uuid.Parse(text)
	if err != nil {
		return ID{}, Refuse(Invalid, "%q is not a message id, which is a GUID", setting.Shorten(text))
	}
	return ID{
		stamp: binary.BigEndian.Uint32(guid[0:]), Queue: int32(binary.BigEndian.Uint32(guid[4:])), Message: int64(binary.BigEndian.Uint64(guid[8:])),
	}, nil
}

// NewCopy reads a row of a queue of the topic.
func NewCopy(row *db.BusDelivery, topic string) Copy {
	c := Copy{
		ID: newID(row.QueueID, row.MessageID, row.PublishedAt), SenderName: row.SenderName, PublishedAt: row.PublishedAt.UTC(),
		Message: Message{
			Topic: topic, Sender: row.Sender, Priority: row.Priority, Key: row.Key, Body: row.Body,
			Attachment: row.Attachment, ContentType: string(row.ContentType), Tags: unpackTags(row.Tags),
		},
	}
	if c.SenderName == "" {
		c.SenderName = c.Sender
	}
	return c
}

// packTags writes each name and value after its length. A batch is sent as
// arrays, which cannot hold arrays of unequal length.
func packTags(tags []message.Header) (packed []byte) {
	for _, tag := range tags {
		packed = append(binary.AppendUvarint(packed, uint64(len(tag.Name))), tag.Name...)
		packed = append(binary.AppendUvarint(packed, uint64(len(tag.Value))), tag.Value...)
	}
	return packed
}

func unpackTags(packed []byte) (tags []message.Header) {
	next := func() (text []byte) {
		length, width := binary.Uvarint(packed)
		packed = packed[width:]
		text, packed = packed[:length:length], packed[length:]
		return text
	}
	for len(packed) > 0 {
		tags = append(tags, message.Header{Name: string(next()), Value: next()})
	}
	return tags
}
