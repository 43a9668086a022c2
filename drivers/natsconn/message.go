package natsconn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
	"subfleet/message"
)

const contentType, contentEncoding = "Content-Type", "Content-Encoding"

// ToMessage converts all but a message's identity, time and receipt.
func ToMessage(msg *nats.Msg) message.Message {
	m := message.Message{Topic: msg.Subject, Body: msg.Data}
	if len(msg.Header) == 0 {
		return m
	}
	for _, name := range slices.Sorted(maps.Keys(msg.Header)) {
		for _, value := range msg.Header[name] {
			m.Headers = append(m.Headers, message.Header{Name: name, Value: []byte(value)})
			if strings.EqualFold(name, contentType) {
				m.ContentType = value
			} else if strings.EqualFold(name, contentEncoding) {
				m.ContentEncoding = value
			}
		}
	}
	return m
}

// ToMsg converts a message to publish. It refuses a header that the library
// would alter, and leaves out those that would command the server: forwarded,
// a Nats-Msg-Id gets the copy dropped as a duplicate, and a Nats-Rollup purges
// the stream.
func ToMsg(m *message.Message) (*nats.Msg, error) {
	if err := CheckSubject(m.Topic, false); err != nil {
		return nil, fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	}
	if strings.HasPrefix(m.Topic, "$JS.") || strings.HasPrefix(m.Topic, "$SYS.") {
		return nil, fmt.Errorf("%w: the subject %q belongs to the server's own API", drivers.ErrRefused, m.Topic)
	}
	msg := &nats.Msg{Subject: m.Topic, Data: m.Body}
	for _, header := range m.HeadersWithContent(contentType, contentEncoding) {
		value := string(header.Value)
		if strings.HasPrefix(header.Name, "Nats-") {
			continue
		}
		if strings.ContainsAny(value, "\r\n") || strings.Trim(value, " \t") != value {
			return nil, fmt.Errorf("%w: the header %q holds a line break, or begins or ends with a space", drivers.ErrRefused, header.Name)
		}
		if msg.Header == nil {
			msg.Header = nats.Header{}
		}
		msg.Header.Add(header.Name, value)
	}
	return msg, nil
}

// PublishError marks the library's errors that are the message's own fault.
func PublishError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject):
		return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	}
	return fmt.Errorf("publishing: %w", err)
}
