package httphandler

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/message"
	"subfleet/message/jsonscan"
)

// The values of batchFormat.
const (
	cloudEvents = "cloudEvents"
	jsonLines   = "jsonLines"
	jsonArray   = "jsonArray"
)

// buildBatch rejects each message that cannot be written, and then builds nothing.
func (b *builder) buildBatch(call *handlers.Call, head []byte, bodies *[]byte, m *scratch) (r request, built bool) {
	clear(call.Results)
	built = true
	start, dst := len(*bodies), *bodies
	var subject lastSubject
	for i, msg := range call.Messages {
		grown, err := b.appendItem(dst, len(dst) == start, msg, &subject, m)
		if err != nil {
			call.Results[i], built = shaping.Rejection(Kind.Name, err), false
			continue
		}
		dst = grown
	}
	if b.batchFormat != jsonLines {
		dst = append(dst, ']')
	}
	*bodies = dst

	mediaType := "application/cloudevents-batch+json"
	switch b.batchFormat {
	case jsonLines:
		mediaType = cmp.Or(b.events.contentType, "application/x-ndjson")
	case jsonArray:
		mediaType = cmp.Or(b.events.contentType, jsonType)
	}
	head = append(append(head, b.shape.fixedMethod...), ' ')
	head = append(append(append(head, b.path...), b.query...), b.fixedHeaders...)
	return request{appendHeader(head, "Content-Type", mediaType), dst[start:]}, built
}

func (b *builder) appendItem(dst []byte, first bool, msg *message.Decoded, subject *lastSubject, m *scratch) (_ []byte, err error) {
	if b.shape.body != nil {
		m.input.Reset(msg)
		m.shaped, msg = *msg, &m.shaped
		if m.text, err = b.shape.body.ReplacePayload(msg, &m.input, m.text[:0]); err != nil {
			return nil, err
		}
	}
	switch {
	case b.batchFormat == jsonLines:
	case first:
		dst = append(dst, '[')
	default:
		dst = append(dst, ',')
	}
	if b.batchFormat == cloudEvents {
		return b.events.appendJSON(dst, msg, subject, m), nil
	}
	value, err := jsonPayload(msg)
	switch {
	case err != nil:
		return nil, &shaping.Error{Setting: "batchFormat", Err: err}
	case b.batchFormat == jsonArray:
		return append(dst, value...), nil
	case bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0:
		return append(jsonscan.AppendCompact(dst, value), '\n'), nil
	}
	return append(append(dst, value...), '\n'), nil
}

// jsonPayload returns the payload as one JSON value, so that it cannot pose as
// several items of a batch or break the others.
func jsonPayload(msg *message.Decoded) ([]byte, error) {
	if msg.Payload == nil {
		return []byte("null"), nil
	}
	value := jsonscan.Trim(jsonscan.TrimBOM(msg.Payload))
	if msg.KnownJSON || jsonscan.Valid(value) {
		return value, nil
	}
	if contentCoding(msg) != "" {
		return nil, errors.New("the payload is compressed; decoder: {format: json} inflates it")
	}
	return nil, fmt.Errorf("the payload is not JSON: %w", jsonscan.Check(value))
}
