package sqlhandler

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"subfleet/message/jsonscan"
)

// form is how the value of a parameter is written.
type form uint8

const (
	// asText leaves the reading to PostgreSQL, so every type works, and a bad
	// value fails as it would in psql.
	asText form = iota
	asBytea
	asArray
	asJSONArray
)

func formOf(types *pgtype.Map, oid uint32) form {
	switch oid {
	case pgtype.ByteaOID:
		return asBytea
	case pgtype.JSONArrayOID, pgtype.JSONBArrayOID:
		return asJSONArray
	}
	if known, ok := types.TypeForOID(oid); ok {
		if _, isArray := known.Codec.(*pgtype.ArrayCodec); isArray {
			return asArray
		}
	}
	return asText
}

// encode writes what an expression gave in PostgreSQL's text format; nil is NULL.
func encode(value any, as form) []byte {
	text := plainText(value)
	_, isJSON := value.(json.RawMessage)
	switch {
	case value == nil:
		return nil
	case as == asBytea:
		return hex.AppendEncode([]byte(`\x`), text)
	case as != asText && isJSON && text[0] == '[':
		return appendArray(nil, text, as)
	case text == nil:
		return []byte{}
	}
	return text
}

func plainText(value any) []byte {
	switch v := value.(type) {
	case string:
		return []byte(v)
	case []byte:
		return v
	case json.RawMessage:
		return v
	case int64:
		return strconv.AppendInt(nil, v, 10)
	case float64:
		return strconv.AppendFloat(nil, v, 'f', -1, 64)
	case time.Time:
		return v.UTC().AppendFormat(nil, time.RFC3339Nano)
	case time.Duration:
		return fmt.Appendf(nil, "%d microseconds", v.Microseconds())
	}
	return fmt.Append(nil, value)
}

// appendArray turns a JSON array into an array literal.
func appendArray(dst, array []byte, as form) []byte {
	parts, _ := jsonscan.Split(array, nil) // An expression gives valid JSON.
	dst = append(dst, '{')
	for i, part := range parts {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch element := part.Value.Of(array); {
		case element[0] == 'n':
			dst = append(dst, "NULL"...)
		case element[0] == '[' && as == asArray:
			dst = appendArray(dst, element, as)
		case element[0] == '"' && as == asArray:
			dst = appendElement(dst, []byte(jsonscan.Unquote(element)))
		default:
			dst = appendElement(dst, element)
		}
	}
	return append(dst, '}')
}

func appendElement(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
