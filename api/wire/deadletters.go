package wire

import (
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"
)

// DeadLetter is a message that was given up.
type DeadLetter struct {
	ID         int64     `json:"id"`
	Time       time.Time `json:"time" doc:"When it was given up."`
	Cause      string    `json:"cause" doc:"Short, and alike for like failures."`
	Detail     string    `json:"detail" doc:"The handler's last answer."`
	Attempts   int32     `json:"attempts"`
	Redrive    int64     `json:"redrive,omitempty" doc:"The running redrive that has it."`
	AttemptLog []Attempt `json:"attemptLog" doc:"Its last ten calls, oldest first."`
	Sample
}

// StoredMessage is a message as its broker gave it. Each part is text if it is
// UTF-8, and otherwise is in the field named ...Base64. A null key or body has
// neither field.
type StoredMessage struct {
	PublishedAt       *time.Time `json:"publishedAt,omitempty"`
	MessageID         *string    `json:"messageId,omitempty"`
	MessageIDBase64   []byte     `json:"messageIdBase64,omitempty"`
	Topic             *string    `json:"topic,omitempty"`
	TopicBase64       []byte     `json:"topicBase64,omitempty"`
	Key               *string    `json:"key,omitempty"`
	KeyBase64         []byte     `json:"keyBase64,omitempty"`
	ContentType       *string    `json:"contentType,omitempty"`
	ContentTypeBase64 []byte     `json:"contentTypeBase64,omitempty"`
	Headers           []Header   `json:"headers" required:"false"`
	Size              int32      `json:"size" required:"false" doc:"Bytes in the whole body."`
	Truncated         bool       `json:"truncated,omitempty" doc:"A list shows only the first 4 KiB of a body."`
	Body              *string    `json:"body,omitempty"`
	BodyBase64        []byte     `json:"bodyBase64,omitempty"`
	Charset           string     `json:"charset,omitempty" doc:"The character set of bodyText."`
	BodyText          *string    `json:"bodyText,omitempty" doc:"The body as text, if its content type or the subscriber's decoder names a character set other than UTF-8."`
}

// Header is one of a stored message's headers. Names may repeat.
type Header struct {
	Name        *string `json:"name,omitempty"`
	NameBase64  []byte  `json:"nameBase64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"valueBase64,omitempty"`
}

// DeadLetterFilter selects the letters that meet all of its conditions. The SQL
// function dead_letter_matches reads it as JSON.
type DeadLetterFilter struct {
	Cause  string    `json:"cause,omitempty" query:"cause" minLength:"1" doc:"The whole cause."`
	Text   string    `json:"text,omitempty" query:"text" minLength:"1" doc:"A part of the body or of the handler's answer. Case matters."`
	Search string    `json:"search,omitempty" query:"search" minLength:"1" doc:"As text, or a part of the key, or the whole message id."`
	Key    string    `json:"key,omitempty" query:"key" minLength:"1" doc:"The whole key."`
	Topic  string    `json:"topic,omitempty" query:"topic" minLength:"1" doc:"The whole topic."`
	Since  time.Time `json:"since,omitzero" query:"since" doc:"Given up at this time or later."`
	Until  time.Time `json:"until,omitzero" query:"until" doc:"Given up before this time."`
}

// CauseCount is how many dead letters have one cause.
type CauseCount struct {
	Cause string    `json:"cause"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Purge is the outcome of deleting dead letters.
type Purge struct {
	Deleted int64 `json:"deleted"`
	Spared  int64 `json:"spared,omitempty" doc:"Letters that match, and stay because a running redrive has them."`
}

// RedriveRequest selects dead letters. With no field, it selects all.
type RedriveRequest struct {
	IDs    []int64          `json:"ids,omitempty" minItems:"1" maxItems:"100000" doc:"Only these letters."`
	Filter DeadLetterFilter `json:"filter,omitzero"`
	Rate   float64          `json:"rate,omitempty" minimum:"0" doc:"Messages a second. Left out, as fast as the subscriber's settings allow."`
}

// MaxResendBytes bounds a ResendRequest. The largest message fits in base64.
const MaxResendBytes = 176 << 20

// ResendRequest is the body with which a dead letter is to be delivered. It has one of the two fields.
type ResendRequest struct {
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitzero"`
}

// ParseResend reads a request whose body, like a sample's, may be any JSON in place of its text.
func ParseResend(data []byte) (request ResendRequest, err error) {
	written := struct {
		*ResendRequest
		Body json.RawMessage `json:"body"`
	}{ResendRequest: &request}
	if !utf8.Valid(data) {
		return request, errors.New("it is not UTF-8; give such a body as bodyBase64")
	}
	err = DecodeStrictly(data, &written)
	request.Body = asText(written.Body)
	return request, err
}

// Redrive is the progress of delivering dead letters again.
type Redrive struct {
	ID         int64      `json:"id"`
	Status     string     `json:"status" enum:"running,done,cancelled"`
	Waiting    string     `json:"waiting,omitempty" doc:"Why a running redrive cannot advance."`
	Rate       float64    `json:"rate,omitempty"`
	Total      int64      `json:"total"`
	Succeeded  int64      `json:"succeeded"`
	Filtered   int64      `json:"filtered" doc:"Those of succeeded that the subscriber's filter dropped."`
	Failed     int64      `json:"failed" doc:"Letters that failed again, and stay."`
	Letter     int64      `json:"letter,omitempty" doc:"For a resend, the letter that it corrects."`
	Answer     string     `json:"answer,omitempty" doc:"For a resend that failed, why. Only ADMIN sees it."`
	CreatedAt  time.Time  `json:"createdAt"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
}

// RedriveRunning is the status of a redrive that is neither done nor cancelled.
const RedriveRunning = "running"
