package decoders

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// inflate undoes the compression that the message declares or, if it declares
// none, the one that the settings name.
func inflate(in Input, configured string) ([]byte, error) {
	inflater := inflaterFor(in.Encoding)
	if inflater == nil {
		inflater = inflaterFor(configured)
	}
	if inflater == nil {
		return in.Data, nil
	}
	data, err := inflater(in.Data, in.MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("it cannot be inflated: %w", err)
	}
	return data, nil
}

// inflaterFor returns nil for an encoding that is no compression: many AMQP
// producers put a character set there, and Spring writes "gzip, UTF-8".
func inflaterFor(encoding string) func(data []byte, maxBytes int) ([]byte, error) {
	if end := strings.IndexAny(encoding, ",: "); end >= 0 {
		encoding = encoding[:end]
	}
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		return inflateGzip
	case "zstd":
		return inflateZstd
	case "deflate":
		return inflateZlib
	}
	return nil
}

// Readers are kept, since making one costs more than inflating a small message.
var gzipReaders, zstdReaders sync.Pool

func inflateGzip(data []byte, maxBytes int) ([]byte, error) {
	reader, kept := gzipReaders.Get().(*gzip.Reader)
	if !kept {
		reader = new(gzip.Reader)
	}
	defer gzipReaders.Put(reader)
	if err := reader.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return readAtMost(reader, maxBytes)
}

func inflateZlib(data []byte, maxBytes int) ([]byte, error) {
	reader, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return readAtMost(reader, maxBytes)
}

// usualWindow is the most that zstd's levels up to 19 declare, even for a few bytes.
const usualWindow = 8 << 20

func inflateZstd(data []byte, maxBytes int) ([]byte, error) {
	reader, kept := zstdReaders.Get().(*zstd.Decoder)
	if !kept {
		reader, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // The option is valid.
	}
	defer zstdReaders.Put(reader)
	// A frame declares its window, which the reader allocates before any output.
	err := reader.ResetWithOptions(bytes.NewReader(data), zstd.WithDecoderMaxMemory(uint64(max(maxBytes, usualWindow))))
	if err == nil {
		data, err = readAtMost(reader, maxBytes)
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, ErrTooLarge
	}
	return data, err
}

func readAtMost(reader io.Reader, maxBytes int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, int64(maxBytes)+1))
	if len(data) > maxBytes {
		return nil, ErrTooLarge
	}
	return data, err
}
