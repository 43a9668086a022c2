package routes

import (
	"unicode/utf8"

	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message"
)

func newDeadLetter(row db.SearchDeadLettersRow) wire.DeadLetter {
	letter := wire.DeadLetter{
		ID: row.ID, Time: row.CreatedAt, Cause: row.Cause, Detail: row.Detail, Attempts: row.Attempts, Redrive: row.RedriveID,
		PublishedAt: row.PublishedAt, Size: row.Size, Truncated: len(row.Body) < int(row.Size),
		Headers: rest.Convert(db.UnpackHeaders(row.Headers), func(header message.Header) (shown wire.Header) {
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
