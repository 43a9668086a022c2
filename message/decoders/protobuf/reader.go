package protobuf

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"subfleet/message"
	"subfleet/message/decoders/jsonout"
)

type reader struct {
	*jsonout.Writer
	// slots and runs are stacks, with a part for each message that is open.
	slots []slot
	runs  []run
	// spare is how many more bytes may go to fields that come in scattered parts.
	// Serializers write none such, and a hostile message could be all of them.
	spare int
	depth int
	// streaming means that messages are first taken to be as serializers write them.
	streaming bool
}

// maxDepth bounds the stack where messages open no object, as well-known types do.
const maxDepth = 1000

var readers = sync.Pool{New: func() any { return new(reader) }}

// maxKeptRuns keeps one hostile message from pinning its memory for good.
const maxKeptRuns = 4096

// WriteJSON reads data as one message.
func (m *Message) WriteJSON(out *jsonout.Writer, data []byte) {
	r := readers.Get().(*reader)
	spare := 2*len(data) + 1<<20
	r.Writer, r.spare, r.streaming = out, spare, true
	if r.message(m, data); !r.OK() {
		// A scan takes fields in any order, and else finds the fault.
		out.Restart()
		r.spare, r.streaming = spare, false
		r.message(m, data)
	}
	if r.Writer = nil; cap(r.runs) <= maxKeptRuns {
		readers.Put(r)
	}
}

// scanned calls write with a message's fields, unless it is malformed.
func (r *reader) scanned(m *Message, data []byte, write func(*reader, *Message, frame)) {
	slots, runs := len(r.slots), len(r.runs)
	if r.depth++; r.depth > maxDepth {
		r.Fail(fmt.Errorf("its messages are nested more than %d deep", maxDepth))
	}
	if found := r.scan(m, data); r.OK() {
		write(r, m, found)
	}
	r.depth--
	r.slots, r.runs = r.slots[:slots], r.runs[:runs]
}

func (r *reader) message(m *Message, data []byte) {
	switch {
	case m.special != nil:
		r.scanned(m, data, m.special)
	case !r.Open('{'):
	case m.streams && r.streaming && r.depth < maxDepth:
		r.depth++
		r.stream(m, data)
		r.depth--
		r.Close('}')
	default:
		r.scanned(m, data, (*reader).members)
		r.Close('}')
	}
}

func (r *reader) members(m *Message, found frame) {
	for i := range m.fields {
		f, s := &m.fields[i], &found.slots[i]
		if s.present {
			r.Raw(f.written)
			r.field(f, s, found.data)
			r.Comma()
		} else {
			r.absent(f)
		}
		if !r.OK() {
			r.FailedIn(string(f.name))
			return
		}
	}
}

// absent writes a field that cannot tell absent from zero as zero. Left out,
// it would fail a filter, and leave the old value in a table.
func (r *reader) absent(f *field) {
	if !f.hasPresence {
		r.Raw(f.written)
		r.field(f, &slot{}, nil)
		r.Comma()
	} else if f.required {
		r.Fail(errors.New("it is required, and absent"))
	}
}

func (r *reader) field(f *field, s *slot, data []byte) {
	switch {
	case f.isMap:
		r.Open('{')
		members := r.BeginMembers()
		r.each(f, s, data, func(entry wireValue) { r.scanned(f.message, entry.data, (*reader).mapEntry) })
		r.EndMembers(members)
		r.Close('}')
	case f.repeated:
		r.Open('[')
		r.each(f, s, data, func(value wireValue) {
			r.value(f, value)
			r.Comma()
		})
		r.Close(']')
	case s.present:
		r.value(f, s.last)
	default:
		r.value(f, wireValue{number: f.absent})
	}
}

func (r *reader) mapEntry(entry *Message, found frame) {
	member := r.BeginMember()
	if key := &entry.fields[0]; key.kind == protoreflect.StringKind {
		r.String(found.slots[0].last.data)
	} else {
		r.Raw(`"`)
		r.integer(key.kind, found.slots[0].last.number)
		r.Raw(`"`)
	}
	r.Raw(":")
	r.field(&entry.fields[1], &found.slots[1], found.data)
	r.EndMember(member)
}

func (r *reader) value(f *field, value wireValue) {
	switch f.kind {
	case protoreflect.StringKind:
		r.String(value.data)
	case protoreflect.BytesKind:
		r.Bytes(value.data)
	case protoreflect.MessageKind, protoreflect.GroupKind:
		r.message(f.message, value.data)
	case protoreflect.DoubleKind:
		r.Float(math.Float64frombits(value.number), 64)
	case protoreflect.FloatKind:
		r.Float(float64(math.Float32frombits(uint32(value.number))), 32)
	case protoreflect.EnumKind:
		if symbol, named := f.symbols[r.int32(value.number)]; named {
			r.Raw(symbol)
		} else if f.symbols[0] == "null" {
			r.Fail(fmt.Errorf("a google.protobuf.NullValue is %d", int64(value.number)))
		} else {
			r.Int(int64(value.number))
		}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		r.Mark(message.Digits)
		r.Raw(`"`)
		r.integer(f.kind, value.number)
		r.Raw(`"`)
	default:
		r.integer(f.kind, value.number)
	}
}

// integer writes an integer or a bool, without quotes.
func (r *reader) integer(kind protoreflect.Kind, bits uint64) {
	if (kind == protoreflect.Uint32Kind || kind == protoreflect.Sint32Kind) && bits > math.MaxUint32 {
		r.Fail(fmt.Errorf("a value is too large for %s", kind))
	}
	switch kind {
	case protoreflect.BoolKind:
		r.Text = strconv.AppendBool(r.Text, bits != 0)
	case protoreflect.Int32Kind:
		r.Int(int64(r.int32(bits)))
	case protoreflect.Sfixed32Kind:
		r.Int(int64(int32(bits)))
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		r.Int(protowire.DecodeZigZag(bits))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		r.Int(int64(bits))
	default:
		r.Text = strconv.AppendUint(r.Text, bits, 10)
	}
}

// int32 refuses what a writer with a wider field wrote, which libraries wrap round.
func (r *reader) int32(bits uint64) int32 {
	if int64(bits) != int64(int32(bits)) {
		r.Fail(fmt.Errorf("%d is too large for int32", int64(bits)))
	}
	return int32(bits)
}
