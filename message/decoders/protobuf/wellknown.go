package protobuf

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// specialOf returns the writer of a type that has a JSON form of its own. A
// schema may define a type of such a name itself, so its fields are counted.
func specialOf(m *Message, name protoreflect.FullName) func(*reader, *Message, frame) {
	var write func(*reader, *Message, frame)
	fields := 1
	switch strings.TrimPrefix(string(name), "google.protobuf") {
	case ".Timestamp":
		write, fields = (*reader).timestamp, 2
	case ".Duration":
		write, fields = (*reader).duration, 2
	case ".Any":
		write, fields = (*reader).any, 2
	case ".Value":
		write, fields = (*reader).dynamic, 6
	case ".FieldMask":
		write = (*reader).fieldMask
	case ".Struct", ".ListValue", ".BoolValue", ".StringValue", ".BytesValue",
		".Int32Value", ".Int64Value", ".UInt32Value", ".UInt64Value", ".FloatValue", ".DoubleValue":
		write = (*reader).onlyField
	case "confluent.type.Decimal":
		write, fields = (*reader).decimal, 3
	}
	if len(m.fields) != fields {
		return nil
	}
	return write
}

func (r *reader) onlyField(m *Message, found frame) {
	r.field(&m.fields[0], &found.slots[0], found.data)
}

func (r *reader) decimal(_ *Message, found frame) {
	r.Decimal(found.slots[0].last.data, int(r.int32(found.slots[2].last.number)))
}

func (r *reader) timestamp(_ *Message, found frame) {
	moment := timestamppb.Timestamp{Seconds: int64(found.slots[0].last.number), Nanos: r.int32(found.slots[1].last.number)}
	if !moment.IsValid() {
		r.Fail(fmt.Errorf("%d seconds and %d nanoseconds are not a timestamp of the years 1 to 9999", moment.Seconds, moment.Nanos))
		return
	}
	r.Text = moment.AsTime().AppendFormat(append(r.Text, '"'), time.RFC3339)
	r.Text = r.Text[:len(r.Text)-len("Z")]
	r.fraction(moment.Nanos)
	r.Raw(`Z"`)
}

func (r *reader) duration(_ *Message, found frame) {
	length := durationpb.Duration{Seconds: int64(found.slots[0].last.number), Nanos: r.int32(found.slots[1].last.number)}
	if !length.IsValid() {
		r.Fail(fmt.Errorf("%d seconds and %d nanoseconds are not a duration", length.Seconds, length.Nanos))
		return
	}
	if r.Raw(`"`); length.Seconds < 0 || length.Nanos < 0 {
		r.Raw("-")
		length.Seconds, length.Nanos = -length.Seconds, -length.Nanos
	}
	r.Int(length.Seconds)
	r.fraction(length.Nanos)
	r.Raw(`s"`)
}

// fraction writes none, three, six or nine digits.
func (r *reader) fraction(nanos int32) {
	if nanos == 0 {
		return
	}
	// A leading 1 keeps the zeros after it, and makes room for the point.
	point, padded := len(r.Text), int64(nanos)+1e9
	for padded%1000 == 0 {
		padded /= 1000
	}
	r.Int(padded)
	r.Text[point] = '.'
}

// dynamic writes a google.protobuf.Value.
func (r *reader) dynamic(m *Message, found frame) {
	index := slices.IndexFunc(found.slots[:len(m.fields)], func(s slot) bool { return s.present })
	if index < 0 {
		r.Fail(errors.New("a google.protobuf.Value holds nothing"))
		return
	}
	f, s := &m.fields[index], &found.slots[index]
	if r.field(f, s, found.data); f.kind == protoreflect.DoubleKind {
		if number := math.Float64frombits(s.last.number); math.IsNaN(number) || math.IsInf(number, 0) {
			r.Fail(fmt.Errorf("a google.protobuf.Value holds %v", number))
		}
		// It stands for a JSON number, which may well be an integer.
		r.Text = bytes.TrimSuffix(r.Text, []byte(".0"))
	}
}

var underscoreWithoutLetter = regexp.MustCompile(`_([^a-z]|$)`)

func (r *reader) fieldMask(m *Message, found frame) {
	var paths []byte
	r.each(&m.fields[0], &found.slots[0], found.data, func(path wireValue) {
		if bytes.ContainsAny(path.data, ",ABCDEFGHIJKLMNOPQRSTUVWXYZ") || underscoreWithoutLetter.Match(path.data) {
			r.Fail(fmt.Errorf("the path %.100q of a field mask has no form in JSON", path.data))
			return
		}
		paths = append(append(paths, lowerCamelCase(string(path.data))...), ',')
	})
	r.String(bytes.TrimSuffix(paths, []byte(",")))
}

// any keeps the bytes of a type that the schema does not know.
func (r *reader) any(m *Message, found frame) {
	url, data := found.slots[0].last.data, found.slots[1].last.data
	if r.Open('{') && len(url)+len(data) > 0 {
		r.Raw(`"@type":`)
		r.String(url)
		r.Comma()
		switch inner := m.file.messages[protoreflect.FullName(url[bytes.LastIndexByte(url, '/')+1:])]; {
		case inner == nil:
			r.Raw(`"value":`)
			r.Bytes(data)
		case inner.special != nil:
			r.Raw(`"value":`)
			r.message(inner, data)
		default:
			r.scanned(inner, data, (*reader).members)
		}
	}
	r.Close('}')
}
