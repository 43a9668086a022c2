package routes

import (
	"context"
	"encoding/json"
	"time"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message"
)

// The audit log's actions for reading stored payloads.
const (
	readDeadLetters = "read-dead-letters"
	readParked      = "read-parked"
)

func newDeadLetter(row db.SearchDeadLettersRow, decoderCharset string) wire.DeadLetter {
	return wire.DeadLetter{
		ID: row.ID, Time: row.CreatedAt, Cause: row.Cause, Detail: row.Detail, Attempts: row.Attempts, Redrive: row.RedriveID,
		AttemptLog: attemptsOf(row.AttemptLog),
		Sample: storedColumns{
			id: row.MessageID, topic: row.Topic, key: row.Key, contentType: row.ContentType, contentEncoding: row.ContentEncoding, body: row.Body,
			headers: row.Headers, size: row.Size, publishedAt: row.PublishedAt, position: db.UnpackPosition(row.LogPartition, row.LogOffset),
		}.show(decoderCharset),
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
	id, topic, key, contentType, contentEncoding []byte
	// body may be the start of one that has size bytes.
	body        []byte
	size        int32
	headers     [][]byte
	publishedAt *time.Time
	position    message.Position
}

func (c storedColumns) show(decoderCharset string) wire.Sample {
	stored := message.Message{
		ID: string(c.id), Topic: string(c.topic), Key: c.key, ContentType: string(c.contentType), Body: c.body,
		Headers: db.UnpackHeaders(c.headers), ContentEncoding: string(c.contentEncoding), Position: c.position,
	}
	if c.publishedAt != nil {
		stored.Time = *c.publishedAt
	}
	shown := wire.ShowSample(&stored, int(c.size))
	shown.ReadAs(decoderCharset, &stored)
	return shown
}

// showStored turns rows that hold payloads into an answer, once the audit log has the reading.
func showStored[Row, Shown any](ctx context.Context, s *server, action, id string, reading catalog.Reading, rows []Row, show func(Row, string) Shown) ([]Shown, error) {
	if len(rows) == 0 {
		return []Shown{}, s.requireKnown(ctx, id)
	}
	if err := s.catalog.AuditReading(ctx, actor(ctx), action, id, reading); err != nil {
		return nil, err
	}
	decoderCharset, err := s.queries.GetDecoderCharset(ctx, id)
	return rest.Convert(rows, func(row Row) Shown { return show(row, decoderCharset) }), err
}
