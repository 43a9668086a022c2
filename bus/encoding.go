package bus

import (
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"subfleet/message/jsonscan"
)

// Encoding is the form in which a handler gets a message.
type Encoding string

// The encodings.
const (
	// AsBody is the body as it was published.
	AsBody      Encoding = "body"
	AsEnvelope  Encoding = "envelope"
	AsFlexberry Encoding = "flexberry"
	AsRembus    Encoding = "rembus"
)

// Encode returns the payload and its media type.
func (c *Copy) Encode(as Encoding) (payload []byte, contentType string) {
	// These hold only text, bytes, numbers and a time from the database, which all marshal.
	switch as {
	case AsEnvelope:
		payload, _ = json.Marshal(c.Envelope())
	case AsFlexberry:
		payload, _ = json.Marshal(c.Flexberry())
	case AsRembus:
		payload = RembusArguments(c.Body)
	default:
		return c.Body, c.ContentType
	}
	return payload, "application/json"
}

// Envelope is a copy with all that is known of it.
type Envelope struct {
	ID          string            `json:"id" doc:"This copy's id, by which it is read and deleted."`
	MessageID   string            `json:"messageId" doc:"The id that the publisher was given."`
	Topic       string            `json:"topic"`
	Sender      string            `json:"sender,omitempty"`
	Priority    int32             `json:"priority"`
	PublishedAt time.Time         `json:"publishedAt"`
	Key         string            `json:"key,omitempty"`
	ContentType string            `json:"contentType,omitempty"`
	Tags        map[string]string `json:"tags"`
	Body        *string           `json:"body,omitempty" doc:"The body, if it is UTF-8."`
	BodyBase64  []byte            `json:"bodyBase64,omitempty" doc:"The body, if it is not."`
	Attachment  *string           `json:"attachment,omitempty"`
}

// Envelope is the form of subfleet's own routes.
func (c *Copy) Envelope() Envelope {
	envelope := Envelope{
		ID: c.ID.String(), MessageID: c.ID.OfMessage().String(), Topic: c.Topic, Sender: c.Sender, Priority: c.Priority,
		PublishedAt: c.PublishedAt, Key: string(c.Key), ContentType: c.ContentType, Tags: c.tagMap(), Attachment: optionalText(c.Attachment),
	}
	if utf8.Valid(c.Body) {
		envelope.Body = optionalText(c.Body)
	} else {
		envelope.BodyBase64 = c.Body
	}
	return envelope
}

// FlexberryMessage is what Flexberry's clients read, and are called back with.
type FlexberryMessage struct {
	ID                 string `json:"Id"`
	Body               *string
	MessageFormingTime time.Time
	MessageTypeID      string
	SenderName         string
	// GroupID is always null, since its REST interface sends no groups.
	GroupID    *string
	Tags       map[string]string
	Attachment *string
}

// FlexberryID is the id in braces.
func (c *Copy) FlexberryID() string { return "{" + c.ID.String() + "}" }

// Flexberry adds the two tags that that bus does.
func (c *Copy) Flexberry() FlexberryMessage {
	tags := c.tagMap()
	tags["senderName"] = c.SenderName
	if way := tags["sendingWay"]; way != "" {
		tags["sendingWay"] = way + "/" + c.Sender
	} else {
		tags["sendingWay"] = c.Sender
	}
	return FlexberryMessage{
		ID: c.FlexberryID(), Body: optionalText(c.Body), MessageFormingTime: c.PublishedAt, MessageTypeID: c.Topic,
		SenderName: c.SenderName, Tags: tags, Attachment: optionalText(c.Attachment),
	}
}

// RembusArguments returns a JSON array: the body if it is one, and otherwise
// with the body as its one item, as text unless it is JSON.
func RembusArguments(body []byte) []byte {
	value := jsonscan.Trim(jsonscan.TrimBOM(body))
	switch {
	case len(value) == 0:
	case !jsonscan.Valid(value):
		value = jsonscan.AppendString(nil, body)
	case value[0] == '[':
		return value
	}
	return slices.Concat([]byte("["), value, []byte("]"))
}

func (c *Copy) tagMap() map[string]string {
	tags := make(map[string]string, len(c.Tags))
	for _, tag := range c.Tags {
		tags[tag.Name] = string(tag.Value)
	}
	return tags
}

func optionalText(text []byte) *string {
	if text == nil {
		return nil
	}
	return new(string(text))
}
