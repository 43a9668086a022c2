package decoders_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"math"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
	"subfleet/message/decoders"
)

type object = map[string]any

var direct = egress.Dial(new(net.Dialer).DialContext)

func open(t testing.TB, dial egress.Dial, settings object) decoders.Decoder {
	t.Helper()
	text, err := json.Marshal(settings)
	require.NoError(t, err)
	var config decoders.Config
	require.NoError(t, setting.Decode(text, &config))
	decoder, err := config.Open(dial)
	require.NoError(t, err)
	if decoder != nil {
		t.Cleanup(decoder.Close)
		payload, err := decoder.Decode(t.Context(), decoders.Input{})
		require.NoError(t, err)
		require.Nil(t, payload.Data, "a null body stays null")
	}
	return decoder
}

func input(data []byte) decoders.Input { return decoders.Input{Data: data, MaxBytes: 16 << 20} }

func decode(t *testing.T, decoder decoders.Decoder, body string) string {
	t.Helper()
	payload, err := decoder.Decode(t.Context(), input([]byte(body)))
	require.NoError(t, err)
	require.NotNil(t, payload.Data)
	return string(payload.Data)
}

// refuse checks that the body itself gets the blame.
func refuse(t *testing.T, decoder decoders.Decoder, body, want string) {
	t.Helper()
	_, err := decoder.Decode(t.Context(), input([]byte(body)))
	assert.ErrorContains(t, err, want)
	assert.NotErrorIs(t, err, decoders.ErrUnavailable)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"charset": "UTF-8"}`:                              "charset: needs format text or json",
		`{"format": "text", "charset": "klingon"}`:          "not a known character set",
		`{"format": "avro"}`:                                "either schema or registry",
		`{"schema": "long"}`:                                "schema: needs format avro or protobuf",
		`{"format": "avro", "schema": {"type": "nothing"}}`: "schema: is not an Avro schema",
		`{"format": "avro", "registry": {"url": "r:8081"}}`: "registry.url: must begin",
	} {
		assert.ErrorContains(t, setting.Decode([]byte(text), new(decoders.Config)), want)
	}
	assert.Nil(t, open(t, direct, object{}))
}

func TestText(t *testing.T) {
	for charset, body := range map[string]string{
		"": "\xef\xbb\xbfé1", "latin1": "\xe91", "windows-1252": "\xe91", "UTF-16": "\xff\xfe\xe9\x001\x00", "IBM037": "\x51\xf1",
	} {
		decoder := open(t, direct, object{"format": "text", "charset": charset})
		assert.Equal(t, "é1", decode(t, decoder, body), charset)
		assert.Empty(t, decode(t, decoder, ""))
	}
	refuse(t, open(t, direct, object{"format": "text"}), "\xe9", "not UTF-8")
	refuse(t, open(t, direct, object{"format": "text", "charset": "UTF-16LE"}), "odd", "not text in the given charset")
}

func TestJSON(t *testing.T) {
	decoder := open(t, direct, object{"format": "json", "charset": "ISO-8859-1"})
	assert.Equal(t, `{"é": 9007199254740993}`, decode(t, decoder, " {\"\xe9\": 9007199254740993}\r\n"))
	refuse(t, decoder, `{"a":}`, "not JSON")
	refuse(t, decoder, ``, "not JSON")
}

const everyType = `{"type": "record", "name": "All", "fields": [
	{"name": "id", "type": "long"}, {"name": "note", "type": ["null", "string"]}, {"name": "none", "type": ["null", "int"]},
	{"name": "floats", "type": {"type": "array", "items": "double"}}, {"name": "single", "type": "float"},
	{"name": "tags", "type": {"type": "map", "values": "boolean"}}, {"name": "raw", "type": "bytes"},
	{"name": "hash", "type": {"type": "fixed", "name": "Hash", "size": 2}},
	{"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}},
	{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
	{"name": "uuid", "type": {"type": "fixed", "name": "UUID", "size": 16, "logicalType": "uuid"}},
	{"name": "term", "type": {"type": "fixed", "name": "Term", "size": 12, "logicalType": "duration"}},
	{"name": "opens", "type": {"type": "int", "logicalType": "time-millis"}},
	{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}`

func everyValue(t testing.TB) []byte {
	body, err := avro.MustParse(everyType).Encode(object{
		"id": int64(9007199254740993), "note": `"é"`, "none": nil, "floats": []float64{2, 1.5, 1e300, math.NaN()}, "single": float32(0.1),
		"tags": map[string]bool{"b": true}, "raw": []byte{0xff}, "hash": []byte{1, 2}, "state": "PAID",
		"price": big.NewRat(1234567890123456789, 100), "uuid": [16]byte{15: 1}, "term": avro.Duration{Months: 1},
		"opens": 9*time.Hour + time.Millisecond, "at": time.UnixMilli(1700000000123),
	})
	require.NoError(t, err)
	return body
}

func TestAvroGivesPlainJSON(t *testing.T) {
	body := string(everyValue(t))
	for _, schema := range []any{everyType, json.RawMessage(everyType)} {
		decoder := open(t, direct, object{"format": "avro", "schema": schema})
		assert.Equal(t, `{"id":9007199254740993,"note":"\"é\"","none":null,"floats":[2.0,1.5,1e+300,"NaN"],"single":0.1,"tags":{"b":true},`+
			`"raw":"/w==","hash":"AQI=","state":"PAID","price":12345678901234567.89,"uuid":"00000000-0000-0000-0000-000000000001",`+
			`"term":{"months":1,"days":0,"milliseconds":0},"opens":"09:00:00.001","at":"2023-11-14T22:13:20.123Z"}`,
			decode(t, decoder, body))
		refuse(t, decoder, body[:20], "does not fit")
		refuse(t, decoder, body+"x", "left over")
	}
	long := open(t, direct, object{"format": "avro", "schema": "long"})
	assert.Equal(t, "-2", decode(t, long, "\x03"))
	refuse(t, long, "\x00\x00\x00\x00\x01\x03", "set registry")
	refuse(t, open(t, direct, object{"format": "avro", "schema": object{"type": "array", "items": "null"}}), "\xfe\xff\xff\xff\xff\x0f\x00", "too large")
}

func TestAMapKeepsItsOrderAndTheLastValueOfAKey(t *testing.T) {
	inAvro := open(t, direct, object{"format": "avro", "schema": object{"type": "map", "values": "int"}})
	assert.Equal(t, `{"c":1,"a":2,"b":3}`, decode(t, inAvro, "\x06\x02c\x02\x02a\x04\x02b\x06\x00"))
	assert.Equal(t, `{"c":1,"b":3,"a":4}`, decode(t, inAvro, "\x08\x02c\x02\x02a\x04\x02b\x06\x02a\x08\x00"))
	inProto := open(t, direct, object{"format": "protobuf", "schema": `syntax = "proto3"; message M { map<string, int32> m = 1; }`})
	assert.Equal(t, `{"m":{"b":1,"a":2}}`, decode(t, inProto, "\x0a\x05\x0a\x01b\x10\x01\x0a\x05\x0a\x01a\x10\x02"))
}

func TestRegistry(t *testing.T) {
	registry := srfake.New(srfake.WithAuth("Basic YXBwOnNlY3JldA=="))
	defer registry.Close()
	registry.SeedSchema("money", 1, 1, sr.Schema{Schema: `{"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}`})
	registry.SeedSchema("orders-value", 1, 2, sr.Schema{
		Schema:     `{"type": "record", "name": "Order", "fields": [{"name": "total", "type": "Money"}]}`,
		References: []sr.SchemaReference{{Name: "Money", Subject: "money", Version: 1}},
	})
	registry.SeedSchema("blobs-value", 1, 3, sr.Schema{Schema: `"bytes"`})
	registry.SeedSchema("other-value", 1, 4, sr.Schema{Schema: `{}`, Type: sr.TypeJSON})
	var down atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		registry.Handler().ServeHTTP(w, r)
	}))
	defer server.Close()
	trust := object{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	connect := func(dial egress.Dial, url, password string) decoders.Decoder {
		return open(t, dial, object{"format": "avro", "registry": object{"url": url, "username": "app", "password": password, "tls": trust}})
	}
	const order = "\x00\x00\x00\x00\x02\x0e"
	unavailable := func(decoder decoders.Decoder, want string) {
		_, err := decoder.Decode(t.Context(), input([]byte(order)))
		assert.ErrorIs(t, err, decoders.ErrUnavailable)
		assert.ErrorContains(t, err, want)
	}
	unavailable(connect(direct, server.URL, "wrong"), "answered 403")
	unavailable(connect(direct, server.URL+"/wrong", "secret"), "answered 404")
	refusing := egress.Dial(func(context.Context, string, string) (net.Conn, error) { return nil, io.ErrClosedPipe })
	unavailable(connect(refusing, server.URL, "secret"), io.ErrClosedPipe.Error())

	decoder := connect(direct, server.URL, "secret")
	down.Store(true)
	unavailable(decoder, "answered 503")
	down.Store(false)
	assert.JSONEq(t, `{"total":{"cents":7}}`, decode(t, decoder, order))
	assert.Equal(t, `"YWJj"`, decode(t, decoder, "\x00\x00\x00\x00\x03abc"))
	refuse(t, decoder, "\x00\x00\x00\x00\x04{}", "schema 4: it is JSON, not AVRO")
	refuse(t, decoder, "\x00\x00\x00\x00\x09x", "schema 9: the registry does not have it")
	refuse(t, decoder, "plain text", "does not begin with a zero byte")
	down.Store(true)
	assert.JSONEq(t, `{"total":{"cents":7}}`, decode(t, decoder, order), "the schema is cached")
}

func TestEveryFormatIsAValueOfTheSetting(t *testing.T) {
	var names []string
	for _, format := range decoders.Formats {
		names = append(names, format.Name)
	}
	assert.Equal(t, names, setting.ShapeOf(new(decoders.Config)).Fields[0].Enum)
}
