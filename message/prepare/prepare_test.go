package prepare_test

import (
	"bytes"
	"compress/gzip"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/decoders"
	"subfleet/message/expression"
	"subfleet/message/prepare"
)

func decoder(t *testing.T, settings string) decoders.Decoder {
	var config decoders.Config
	require.NoError(t, setting.Decode([]byte(settings), &config))
	opened, err := config.Open(new(net.Dialer).DialContext)
	require.NoError(t, err)
	return opened
}

func program(t *testing.T, text string, gives expression.Type) *expression.Program {
	compiled, err := expression.Compile(text, gives)
	require.NoError(t, err)
	return compiled
}

func apply(t *testing.T, steps prepare.Steps, msg message.Message) (*message.Decoded, prepare.Result) {
	decoded := &message.Decoded{Message: msg}
	result, err := steps.Apply(t.Context(), decoded, new(expression.Input))
	require.NoError(t, err)
	return decoded, result
}

// zipped is so many copies of data, which takes no more time than one.
func zipped(t *testing.T, data []byte, copies int) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(data)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return bytes.Repeat(out.Bytes(), copies)
}

func TestATombstoneIsKeyedByItsDecodedKey(t *testing.T) {
	for settings, key := range map[string]string{
		`{"format": "avro", "schema": "long"}`: "\x0e", `{"format": "json"}`: " 7", `{"format": "text", "charset": "UTF-16BE"}`: "\x007", `{}`: "7",
	} {
		steps := prepare.Steps{
			MaxBytes: 100, Decoder: decoder(t, `{"format": "json"}`), KeyDecoder: decoder(t, settings), Key: program(t, "jsonKey", expression.Key),
		}
		decoded, result := apply(t, steps, message.Message{Key: []byte(key)})
		assert.Equal(t, prepare.Result{Key: "7"}, result, settings)
		assert.Nil(t, decoded.Payload)
		assert.Equal(t, key, string(decoded.Key))
		_, result = apply(t, steps, message.Message{})
		assert.Equal(t, prepare.Result{}, result, "a message without a key")
	}
}

func TestEachStepNamesItsRefusal(t *testing.T) {
	json := decoder(t, `{"format": "json"}`)
	steps := prepare.Steps{
		MaxBytes: 100, Decoder: json, KeyDecoder: json, Filter: program(t, "json.keep", expression.Bool), Key: program(t, "json.id", expression.Key),
	}
	for _, c := range []struct {
		cause string
		msg   message.Message
	}{
		{"message too large", message.Message{Body: make([]byte, 101)}},
		{"message too large", message.Message{Body: zipped(t, make([]byte, 101), 1), ContentEncoding: "gzip"}},
		{"cannot be decoded", message.Message{Body: []byte("{")}},
		{"its key cannot be decoded", message.Message{Body: []byte("{}"), Key: []byte("{")}},
		{"delivery.filter failed", message.Message{Body: []byte("{}")}},
		{"delivery.key failed", message.Message{Body: []byte(`{"keep": true}`)}},
	} {
		_, result := apply(t, steps, c.msg)
		require.NotNil(t, result.Refusal, c.cause)
		assert.Equal(t, c.cause, result.Refusal.Cause)
	}
	_, result := apply(t, steps, message.Message{Body: []byte(`{"keep": false}`)})
	assert.Equal(t, prepare.Result{Filtered: true}, result)
}

func TestACompressedBodyIsInflatedForADecoderAndElseLabelled(t *testing.T) {
	msg := message.Message{Body: zipped(t, []byte("[1]"), 1), ContentEncoding: "gzip"}
	decoded, _ := apply(t, prepare.Steps{MaxBytes: 100}, msg)
	assert.Equal(t, msg.Body, decoded.Payload)
	assert.Equal(t, "gzip", decoded.PayloadEncoding())

	decoded, _ = apply(t, prepare.Steps{MaxBytes: 100, Decoder: decoder(t, `{"format": "json"}`)}, msg)
	assert.Equal(t, "[1]", string(decoded.Payload))
	assert.Empty(t, decoded.PayloadEncoding())
	assert.Equal(t, msg, decoded.Message, "a dead letter keeps what came")
}
