package decoders_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message/decoders"
)

func compress(t *testing.T, compression, text string) []byte {
	var out bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch compression {
	case "gzip":
		writer = gzip.NewWriter(&out)
	case "deflate":
		writer = zlib.NewWriter(&out)
	default:
		writer, err = zstd.NewWriter(&out)
		require.NoError(t, err)
	}
	_, err = io.WriteString(writer, text)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func TestCompressedDataIsInflatedWithinTheLimit(t *testing.T) {
	text := `"` + strings.Repeat("x", 200_000) + `"`
	for _, c := range []struct{ actual, declared, configured string }{
		{"gzip", "gzip", ""}, {"gzip", "gzip, UTF-8", ""}, {"deflate", "deflate", ""}, {"zstd", "ZSTD", "gzip"},
		{"gzip", "", "gzip"}, {"gzip", "gzip", "gzip"}, {"zstd", "utf-8", "zstd"},
	} {
		settings := object{"format": "json"}
		if c.configured != "" {
			settings["compression"] = c.configured
		}
		decoder := open(t, direct, settings)
		in := decoders.Input{Data: compress(t, c.actual, text), Encoding: c.declared, MaxBytes: len(text)}
		out, err := decoder.Decode(t.Context(), in)
		require.NoError(t, err, c)
		assert.Equal(t, text, string(out.Data), c)

		in.MaxBytes--
		_, err = decoder.Decode(t.Context(), in)
		assert.ErrorIs(t, err, decoders.ErrTooLarge, c)

		in.Data, in.MaxBytes = in.Data[:len(in.Data)-2], len(text)
		_, err = decoder.Decode(t.Context(), in)
		assert.ErrorContains(t, err, "cannot be inflated", c)
	}
	assert.Equal(t, "\xff", decode(t, open(t, direct, object{"compression": "gzip"}), string(compress(t, "gzip", "\xff"))))
}

func TestEveryDeclaredCompressionIsUndoneOrRefused(t *testing.T) {
	// Any bytes are text in this character set, so nothing but the label can tell.
	decoder := open(t, direct, object{"format": "text", "charset": "ISO-8859-1"})
	read := func(encoding string, data []byte) (string, error) {
		out, err := decoder.Decode(t.Context(), decoders.Input{Data: data, Encoding: encoding, MaxBytes: 1000})
		return string(out.Data), err
	}
	once := compress(t, "gzip", "tea")
	for encoding, data := range map[string][]byte{
		"identity, gzip": once, " gzip": once, "gzip:UTF-8": once, "gzip, zstd": compress(t, "zstd", string(once)), "binary": []byte("tea"),
	} {
		text, err := read(encoding, data)
		require.NoError(t, err, encoding)
		assert.Equal(t, "tea", text, encoding)
	}
	for encoding, want := range map[string]string{
		"br": "compressed with br", "snappy, gzip": "compressed with snappy", "zip:UTF-8": "compressed with zip",
		strings.Repeat("gzip,", 4): "more than 3 times",
	} {
		_, err := read(encoding, once)
		assert.ErrorContains(t, err, want, encoding)
	}
}

func TestALargeWindowIsNotTakenForALargeMessage(t *testing.T) {
	// zstd --long wrote these seven bytes with a window of 128 MiB.
	frame := []byte("\x28\xb5\x2f\xfd\x00\x88\x39\x00\x00" + `{"a":1}`)
	_, err := open(t, direct, object{"compression": "zstd"}).Decode(t.Context(), decoders.Input{Data: frame, MaxBytes: 1000})
	assert.ErrorContains(t, err, "window of 134217728 bytes")
	assert.NotErrorIs(t, err, decoders.ErrTooLarge)
}
