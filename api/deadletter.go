package api

import (
	"encoding/json"
	"net/http"
	"time"
	"unicode/utf8"

	"subfleet/api/rest"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/spec/setting"
)

// DeadLetter is a message that was given up. Each part that came from the
// broker is text if it is UTF-8, and otherwise is in the field named ...Base64.
// A null key or body has neither field.
type DeadLetter struct {
	ID       int64     `json:"id"`
	Time     time.Time `json:"time" doc:"When it was given up."`
	Cause    string    `json:"cause" doc:"Short, and alike for like failures."`
	Detail   string    `json:"detail" doc:"The handler's last answer."`
	Attempts int32     `json:"attempts"`
	Redrive  int64     `json:"redrive,omitempty" doc:"The running redrive that has it."`

	PublishedAt       *time.Time `json:"publishedAt,omitempty"`
	MessageID         *string    `json:"messageId,omitempty"`
	MessageIDBase64   []byte     `json:"messageIdBase64,omitempty"`
	Topic             *string    `json:"topic,omitempty"`
	TopicBase64       []byte     `json:"topicBase64,omitempty"`
	Key               *string    `json:"key,omitempty"`
	KeyBase64         []byte     `json:"keyBase64,omitempty"`
	ContentType       *string    `json:"contentType,omitempty"`
	ContentTypeBase64 []byte     `json:"contentTypeBase64,omitempty"`
	Headers           []Header   `json:"headers"`
	Size              int32      `json:"size" doc:"Bytes in the whole body."`
	Truncated         bool       `json:"truncated,omitempty" doc:"A list shows only the first 4 KiB of a body."`
	Body              *string    `json:"body,omitempty"`
	BodyBase64        []byte     `json:"bodyBase64,omitempty"`
}

// Header is one of a dead letter's headers. Names may repeat.
type Header struct {
	Name        *string `json:"name,omitempty"`
	NameBase64  []byte  `json:"nameBase64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"valueBase64,omitempty"`
}

func newDeadLetter(row db.SearchDeadLettersRow) DeadLetter {
	letter := DeadLetter{
		ID: row.ID, Time: row.CreatedAt, Cause: row.Cause, Detail: row.Detail, Attempts: row.Attempts, Redrive: row.RedriveID,
		PublishedAt: row.PublishedAt, Size: row.Size, Truncated: len(row.Body) < int(row.Size),
		Headers: convert(db.UnpackHeaders(row.Headers), func(header drivers.Header) (shown Header) {
			shown.Name, shown.NameBase64 = textOrBytes([]byte(header.Name))
			shown.Value, shown.ValueBase64 = textOrBytes(header.Value)
			return shown
		}),
	}
	// The cut may have split a character.
	for cut := 0; letter.Truncated && cut < utf8.UTFMax-1 && !utf8.Valid(row.Body); cut++ {
		row.Body = row.Body[:len(row.Body)-1]
	}
	letter.MessageID, letter.MessageIDBase64 = textOrBytes(row.MessageID)
	letter.Topic, letter.TopicBase64 = textOrBytes(row.Topic)
	letter.Key, letter.KeyBase64 = textOrBytes(row.Key)
	letter.ContentType, letter.ContentTypeBase64 = textOrBytes(row.ContentType)
	letter.Body, letter.BodyBase64 = textOrBytes(row.Body)
	return letter
}

func textOrBytes(value []byte) (*string, []byte) {
	if value == nil || !utf8.Valid(value) {
		return nil, value
	}
	return new(string(value)), nil
}

// DeadLetterFilter selects the letters that meet all of its conditions. The SQL
// function dead_letter_matches reads it as JSON.
type DeadLetterFilter struct {
	Cause string    `json:"cause,omitempty" query:"cause" minLength:"1" doc:"The whole cause."`
	Text  string    `json:"text,omitempty" query:"text" minLength:"1" doc:"A part of the body or of the handler's answer. Case matters."`
	Key   string    `json:"key,omitempty" query:"key" minLength:"1" doc:"The whole key."`
	Topic string    `json:"topic,omitempty" query:"topic" minLength:"1" doc:"The whole topic."`
	Since time.Time `json:"since,omitzero" query:"since" doc:"Given up at this time or later."`
	Until time.Time `json:"until,omitzero" query:"until" doc:"Given up before this time."`
}

func (f DeadLetterFilter) encode() (json.RawMessage, error) {
	if !rest.IsText(f.Cause + f.Text + f.Key + f.Topic) {
		return nil, rest.Errorf(http.StatusBadRequest, "filter: holds a NUL; select such letters by id")
	}
	f.Since, f.Until = f.Since.UTC(), f.Until.UTC()
	if min(f.Since.Year(), f.Until.Year()) < 1 || max(f.Since.Year(), f.Until.Year()) > 9999 {
		return nil, rest.Errorf(http.StatusBadRequest, "since and until must lie in the years 1 to 9999")
	}
	return json.Marshal(f)
}

// masked hides the conditions that quote a payload, for the audit log.
func (f DeadLetterFilter) masked() DeadLetterFilter {
	for _, quote := range []*string{&f.Text, &f.Key} {
		if *quote != "" {
			*quote = setting.Mask
		}
	}
	return f
}
