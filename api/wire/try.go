package wire

import "encoding/json"

// The bounds of a try.
const (
	// MaxSamples is the most messages, whether given or peeked.
	MaxSamples = 100
	// DefaultPeekLimit is how many a peek takes if it is not told.
	DefaultPeekLimit = 10
	// MaxPeekBytes is the size at which a peek takes no further message.
	MaxPeekBytes = 2 << 20
	// MaxTryBytes bounds a request. It leaves room for what a peek gave, as JSON.
	MaxTryBytes = 8 << 20
)

// TryRequest asks what a subscriber would make of some messages.
type TryRequest struct {
	Subscriber json.RawMessage `json:"subscriber" doc:"A subscriber's document, saved or not. It needs no handler, and no broker unless it peeks. One that has only an id stands for the saved subscriber."`
	Messages   []Sample        `json:"messages,omitempty" maxItems:"100" doc:"The messages to try. Give these or peek."`
	Peek       *Peek           `json:"peek,omitempty" doc:"Take the messages from the broker, moving no position."`
	Send       bool            `json:"send,omitempty" doc:"Also make each call, once."`
	Partial    bool            `json:"partial,omitempty" doc:"Try as much as is valid of a document that has faults, and list those in problems. Without it they are a 400."`
}

// Peek says which of a broker's messages to read.
type Peek struct {
	Position string `json:"position,omitempty" doc:"earliest, latest (the newest messages), an RFC 3339 time, or a position in the broker's own form. Left out, the messages that the subscriber would get next."`
	Limit    int    `json:"limit,omitempty" minimum:"1" maximum:"100" doc:"The most messages. Left out, 10."`
	Wait     string `json:"wait,omitempty" doc:"How long to listen where the broker keeps no messages, such as 5s; at most 30s. Left out, 500ms."`
}

// Trial is the answer to a TryRequest.
type Trial struct {
	Results  []TryResult `json:"results" doc:"One for each message, in order."`
	Problems []Problem   `json:"problems,omitempty" doc:"What the document lacks or has wrong, by field. The steps that these concern were left out."`
	Peek     *Peeked     `json:"peek,omitempty"`
}

// Peeked says how a peek went.
type Peeked struct {
	Live bool   `json:"live,omitempty" doc:"The messages were heard as they were published, and are not those that wait."`
	Note string `json:"note,omitempty" doc:"What else there is to know, such as why there are fewer messages than were asked for."`
}

// Outcome is what a subscriber does with a message.
type Outcome string

// The outcomes of a try.
const (
	// OutcomeCall means that the message reaches the handler.
	OutcomeCall       Outcome = "call"
	OutcomeFiltered   Outcome = "filtered"
	OutcomeDeadLetter Outcome = "deadLetter"
	// OutcomeWaits means that it holds its key until something is mended, such as a missing column.
	OutcomeWaits Outcome = "waits"
)

// TryResult is what became of one message.
type TryResult struct {
	Message   Sample          `json:"message" doc:"The message itself. It can be given again in messages."`
	JSON      json.RawMessage `json:"json,omitempty" doc:"What expressions see as json. Left out if the payload is not JSON."`
	Text      *string         `json:"text,omitempty" doc:"What a decoder made of the body, if that is text and not JSON."`
	JSONKey   json.RawMessage `json:"jsonKey,omitempty" doc:"What expressions see as jsonKey."`
	Outcome   Outcome         `json:"outcome,omitempty" enum:"call,filtered,deadLetter,waits" doc:"Left out if it depends on a setting in problems, and with outOfTime."`
	Key       *string         `json:"key,omitempty" doc:"The key whose order it keeps. Left out unless delivery.ordering is key."`
	Error     string          `json:"error,omitempty" doc:"Why it is a dead letter, waits or is out of time."`
	OutOfTime bool            `json:"outOfTime,omitempty" doc:"The time for the try ended before this message had an outcome. No call was made for it."`
	Setting   string          `json:"setting,omitempty" doc:"The setting that failed, such as config.delivery.filter."`
	Call      *Call           `json:"call,omitempty" doc:"Left out if the document has no valid handler."`
	Truncated bool            `json:"truncated,omitempty" doc:"Something was too large, and is cut short or left out."`
	Answer    *Answer         `json:"answer,omitempty" doc:"How the call went, with send."`
}

// Call is what a handler does for a message. Each kind has only some of the fields.
type Call struct {
	Handler    string   `json:"handler" doc:"The kind, such as http."`
	Summary    string   `json:"summary" doc:"The call in one line."`
	Method     string   `json:"method,omitempty" doc:"For http."`
	URL        string   `json:"url,omitempty" doc:"For http."`
	Topic      string   `json:"topic,omitempty" doc:"For publish."`
	Key        *string  `json:"key,omitempty" doc:"For publish."`
	KeyBase64  []byte   `json:"keyBase64,omitempty"`
	Statement  string   `json:"statement,omitempty" doc:"For sql."`
	Table      string   `json:"table,omitempty" doc:"For table."`
	Action     string   `json:"action,omitempty" doc:"For table: insert, upsert, update, delete, truncate or nothing."`
	Headers    []Header `json:"headers,omitempty" doc:"For http and publish."`
	Body       *string  `json:"body,omitempty" doc:"For http and publish; for program, the line that it reads."`
	BodyBase64 []byte   `json:"bodyBase64,omitempty"`
	Values     []Value  `json:"values,omitempty" doc:"The parameters of sql, the row of table, the sums of window, the fields of log, or the partition and time of publish."`
}

// Value is one named value of a Call.
type Value struct {
	Name  string  `json:"name"`
	Type  string  `json:"type,omitempty" doc:"Its type in PostgreSQL."`
	Value *string `json:"value" doc:"Null for SQL's NULL."`
}

// Answer is how a call went that was really made.
type Answer struct {
	Outcome  string `json:"outcome" enum:"done,retry,reject,unavailable" doc:"What a worker would do next."`
	Cause    string `json:"cause,omitempty" doc:"Such as HTTP 422."`
	Detail   string `json:"detail,omitempty" doc:"The start of what the destination said."`
	Duration string `json:"duration" doc:"How long the call took, such as 12ms."`
}
