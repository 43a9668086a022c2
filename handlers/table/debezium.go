package table

import (
	"cmp"
	"crypto/md5" //nolint:gosec // Debezium derives a UUID with it.
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"subfleet/handlers/postgres/binding"
	"subfleet/message"
	"subfleet/message/expression"
)

// debezium takes the envelope off change events. It is safe for concurrent use.
type debezium struct {
	// unavailable holds the JSON of each form in which the placeholder stands for an unchanged large value.
	unavailable map[string]bool
	// schemas holds the fields of rows by the text of the wrapper's schema.
	schemas *lru.Cache[string, map[string]field]
	buffers sync.Pool
}

func newDebezium(placeholder string) *debezium {
	d := &debezium{unavailable: map[string]bool{}, buffers: sync.Pool{New: func() any { return new([]byte) }}}
	d.schemas, _ = lru.New[string, map[string]field](256) // It fails only for a size below 1.
	raw := []byte(placeholder)
	var numbers []int8
	for _, c := range raw {
		numbers = append(numbers, int8(c))
	}
	// This is Java's UUID.nameUUIDFromBytes.
	id := uuid.UUID(md5.Sum(raw)) //nolint:gosec // It protects nothing.
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	pairs := map[string]string{placeholder: placeholder}
	hstore, _ := json.Marshal(pairs) // Strings and numbers always encode.
	forms := []any{numbers, []uuid.UUID{id}, pairs, string(hstore)}
	for _, text := range []string{placeholder, base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw)} {
		forms = append(forms, text, []string{text})
	}
	for _, form := range forms {
		text, _ := json.Marshal(form)
		d.unavailable[string(text)] = true
	}
	return d
}

func (d *debezium) isUnavailable(value expression.Value, scratch *[]byte) bool {
	if kind := value.Kind(); kind == expression.KindNumber || kind == expression.KindBool {
		return false
	}
	*scratch, _ = value.AppendJSON((*scratch)[:0]) // What has no JSON is no placeholder.
	return d.unavailable[string(*scratch)]
}

// envelope is the members that matter of a change event, and of the wrapper around one.
type envelope struct {
	schema, payload, before, after expression.Value
	op                             string
	isWrapper                      bool
}

func readEnvelope(value expression.Value) (e envelope) {
	var hasSchema, hasPayload bool
	for name, member := range value.Members() {
		switch name {
		case "schema":
			e.schema, hasSchema = member, true
		case "payload":
			e.payload, hasPayload = member, true
		case "before":
			e.before = member
		case "after":
			e.after = member
		case "op":
			var buffer [8]byte
			text, _ := member.AppendText(buffer[:0]) // What has no text is no operation.
			e.op = string(text)
		}
	}
	e.isWrapper = hasSchema && hasPayload
	return e
}

func (d *debezium) open(payload expression.Value, msg *message.Decoded, in *expression.Input) (event, *refusal) {
	body := readEnvelope(payload)
	schema, marks := body.schema, msg.PayloadMarks
	if body.isWrapper {
		payload = body.payload
		body = readEnvelope(payload)
	}
	var e event
	switch body.op {
	case "c", "r":
		e = event{action: upsert, row: body.after, isCreation: true}
	case "u":
		e = event{action: upsert, row: body.after}
	case "d":
		e = event{action: remove, row: body.before}
	case "t":
		return event{action: truncate}, nil
	case "m":
		return event{action: nothing}, nil
	default:
		if payload.Kind() != expression.KindNull {
			return e, rejection("not a change event", "the payload has no op of c, r, u, d or t; if a transformation took the envelope off, set handler.table.envelope to none")
		}
		// In a compacted topic, a tombstone may be all that is left of a delete.
		e = event{action: remove, isTombstone: true}
	}
	if e.action == remove && e.row.Kind() == expression.KindNull {
		e.row, _ = in.JSONKey() // A key that cannot be read names no row.
		schema, marks = expression.Value{}, msg.KeyMarks
		if key := readEnvelope(e.row); key.isWrapper {
			e.row, schema = key.payload, key.schema
		}
	}
	if e.strings = binding.Undeclared; len(marks) > 0 {
		// A decoder has told bytes from strings.
		e.strings = binding.JSONText
	}
	var err error
	if e.fields, err = d.fieldsOf(schema); err != nil {
		return e, rejection("not a change event", "the wrapper's schema cannot be read: %s", err)
	}
	return e, nil
}

// field is what a schema says of one column.
type field struct {
	binding.Encoding
	// sqlType is that of a column that would hold it, or empty.
	sqlType string
}

// connectSchema is Kafka Connect's schema, as its JSON converter writes it.
type connectSchema struct {
	Type, Name, Field string
	Parameters        map[string]string
	Fields            []connectSchema
	Items             *connectSchema
}

func (d *debezium) fieldsOf(schema expression.Value) (map[string]field, error) {
	if schema.Kind() != expression.KindMap {
		return nil, nil
	}
	text := d.buffers.Get().(*[]byte)
	defer d.buffers.Put(text)
	*text, _ = schema.AppendJSON((*text)[:0]) // A part of the payload is JSON.
	if fields, known := d.schemas.Get(string(*text)); known {
		return fields, nil
	}
	var parsed connectSchema
	if err := json.Unmarshal(*text, &parsed); err != nil {
		return nil, err
	}
	// The schema of a key is that of a row, and the schema of an event holds one.
	for _, part := range parsed.Fields {
		if part.Field == "after" && part.Type == "struct" {
			parsed = part
		}
	}
	fields := map[string]field{}
	for _, column := range parsed.Fields {
		fields[column.Field] = column.field()
	}
	if len(*text) <= maxCachedSchema {
		d.schemas.Add(string(*text), fields)
	}
	return fields, nil
}

// maxCachedSchema holds some 500 columns, and bounds the cache to 32 MiB.
const maxCachedSchema = 128 << 10

func counted(unit time.Duration, sqlType string) field {
	return field{binding.Encoding{Unit: unit}, sqlType}
}

// knownFields goes by a schema's name or, if that is not here, by its type.
var knownFields = map[string]field{
	"io.debezium.time.Date":                   counted(24*time.Hour, "date"),
	"org.apache.kafka.connect.data.Date":      counted(24*time.Hour, "date"),
	"io.debezium.time.Time":                   counted(time.Millisecond, "time"),
	"org.apache.kafka.connect.data.Time":      counted(time.Millisecond, "time"),
	"io.debezium.time.MicroTime":              counted(time.Microsecond, "time"),
	"io.debezium.time.NanoTime":               counted(time.Nanosecond, "time"),
	"io.debezium.time.Timestamp":              counted(time.Millisecond, "timestamp"),
	"org.apache.kafka.connect.data.Timestamp": counted(time.Millisecond, "timestamp"),
	"io.debezium.time.MicroTimestamp":         counted(time.Microsecond, "timestamp"),
	"io.debezium.time.NanoTimestamp":          counted(time.Nanosecond, "timestamp"),
	"io.debezium.time.MicroDuration":          counted(time.Microsecond, "interval"),
	"io.debezium.time.NanoDuration":           counted(time.Nanosecond, "interval"),
	"io.debezium.time.ZonedTimestamp":         {sqlType: "timestamptz"},
	"io.debezium.time.ZonedTime":              {sqlType: "timetz"},
	"io.debezium.time.Interval":               {sqlType: "interval"},
	"io.debezium.data.VariableScaleDecimal":   {sqlType: "numeric"},
	"io.debezium.data.Uuid":                   {sqlType: "uuid"},
	"io.debezium.data.Json":                   {binding.Encoding{Strings: binding.JSONText}, "jsonb"},
	"bytes":                                   {binding.Encoding{Strings: binding.Base64}, "bytea"},
	"string":                                  {binding.Encoding{Strings: binding.JSONText}, "text"},
	"int8":                                    {sqlType: "smallint"},
	"int16":                                   {sqlType: "smallint"},
	"int32":                                   {sqlType: "integer"},
	"int64":                                   {sqlType: "bigint"},
	"float":                                   {sqlType: "real"},
	"double":                                  {sqlType: "double precision"},
}

func (s *connectSchema) field() field {
	if s.Items != nil {
		element := s.Items.field()
		if element.sqlType != "" {
			element.sqlType += "[]"
		}
		return element
	}
	if s.Name == "org.apache.kafka.connect.data.Decimal" {
		scale, err := strconv.ParseInt(s.Parameters["scale"], 10, 16)
		if err != nil {
			return field{binding.Encoding{Strings: binding.Undeclared}, "numeric"}
		}
		return field{binding.Encoding{Strings: binding.UnscaledDecimal, Scale: int(scale)}, "numeric"}
	}
	return cmp.Or(knownFields[s.Name], knownFields[s.Type])
}
