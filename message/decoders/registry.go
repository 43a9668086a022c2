package decoders

import (
	"context"
	"slices"
	"sync/atomic"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// Format is one value of the setting format.
type Format struct {
	Name string
	// Type is the media type of what it gives, or "" if that is as the message says.
	Type string
	// Settings names those that it takes besides format and compression.
	Settings []string
	// check is nil if the settings need no more than to be among those.
	check func(*Config) setting.Problems
	open  func(*Config, egress.Dial) (reader, error)
}

// Formats holds every format, in the order of the docs and of Config's enum.
var Formats = []Format{rawFormat, textFormat, jsonFormat, avroFormat, protobufFormat}

func findFormat(name string) (Format, bool) {
	i := slices.IndexFunc(Formats, func(f Format) bool { return f.Name == name })
	return Formats[max(i, 0)], i >= 0
}

// reader is the part of a Decoder that depends on the format.
type reader struct {
	// read is given data that is inflated and not nil. It leaves Output.Type empty.
	read func(ctx context.Context, in Input) (Output, error)
	// close is nil if there is nothing to close.
	close func()
}

var rawFormat = Format{
	Name: "raw",
	open: func(*Config, egress.Dial) (reader, error) {
		return reader{read: func(_ context.Context, in Input) (Output, error) { return Output{Data: in.Data}, nil }}, nil
	},
}

// decoder does what is the same for every format.
type decoder struct {
	reader                  atomic.Pointer[reader]
	outputType, compression string
}

func (d *decoder) Decode(ctx context.Context, in Input) (out Output, err error) {
	if in.Data != nil {
		if in.Data, err = inflate(in, d.compression); err != nil {
			return out, err
		}
		out, err = d.reader.Load().read(ctx, in)
	}
	if len(out.Data) > in.MaxBytes {
		return Output{}, ErrTooLarge
	}
	out.Type = d.outputType
	return out, err
}

func (d *decoder) Close() { d.reader.Load().release() }

func (r *reader) release() {
	if r.close != nil {
		r.close()
	}
}

// Replace makes one decoder of Config.Open read as another does, which then needs no
// Close. It does nothing for nil.
func Replace(running, with Decoder) {
	if d, isOpen := running.(*decoder); isOpen {
		d.reader.Swap(with.(*decoder).reader.Load()).release()
	}
}
