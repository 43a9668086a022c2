package rabbitmq

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/message"
)

// A field is a value in an AMQP table or list: a letter for its type, and then
// its bytes. Header.Typed holds the whole field, or one of these marks where
// Header.Value is exact already. Dead letters store it, so it must not change.
const (
	typedBytes    = "x"
	typedListItem = "A"
)

const (
	// headerUnreadable holds the rest of a table from a field of an unknown type on.
	headerUnreadable = "amqp-unreadable-headers"
	// maxDepth is how deeply tables and lists may nest for the client library.
	maxDepth = 32
	// lastSecond ends the year 9999. A later timestamp is usually in milliseconds.
	lastSecond = 253402300799
)

// field takes one field from the cursor, without looking inside it.
func (c *cursor) field() (field []byte, ok bool) {
	start := c.rest
	switch c.number(1) {
	case 'V':
	case 't', 'b', 'B':
		c.take(1)
	case 's', 'u':
		c.take(2)
	case 'I', 'i', 'f':
		c.take(4)
	case 'D':
		c.take(5)
	case 'l', 'L', 'd', 'T':
		c.take(8)
	case 'S', 'x', 'A', 'F':
		c.longString()
	default:
		return nil, false
	}
	size := len(start) - len(c.rest)
	return start[:size:size], !c.truncated
}

// content returns what follows the type and the length in a string, list or table.
func content(field []byte) []byte { return field[1+4:] }

// readHeaders returns a table's entries, sorted by name.
func readHeaders(table []byte) (headers []message.Header) {
	for c := (cursor{rest: table}); len(c.rest) > 0; {
		rest, name := c.rest, string(c.shortString())
		field, ok := c.field()
		if !ok {
			headers = append(headers, message.Header{Name: headerUnreadable, Value: rest})
			break
		}
		headers = appendHeader(headers, name, field)
	}
	slices.SortStableFunc(headers, func(a, b message.Header) int { return strings.Compare(a.Name, b.Name) })
	return headers
}

// appendHeader turns a list of strings into a repeated header.
func appendHeader(headers []message.Header, name string, field []byte) []message.Header {
	switch field[0] {
	case 'S':
		return append(headers, message.Header{Name: name, Value: content(field)})
	case 'x':
		return append(headers, message.Header{Name: name, Value: content(field), Typed: typedBytes})
	}
	value, ok := (&cursor{rest: field}).value(0)
	if !ok {
		return append(headers, message.Header{Name: name, Value: field, Typed: string(field)})
	}
	if list, _ := value.([]any); len(list) > 0 && !slices.ContainsFunc(list, notText) {
		for _, item := range list {
			headers = append(headers, message.Header{Name: name, Value: []byte(item.(string)), Typed: typedListItem})
		}
		return headers
	}
	return append(headers, message.Header{Name: name, Value: toText(value), Typed: string(field)})
}

func notText(value any) bool {
	_, ok := value.(string)
	return !ok
}

// value takes one field, and returns it in the type that the client library writes it from.
func (c *cursor) value(depth int) (value any, ok bool) {
	field, ok := c.field()
	if !ok {
		return nil, false
	}
	switch field[0] {
	case 'S':
		return string(content(field)), true
	case 'x':
		return content(field), true
	case 'A', 'F':
		return readNested(field, depth+1)
	}
	bits := (&cursor{rest: field[1:]}).number(uint64(len(field) - 1))
	switch field[0] {
	case 't':
		value = bits != 0
	case 'b':
		value = int8(bits)
	case 'B':
		value = uint8(bits)
	case 's':
		value = int16(bits)
	case 'u':
		value = uint16(bits)
	case 'I':
		value = int32(bits)
	case 'i':
		value = uint32(bits)
	case 'l', 'L':
		// RabbitMQ takes both as signed.
		value = int64(bits)
	case 'f':
		value = math.Float32frombits(uint32(bits))
	case 'd':
		value = math.Float64frombits(bits)
	case 'D':
		value = amqp.Decimal{Scale: uint8(bits >> 32), Value: int32(bits)}
	case 'T':
		value = time.Unix(int64(bits), 0)
	}
	return value, true
}

func readNested(field []byte, depth int) (value any, ok bool) {
	c := cursor{rest: content(field)}
	ok = depth <= maxDepth
	if field[0] == 'A' {
		list := []any{}
		for ok && len(c.rest) > 0 {
			value, ok = c.value(depth)
			list = append(list, value)
		}
		return list, ok
	}
	table := amqp.Table{}
	for ok && len(c.rest) > 0 {
		name := string(c.shortString())
		table[name], ok = c.value(depth)
	}
	return table, ok
}

// toText gives a value as JSON, but without quotes around a time or a NaN.
func toText(value any) []byte {
	value = forJSON(value)
	if text, ok := value.(string); ok {
		return []byte(text)
	}
	// forJSON leaves nothing that JSON cannot hold.
	text, _ := json.Marshal(value)
	return text
}

// forJSON replaces, in place, the values that encoding/json would change or refuse.
func forJSON(value any) any {
	switch value := value.(type) {
	case string:
		if !utf8.ValidString(value) {
			return []byte(value)
		}
	case float32:
		return finiteOrNamed(value)
	case float64:
		return finiteOrNamed(value)
	case amqp.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(value.Scale)), nil)
		return json.Number(new(big.Rat).SetFrac(big.NewInt(int64(value.Value)), unit).FloatString(int(value.Scale)))
	case time.Time:
		if seconds := uint64(value.Unix()); seconds > lastSecond {
			return json.Number(strconv.FormatUint(seconds, 10))
		}
		return value.UTC().Format(time.RFC3339)
	case []any:
		for i, item := range value {
			value[i] = forJSON(item)
		}
	case amqp.Table:
		for name, item := range value {
			value[name] = forJSON(item)
		}
	}
	return value
}

func finiteOrNamed[F float32 | float64](number F) any {
	switch wide := float64(number); {
	case math.IsNaN(wide):
		return "NaN"
	case math.IsInf(wide, 1):
		return "Infinity"
	case math.IsInf(wide, -1):
		return "-Infinity"
	}
	return number
}

// headerValue reverses appendHeader. It fails only for a field that could not be read.
func headerValue(header message.Header) (value any, ok bool) {
	switch header.Typed {
	case "", typedListItem:
		return string(header.Value), true
	case typedBytes:
		return header.Value, true
	}
	return (&cursor{rest: []byte(header.Typed)}).value(0)
}
