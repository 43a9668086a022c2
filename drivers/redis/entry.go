package redis

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"subfleet/message"
)

const (
	defaultBodyField = "body"
	contentTypeField = "content-type"
)

// entryID is a place in a stream. The zero value comes before every entry.
type entryID struct{ millis, sequence uint64 }

func parseID(id string) (entryID, bool) {
	left, right, _ := strings.Cut(id, "-")
	millis, badLeft := strconv.ParseUint(left, 10, 64)
	sequence, badRight := strconv.ParseUint(right, 10, 64)
	return entryID{millis, sequence}, badLeft == nil && badRight == nil
}

// idOf reads an id that the server gave.
func idOf(reply any) entryID {
	id, _ := parseID(text(reply))
	return id
}

func (id entryID) String() string {
	return strconv.FormatUint(id.millis, 10) + "-" + strconv.FormatUint(id.sequence, 10)
}

func (id entryID) after(other entryID) bool {
	return cmp.Or(cmp.Compare(id.millis, other.millis), cmp.Compare(id.sequence, other.sequence)) > 0
}

// previous is what a group must have read last, for id to come next.
func (id entryID) previous() entryID {
	switch {
	case id.sequence > 0:
		return entryID{id.millis, id.sequence - 1}
	case id.millis > 0:
		return entryID{id.millis - 1, math.MaxUint64}
	}
	return id
}

// Redis makes ids from its clock, but a producer may choose any numbers, such as
// a counter. An id is taken for a time only within these bounds.
const (
	year2000Millis = 946684800000
	clockMargin    = 24 * time.Hour
)

// time returns the zero time for an id that cannot be one.
func (id entryID) time(now time.Time) time.Time {
	if id.millis < year2000Millis || id.after(lastIDAt(now.Add(clockMargin))) {
		return time.Time{}
	}
	return time.UnixMilli(int64(id.millis))
}

// lastIDAt is the highest id that Redis could give in that millisecond.
func lastIDAt(at time.Time) entryID { return entryID{uint64(max(at.UnixMilli(), 0)), math.MaxUint64} }

// newMessage reads the body and the headers from an entry's fields.
func newMessage(fields []any, bodyField string) (msg message.Message) {
	for i := 0; i+1 < len(fields); i += 2 {
		switch name, value := text(fields[i]), text(fields[i+1]); {
		case name == bodyField && msg.Body == nil:
			msg.Body = []byte(value)
		case name == contentTypeField && msg.ContentType == "" && value != "":
			msg.ContentType = value
		default:
			msg.Headers = append(msg.Headers, message.Header{Name: name, Value: []byte(value)})
		}
	}
	if msg.Body == nil {
		msg.Body, msg.Headers = fieldsAsJSON(fields)
		msg.ContentType = "application/json"
	}
	return msg
}

// fieldsAsJSON keeps the order of the fields. Those that JSON cannot hold exactly
// come back as headers too.
func fieldsAsJSON(fields []any) (object []byte, inexact []message.Header) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	write := func(value string, separator byte) {
		// Encoding a string cannot fail, and ends with a newline.
		_ = encoder.Encode(value)
		body.Bytes()[body.Len()-1] = separator
	}
	body.WriteByte('{')
	for i := 0; i+1 < len(fields); i += 2 {
		name, value := text(fields[i]), text(fields[i+1])
		write(name, ':')
		write(value, ',')
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			inexact = append(inexact, message.Header{Name: name, Value: []byte(value)})
		}
	}
	return append(bytes.TrimSuffix(body.Bytes(), []byte{','}), '}'), inexact
}
