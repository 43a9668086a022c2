package decoders

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

var inflaters = map[string]func(data []byte, maxBytes int) ([]byte, error){
	"gzip": inflateGzip, "x-gzip": inflateGzip, "zstd": inflateZstd, "deflate": inflateZlib,
}

// otherCompressions cannot be inflated here. Their bytes could pass for text or for Avro.
var otherCompressions = []string{"br", "brotli", "bzip2", "compress", "x-compress", "lz4", "lzma", "snappy", "xz", "zip"}

// maxLayers bounds the work, since each layer may inflate to the whole limit.
const maxLayers = 3

// inflate undoes the compressions that the message declares or, if it declares
// none, the one that the settings name.
func inflate(in Input, configured string) ([]byte, error) {
	layers, err := compressionsIn(in.Encoding)
	if err != nil {
		return nil, err
	}
	if len(layers) == 0 && configured != "" {
		layers = []string{configured}
	}
	data := in.Data
	for _, name := range slices.Backward(layers) {
		if data, err = inflaters[name](data, in.MaxBytes); err != nil {
			return nil, fmt.Errorf("it cannot be inflated: %w", err)
		}
	}
	return data, nil
}

// compressionsIn lists those of a content encoding, in the order in which they
// were applied. It passes over other words: many AMQP producers put a character
// set there, and Spring writes "gzip, UTF-8".
func compressionsIn(encoding string) (names []string, _ error) {
	for name := range strings.FieldsFuncSeq(strings.ToLower(encoding), func(r rune) bool { return strings.ContainsRune(",:; \t", r) }) {
		switch {
		case slices.Contains(otherCompressions, name):
			return nil, fmt.Errorf("it is compressed with %s, and only gzip, zstd and deflate can be inflated", name)
		case inflaters[name] == nil:
		case len(names) == maxLayers:
			return nil, fmt.Errorf("it is compressed more than %d times", maxLayers)
		default:
			names = append(names, name)
		}
	}
	return names, nil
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
	maxWindow := uint64(max(maxBytes, usualWindow))
	var frame zstd.Header
	if frame.Decode(data) == nil && frame.WindowSize > maxWindow && frame.FrameContentSize <= uint64(maxBytes) {
		return nil, fmt.Errorf("zstd wrote it with a window of %d bytes; raise delivery.maxMessageBytes to that, or compress with a level up to 19 and without --long", frame.WindowSize)
	}
	err := reader.ResetWithOptions(bytes.NewReader(data), zstd.WithDecoderMaxMemory(maxWindow))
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
