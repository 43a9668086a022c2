package decoders

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"subfleet/message/jsonscan"
)

// fixedSchema decodes bodies that are one Avro value and nothing else.
type fixedSchema struct {
	schema *avro.Schema
}

func newAvro(written json.RawMessage) (*fixedSchema, error) {
	schema, err := parseSchema(written)
	return &fixedSchema{schema}, err
}

// parseSchema takes a schema, or a string that holds one's text.
func parseSchema(written json.RawMessage) (*avro.Schema, error) {
	var text string
	if json.Unmarshal(written, &text) == nil && strings.ContainsAny(text, `{["`) {
		written = jsonscan.TrimBOM([]byte(text))
	}
	schema, err := avro.Parse(string(written))
	if err != nil {
		return nil, fmt.Errorf("is not an Avro schema: %w", err)
	}
	return schema, nil
}

func (f *fixedSchema) Decode(ctx context.Context, in Input) (Output, error) {
	data, err := f.decode(ctx, in.Data)
	return Output{Data: data, Type: JSONType}, err
}

func (f *fixedSchema) decode(_ context.Context, body []byte) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	payload, err := avroToJSON(f.schema, body)
	if err != nil && len(body) >= frameSize && bytes.HasPrefix(body, []byte{0, 0}) {
		err = fmt.Errorf("%w; if it was written for a schema registry, set decoder.registry", err)
	}
	return payload, err
}

func (*fixedSchema) Close() {}

func avroToJSON(schema *avro.Schema, data []byte) ([]byte, error) {
	var value any
	rest, err := schema.Decode(data, &value, avro.AliasInput())
	if err != nil {
		return nil, fmt.Errorf("the body does not fit its Avro schema: %w", err)
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("the body does not fit its Avro schema: %d bytes are left over", len(rest))
	}
	return appendJSON(make([]byte, 0, len(data)+len(data)/2+64), value)
}

// appendJSON writes plain JSON. Avro's own JSON encoding wraps unions, and
// writes bytes and decimals as strings of code points, which few handlers can read.
func appendJSON(dst []byte, value any) (_ []byte, err error) {
	switch v := value.(type) {
	case map[string]any:
		return appendObject(dst, v)
	case []any:
		dst = append(dst, '[')
		for i := 0; i < len(v) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = appendJSON(dst, v[i])
		}
		return append(dst, ']'), err
	case string:
		return appendString(dst, v)
	case avro.Duration:
		return fmt.Appendf(dst, `{"months":%d,"days":%d,"milliseconds":%d}`, v.Months, v.Days, v.Milliseconds), nil
	}
	return appendScalar(dst, value)
}

func appendScalar(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case int32:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	case float32:
		return appendFloat(dst, float64(v), 32), nil
	case float64:
		return appendFloat(dst, v, 64), nil
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return append(dst, v.FloatString(digits)...), nil
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"'), nil
	case [16]byte:
		return strconv.AppendQuote(dst, uuid.UUID(v).String()), nil
	case time.Time:
		return append(v.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), nil
	case time.Duration:
		return time.Time{}.Add(v).AppendFormat(dst, `"15:04:05.999999"`), nil
	}
	return nil, fmt.Errorf("the Avro value has the unexpected type %T", value)
}

func appendObject(dst []byte, members map[string]any) (_ []byte, err error) {
	// Sorted, so that a message is the same on every attempt.
	names := slices.AppendSeq(make([]string, 0, len(members)), maps.Keys(members))
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = appendString(dst, name); err != nil {
			return nil, err
		}
		if dst, err = appendJSON(append(dst, ':'), members[name]); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendString(dst []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the body holds an Avro string that is not UTF-8")
	}
	return jsonscan.AppendString(dst, []byte(text)), nil
}

func appendFloat(dst []byte, number float64, bits int) []byte {
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		return append(dst, `"NaN"`...)
	case math.IsInf(number, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(number, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, number, 'e', -1, bits)
	}
	// The point keeps a whole number a double for expressions, whose
	// arithmetic does not mix it with integers.
	if dst = strconv.AppendFloat(dst, number, 'f', -1, bits); number == math.Trunc(number) {
		dst = append(dst, ".0"...)
	}
	return dst
}
