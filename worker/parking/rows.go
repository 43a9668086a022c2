package parking

import (
	"encoding/hex"
	"encoding/json"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message"
	"subfleet/worker/delivery"
)

// maxLoggedAnswer keeps ten attempts from outweighing their message.
const maxLoggedAnswer = 500

// AttemptLog writes attempts as the column attempt_log holds them.
func AttemptLog(attempts []wire.Attempt, scrub func(string) string) json.RawMessage {
	clean := make([]wire.Attempt, len(attempts))
	for i, attempt := range attempts {
		if attempt.Answer = scrub(attempt.Answer); len(attempt.Answer) > maxLoggedAnswer {
			attempt.Answer = db.CleanText(attempt.Answer[:maxLoggedAnswer]) + "…"
		}
		attempt.Time = attempt.Time.UTC()
		clean[i] = attempt
	}
	// Strings and this worker's own times always encode.
	encoded, _ := json.Marshal(clean)
	return encoded
}

func (s *Store) appendRow(p *db.WriteParkingParams, parked *delivery.Parked) {
	m := &parked.Message
	p.NewLanes = append(p.NewLanes, parked.Lane)
	p.NewKeyHashes = append(p.NewKeyHashes, int64(parked.KeyHash))
	p.NewPlaces = append(p.NewPlaces, parked.Place)
	p.OrderingKeys = append(p.OrderingKeys, []byte(parked.Key))
	p.Sizes = append(p.Sizes, int32(parked.Size))
	p.MessageIds = append(p.MessageIds, []byte(m.ID))
	p.Topics = append(p.Topics, []byte(m.Topic))
	p.Keys = append(p.Keys, m.Key)
	p.Bodies = append(p.Bodies, m.Body)
	p.Headers = append(p.Headers, arrayText(db.PackHeaders(m.Headers)))
	p.ContentTypes = append(p.ContentTypes, []byte(m.ContentType))
	p.ContentEncodings = append(p.ContentEncodings, []byte(m.ContentEncoding))
	p.PublishedAts = append(p.PublishedAts, orZero(db.StorableTime(m.Time)))
	p.Numbered = append(p.Numbered, m.Position.Known)
	p.LogPartitions = append(p.LogPartitions, m.Position.Partition)
	p.LogOffsets = append(p.LogOffsets, m.Position.Offset)
	p.ReceivedAts = append(p.ReceivedAts, parked.Received)
	p.Causes = append(p.Causes, s.Scrub(parked.Cause))
	p.Details = append(p.Details, s.Scrub(parked.Detail))
	p.Attempts = append(p.Attempts, int32(parked.Attempts))
	p.AttemptLogs = append(p.AttemptLogs, AttemptLog(parked.AttemptLog, s.Scrub))
	p.Unavailables = append(p.Unavailables, int32(parked.Unavailable))
	p.Blockings = append(p.Blockings, parked.Blocking)
	p.RetryAts = append(p.RetryAts, parked.RetryAt)
}

// arrayText writes a bytea[] as text, since PostgreSQL has no array of arrays
// of different lengths in which to pass those of many rows.
func arrayText(values [][]byte) string {
	text := []byte{'{'}
	for i, value := range values {
		if i > 0 {
			text = append(text, ',')
		}
		if value == nil {
			text = append(text, "NULL"...)
		} else {
			text = append(hex.AppendEncode(append(text, `"\\x`...), value), '"')
		}
	}
	return string(append(text, '}'))
}

func fromRow(row db.ReadParkedRow) delivery.Parked {
	parked := delivery.Parked{
		Address: delivery.Address{Lane: row.LaneID, KeyHash: uint64(row.KeyHash), Place: row.Place},
		Message: message.Message{
			ID: string(row.MessageID), Topic: string(row.Topic), Key: row.Key, Body: row.Body, Headers: db.UnpackHeaders(row.Headers),
			ContentType: string(row.ContentType), ContentEncoding: string(row.ContentEncoding),
			Time: orZero(row.PublishedAt), Position: db.UnpackPosition(row.LogPartition, row.LogOffset),
		},
		Size: int(row.Size), Received: row.ReceivedAt, Cause: row.Cause, Detail: row.Detail,
		Attempts: int(row.Attempts), Unavailable: int(row.Unavailable), Blocking: row.Blocking, Skip: row.Skip, RetryAt: orZero(row.RetryAt),
	}
	// AttemptLog wrote it, and a message must not be held up by its history.
	_ = json.Unmarshal(row.AttemptLog, &parked.AttemptLog)
	return parked
}

func orZero(at *time.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return *at
}
