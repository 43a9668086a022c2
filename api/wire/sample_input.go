package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"subfleet/message"
	"subfleet/message/charset"
)

// DecodeStrictly reads one JSON value, and refuses a field that into does not have.
func DecodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is && mismatch.Field != "" {
		return fmt.Errorf("%s cannot be this %s", mismatch.Field, mismatch.Value)
	} else if is {
		return fmt.Errorf("it cannot be a JSON %s", mismatch.Value)
	}
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("more follows the JSON value")
	}
	return err
}

// ParseSample reads a sample as users write one.
func ParseSample(data []byte) (sample Sample, err error) {
	written := struct {
		*Sample
		Body    json.RawMessage `json:"body"`
		Key     json.RawMessage `json:"key"`
		Headers json.RawMessage `json:"headers"`
	}{Sample: &sample}
	if err := DecodeStrictly(data, &written); err != nil {
		return sample, err
	}
	sample.Body, sample.Key = asText(written.Body), asText(written.Key)
	if sample.Headers, err = parseHeaders(written.Headers); err != nil {
		return sample, fmt.Errorf("headers: %w", err)
	}
	if sample.BodyText != nil && sample.Body == nil && sample.BodyBase64 == nil {
		if sample.BodyBase64, err = charset.Encode(sample.Charset, *sample.BodyText); err != nil {
			return sample, fmt.Errorf("bodyText: %w", err)
		}
	}
	switch {
	case sample.Truncated:
		return sample, errors.New("its body is truncated, so it is not the message that the broker has")
	case sample.Body != nil && sample.BodyBase64 != nil:
		return sample, errors.New("give either body or bodyBase64")
	case sample.Key != nil && sample.KeyBase64 != nil:
		return sample, errors.New("give either key or keyBase64")
	}
	return sample, nil
}

// asText is a JSON string's content, nil for null, and any other value as it was written.
func asText(value json.RawMessage) (text *string) {
	if len(value) > 0 && json.Unmarshal(value, &text) != nil {
		return new(string(value))
	}
	return text
}

func parseHeaders(value json.RawMessage) (headers []Header, err error) {
	var byName map[string]json.RawMessage
	if len(value) > 0 && json.Unmarshal(value, &byName) != nil {
		return headers, DecodeStrictly(value, &headers)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		headers = append(headers, Header{Name: &name, Value: asText(byName[name])})
	}
	return headers, nil
}

// Message is the message that the sample stands for.
func (s *Sample) Message() message.Message {
	m := message.Message{
		ID: string(bytesOf(s.MessageID, s.MessageIDBase64)), Topic: string(bytesOf(s.Topic, s.TopicBase64)),
		Key: bytesOf(s.Key, s.KeyBase64), Body: bytesOf(s.Body, s.BodyBase64),
		ContentType: string(bytesOf(s.ContentType, s.ContentTypeBase64)), ContentEncoding: s.ContentEncoding,
	}
	for _, header := range s.Headers {
		m.Headers = append(m.Headers, message.Header{Name: string(bytesOf(header.Name, header.NameBase64)), Value: bytesOf(header.Value, header.ValueBase64)})
	}
	if s.PublishedAt != nil {
		m.Time = *s.PublishedAt
	}
	if s.Partition != nil {
		m.Position.Partition, m.Position.Known = *s.Partition, true
	}
	if s.Offset != nil {
		m.Position.Offset, m.Position.Known = *s.Offset, true
	}
	return m
}

func bytesOf(text *string, base64 []byte) []byte {
	if text != nil {
		return []byte(*text)
	}
	return base64
}
