package decoders_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/decoders"
)

// exactly parses JSON without rounding its numbers.
func exactly(t *testing.T, text []byte) (value any) {
	t.Helper()
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	require.NoError(t, reader.Decode(&value))
	return value
}

func TestAvroIsReadAsJavaReadsIt(t *testing.T) {
	lines, err := os.ReadFile("testdata/java-avro.jsonl")
	require.NoError(t, err)
	require.NotEmpty(t, lines)
	for line := range bytes.Lines(lines) {
		var sample struct {
			Schema string
			Values []struct {
				Data []byte
				Read json.RawMessage
			}
		}
		require.NoError(t, json.Unmarshal(line, &sample))
		decoder := open(t, direct, object{"format": "avro", "schema": sample.Schema})
		for _, value := range sample.Values {
			assert.Equal(t, exactly(t, value.Read), exactly(t, []byte(decode(t, decoder, string(value.Data)))), sample.Schema)
		}
	}
}

func TestWhatConfluentsSerializersWriteIsRead(t *testing.T) {
	text, err := os.ReadFile("testdata/confluent.json")
	require.NoError(t, err)
	var recorded struct {
		Replies map[string]json.RawMessage
		Cases   []struct {
			Name, Format string
			IsKey        bool
			Data         []byte
			Headers      []message.Header
			Want         json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(text, &recorded))
	require.NotEmpty(t, recorded.Cases)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(recorded.Replies[r.URL.EscapedPath()])
	}))
	defer registry.Close()
	for _, c := range recorded.Cases {
		decoder := open(t, direct, object{"format": c.Format, "registry": object{"url": registry.URL}})
		out, err := decoder.Decode(t.Context(), decoders.Input{Data: c.Data, IsKey: c.IsKey, Headers: c.Headers, MaxBytes: 1000})
		require.NoError(t, err, c.Name)
		assert.Equal(t, exactly(t, c.Want), exactly(t, out.Data), c.Name)
	}
}
