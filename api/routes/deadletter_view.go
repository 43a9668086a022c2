package routes

import (
	"encoding/json"
	"time"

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
	stored := message.Message{
		ID: string(c.id), Topic: string(c.topic), Key: c.key, ContentType: string(c.contentType), Body: c.body,
		Headers: db.UnpackHeaders(c.headers),
	}
	if c.publishedAt != nil {
		stored.Time = *c.publishedAt
	}
	return wire.ShowMessage(&stored, int(c.size))
}
