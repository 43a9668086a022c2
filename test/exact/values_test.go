package exact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

// sample is one value, as the field v of a message in each format that can hold it.
type sample struct {
	// column is the PostgreSQL type that holds it.
	column string
	// text is the value bare: its digits, its characters or its bytes.
	text   string
	bodies []body
}

type body struct {
	decoder settings
	data    []byte
}

func inJSON(value string) body {
	return body{settings{"format": "json"}, []byte(`{"v": ` + value + `}`)}
}

func inAvro(t *rapid.T, fieldType string, value any) body {
	schema := `{"type": "record", "name": "R", "fields": [{"name": "v", "type": ` + fieldType + `}]}`
	data, err := avro.MustParse(schema).Encode(map[string]any{"v": value})
	require.NoError(t, err)
	return body{settings{"format": "avro", "schema": schema}, data}
}

func inProtobuf(fieldType string, wireType protowire.Type, value []byte) body {
	schema := `syntax = "proto3"; message R { ` + fieldType + ` v = 1; }`
	return body{settings{"format": "protobuf", "schema": schema}, append(protowire.AppendTag(nil, 1, wireType), value...)}
}

func drawSample(t *rapid.T) sample {
	return rapid.SampledFrom([]func(*rapid.T) sample{drawInteger, drawDecimal, drawText, drawBytes}).Draw(t, "kind")(t)
}

func drawInteger(t *rapid.T) sample {
	n := int64(rapid.Uint64().Draw(t, "bits") * 0x9e3779b97f4a7c15) // Small draws become long numbers.
	text := strconv.FormatInt(n, 10)
	return sample{"bigint", text, []body{
		inJSON(text), inAvro(t, `"long"`, n), inProtobuf("int64", protowire.VarintType, protowire.AppendVarint(nil, uint64(n))),
	}}
}

func drawDecimal(t *rapid.T) sample {
	scale := rapid.IntRange(0, 20).Draw(t, "scale")
	number, _ := new(big.Rat).SetString(fmt.Sprintf("%se-%d", rapid.StringMatching(`-?[1-9][0-9]{14,37}`).Draw(t, "digits"), scale))
	text := number.FloatString(scale)
	return sample{"numeric", text, []body{
		inJSON(text), inAvro(t, fmt.Sprintf(`{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": %d}`, scale), number),
	}}
}

func drawText(t *rapid.T) sample {
	text := rapid.String().Draw(t, "text")
	quoted, err := json.Marshal(text)
	require.NoError(t, err)
	return sample{"text", text, []body{
		inJSON(string(quoted)), inAvro(t, `"string"`, text), inProtobuf("string", protowire.BytesType, protowire.AppendString(nil, text)),
	}}
}

func drawBytes(t *rapid.T) sample {
	data := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")...)
	return sample{"bytea", string(data), []body{
		inAvro(t, `"bytes"`, data), inProtobuf("bytes", protowire.BytesType, protowire.AppendBytes(nil, data)),
	}}
}

// fromJSON gives a value of this sample's kind bare.
func (s sample) fromJSON(t *rapid.T, value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	if s.column == "bytea" {
		data, err := base64.StdEncoding.DecodeString(text)
		require.NoError(t, err)
		return string(data)
	}
	return text
}
