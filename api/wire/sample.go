package wire

import (
	"unicode/utf8"

	"subfleet/message"
	"subfleet/message/charset"
)

// Sample is a message that is looked at or tried. As input every field may be
// left out, the body may be any JSON in place of its text, and the headers may
// be an object.
type Sample struct {
	StoredMessage
	ContentEncoding string `json:"contentEncoding,omitempty"`
	Partition       *int32 `json:"partition,omitempty"`
	Offset          *int64 `json:"offset,omitempty"`
}

// NewSample shows a message with at most maxBody bytes of its body.
func NewSample(m *message.Message, maxBody int) Sample {
	cut := *m
	cut.Body = m.Body[:min(len(m.Body), maxBody)]
	sample := ShowSample(&cut, len(m.Body))
	for _, text := range []**string{&sample.MessageID, &sample.ContentType} {
		if *text != nil && **text == "" {
			*text = nil
		}
	}
	return sample
}

// ShowSample shows a message whose Body may be the start of one that has size bytes.
func ShowSample(m *message.Message, size int) Sample {
	shown := Sample{ContentEncoding: m.ContentEncoding}
	shown.Size, shown.Truncated, shown.Headers = int32(size), len(m.Body) < size, ShowHeaders(m.Headers)
	if m.Position.Known {
		shown.Partition, shown.Offset = new(m.Position.Partition), new(m.Position.Offset)
	}
	if !m.Time.IsZero() {
		shown.PublishedAt = new(m.Time)
	}
	body := m.Body
	// The cut may have split a character.
	for cut := 0; shown.Truncated && cut < utf8.UTFMax-1 && !utf8.Valid(body); cut++ {
		body = body[:len(body)-1]
	}
	shown.MessageID, shown.MessageIDBase64 = TextOrBytes([]byte(m.ID))
	shown.Topic, shown.TopicBase64 = TextOrBytes([]byte(m.Topic))
	shown.Key, shown.KeyBase64 = TextOrBytes(m.Key)
	shown.ContentType, shown.ContentTypeBase64 = TextOrBytes([]byte(m.ContentType))
	shown.Body, shown.BodyBase64 = TextOrBytes(body)
	shown.ReadAs(charset.Of(m.ContentType), m)
	return shown
}

// ReadAs sets BodyText, if the body of the message shown is text in that character set.
func (s *StoredMessage) ReadAs(name string, m *message.Message) {
	// A compressed body is no text, although every byte means something in Latin-1.
	if name == "" || m.Body == nil || m.ContentEncoding != "" {
		return
	}
	if text, isText := charset.Decode(name, m.Body, s.Truncated); isText {
		s.Charset, s.BodyText = name, &text
	}
}

// ShowHeaders never returns nil.
func ShowHeaders(headers []message.Header) []Header {
	shown := make([]Header, len(headers))
	for i, header := range headers {
		shown[i].Name, shown[i].NameBase64 = TextOrBytes([]byte(header.Name))
		shown[i].Value, shown[i].ValueBase64 = TextOrBytes(header.Value)
	}
	return shown
}

// TextOrBytes gives the values of a field and of its twin named ...Base64.
func TextOrBytes(value []byte) (*string, []byte) {
	if value == nil || !utf8.Valid(value) {
		return nil, value
	}
	return new(string(value)), nil
}
