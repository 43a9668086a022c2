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
