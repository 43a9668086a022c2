package decoders_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/decoders"
	"subfleet/message/expression"
	"subfleet/message/jsonscan"
)

func avroLong(n int64) string { return string(binary.AppendVarint(nil, n)) }

func TestAvroValuesAreTrueOrRefused(t *testing.T) {
	const twins = `[{"type": "record", "name": "a.Made", "fields": [{"name": "id", "type": "int"}]},
		{"type": "record", "name": "a.Gone", "fields": [{"name": "id", "type": "int"}]}]`
	for _, c := range []struct{ schema, body, want string }{
		{twins, "\x02\x0e", `{"@type":"a.Gone","id":7}`},
		{`{"type": "int", "logicalType": "time-millis"}`, avroLong(30 * 3600e3), `"30:00:00"`},
		{`{"type": "long", "logicalType": "time-micros"}`, avroLong(-1_500_000), `"-00:00:01.5"`},
		{`{"type": "long", "logicalType": "local-timestamp-millis"}`, avroLong(1700000000123), `"2023-11-14T22:13:20.123"`},
		{`{"type": "long", "logicalType": "timestamp-nanos"}`, avroLong(-1), `"1969-12-31T23:59:59.999999999Z"`},
		{`{"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}`, "\x04\x03\xe8", `10.00`},
		{`{"type": "bytes", "connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "-2"}}`, "\x02\x07", `7e2`},
		{`{"type": "map", "values": "int"}`, "\x06\x02b\x02\x02a\x04\x02b\x06\x00", `{"a":2,"b":3}`},
	} {
		assert.Equal(t, c.want, decode(t, open(t, direct, object{"format": "avro", "schema": c.schema}), c.body))
	}
	for _, c := range []struct{ schema, body, want string }{
		{`"int"`, avroLong(1 << 31), "too large for an int"},
		{twins, "\x04", "the index 2, and there are 2 branches"},
		{twins, "\x00", "field id: the data ends too soon"},
		{`"string"`, "\x02\xff", "not UTF-8"},
		{`"long"`, "\xc3\x01fingerpr\x02", "the fingerprint of another schema"},
		{`{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]}`, "", "nested more than 256 deep"},
	} {
		refuse(t, open(t, direct, object{"format": "avro", "schema": c.schema}), c.body, c.want)
	}
}

func TestAvroMarksFollowTheirValuesIntoOrder(t *testing.T) {
	decoder := open(t, direct, object{"format": "avro", "schema": `{"type": "record", "name": "R", "fields": [
		{"name": "z", "type": {"type": "map", "values": ["bytes", "string"]}},
		{"name": "at", "type": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}}]}`})
	out, err := decoder.Decode(t.Context(), input([]byte("\x04\x02b\x00\x02\xff\x02a\x02\x02x\x00\x0e")))
	require.NoError(t, err)
	var in expression.Input
	in.Reset(&message.Decoded{Payload: out.Data, PayloadMarks: out.Marks})
	whole, err := in.JSON()
	require.NoError(t, err)
	at, _ := whole.Member("at")
	assert.Equal(t, "1µs", at.Unit().String())
	kinds := map[string]expression.Kind{}
	byName, _ := whole.Member("z")
	for name, value := range byName.Members() {
		kinds[name] = value.Kind()
	}
	assert.Equal(t, map[string]expression.Kind{"a": expression.KindString, "b": expression.KindBytes}, kinds)
}

// assertMarksFit checks that the output is JSON, with each mark on a value of its kind.
func assertMarksFit(t require.TestingT, out decoders.Output) {
	require.NoError(t, jsonscan.Check(out.Data))
	for i, mark := range out.Marks {
		require.True(t, i == 0 || mark.At > out.Marks[i-1].At)
		switch value := jsonscan.ValueAt(out.Data, int(mark.At)).Of(out.Data); mark.Meaning {
		case message.Base64:
			_, err := base64.StdEncoding.DecodeString(jsonscan.Unquote(value))
			require.NoError(t, err)
		case message.Digits:
			require.Regexp(t, `^"-?\d+"$`, string(value))
		default:
			require.Regexp(t, `^-?\d+$`, string(value))
		}
	}
}

func FuzzAvro(f *testing.F) {
	f.Add(everyType, everyValue(f))
	f.Add(`{"type": "array", "items": ["null", {"type": "map", "values": "bytes"}]}`, []byte("\x02\x02\x02\x02a\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		settings, _ := json.Marshal(object{"format": "avro", "schema": schema})
		var config decoders.Config
		if setting.Decode(settings, &config) != nil || data == nil {
			return
		}
		decoder, err := config.Open(direct)
		require.NoError(t, err)
		if out, err := decoder.Decode(t.Context(), decoders.Input{Data: data, MaxBytes: 10_000}); err == nil {
			assertMarksFit(t, out)
		}
	})
}

func TestASchemaMayHaveCommentsAsInJava(t *testing.T) {
	schema := "/* A \"licence.\r\n */\r\n" + `{"type": "enum", "name": "E", // The first.
		"symbols": ["a\"//b/*c*/"]} // The last.`
	assert.Equal(t, `"a\"//b/*c*/"`, decode(t, open(t, direct, object{"format": "avro", "schema": schema}), "\x00"))
}
