package routes

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message"
)

func newDeadLetter(row db.SearchDeadLettersRow) wire.DeadLetter {
	return wire.DeadLetter{
		ID: row.ID, Time: row.CreatedAt, Cause: row.Cause, Detail: row.Detail, Attempts: row.Attempts, Redrive: row.RedriveID,
		AttemptLog: attemptsOf(row.AttemptLog),
		StoredMessage: storedColumns{
			id: row.MessageID, topic: row.Topic, key: row.Key, contentType: row.ContentType, body: row.Body,
			headers: row.Headers, size: row.Size, publishedAt: row.PublishedAt,
		}.show(),
	}
}

func attemptsOf(attemptLog json.RawMessage) []wire.Attempt {
	attempts := []wire.Attempt{}
	// A worker wrote it from the same type.
	_ = json.Unmarshal(attemptLog, &attempts)
	return attempts
}

// storedColumns is what dead letters and parked messages keep of a message.
type storedColumns struct {
	id, topic, key, contentType []byte
	// body may be the start of one that has size bytes.
	body        []byte
	size        int32
	headers     [][]byte
	publishedAt *time.Time
}

func (c storedColumns) show() wire.StoredMessage {
	shown := wire.StoredMessage{
		PublishedAt: c.publishedAt, Size: c.size, Truncated: len(c.body) < int(c.size),
		Headers: rest.Convert(db.UnpackHeaders(c.headers), func(header message.Header) (shown wire.Header) {
			shown.Name, shown.NameBase64 = textOrBytes([]byte(header.Name))
			shown.Value, shown.ValueBase64 = textOrBytes(header.Value)
			return shown
		}),
	}
	// The cut may have split a character.
	for cut := 0; shown.Truncated && cut < utf8.UTFMax-1 && !utf8.Valid(c.body); cut++ {
		c.body = c.body[:len(c.body)-1]
	}
	shown.MessageID, shown.MessageIDBase64 = textOrBytes(c.id)
	shown.Topic, shown.TopicBase64 = textOrBytes(c.topic)
	shown.Key, shown.KeyBase64 = textOrBytes(c.key)
	shown.ContentType, shown.ContentTypeBase64 = textOrBytes(c.contentType)
	shown.Body, shown.BodyBase64 = textOrBytes(c.body)
	return shown
}

func textOrBytes(value []byte) (*string, []byte) {
	if value == nil || !utf8.Valid(value) {
		return nil, value
	}
	return new(string(value)), nil
}
