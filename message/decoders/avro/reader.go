package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/google/uuid"

	"subfleet/message"
	"subfleet/message/decoders/jsonout"
)

// WriteJSON reads data, which must be one value of the schema and nothing else.
func (s *Schema) WriteJSON(out *jsonout.Writer, data []byte) {
	r := reader{out, data}
	if r.value(s); len(r.rest) > 0 {
		out.Fail(fmt.Errorf("%d bytes are left over", len(r.rest)))
	}
}

// A reader's methods give zeros once it has failed.
type reader struct {
	*jsonout.Writer
	rest []byte
}

var errShort = errors.New("the data ends too soon")

func (r *reader) long() int64 {
	n, size := binary.Varint(r.rest)
	if size == 0 {
		r.Fail(errShort)
	} else if size < 0 {
		r.Fail(errors.New("a number has more than 64 bits"))
	}
	r.rest = r.rest[max(size, 0):]
	return n
}

func (r *reader) take(size int64) ([]byte, bool) {
	if size < 0 || size > int64(len(r.rest)) {
		r.Fail(fmt.Errorf("it has the length %d, and %d bytes are left", size, len(r.rest)))
		return nil, false
	}
	data := r.rest[:size]
	r.rest = r.rest[size:]
	return data, true
}

func (r *reader) counted() []byte {
	data, _ := r.take(r.long())
	return data
}

// index reads which of so many symbols or branches is meant.
func (r *reader) index(count int, of string) (int, bool) {
	index := r.long()
	if index < 0 || index >= int64(count) {
		r.Fail(fmt.Errorf("it has the index %d, and there are %d %s", index, count, of))
		return 0, false
	}
	return int(index), true
}

func (r *reader) value(s *Schema) {
	switch s.kind {
	case null:
		r.Raw("null")
	case boolean, float, double:
		r.fixedWidth(s.kind)
	case integer, long:
		r.number(s)
	case text:
		r.String(r.counted())
	case byteString:
		r.bytes(s, r.counted())
	case fixed:
		if data, ok := r.take(int64(s.size)); ok {
			r.bytes(s, data)
		}
	case enum:
		if index, ok := r.index(len(s.written), "symbols"); ok {
			r.Raw(s.written[index])
		}
	case record:
		r.record(s, "")
	case array:
		r.array(s.inner[0])
	case mapping:
		r.mapping(s.inner[0])
	case union:
		r.union(s)
	}
}

func (r *reader) fixedWidth(k kind) {
	data, ok := r.take([...]int64{boolean: 1, float: 4, double: 8}[k])
	switch {
	case !ok:
	case k == float:
		r.Float(float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
	case k == double:
		r.Float(math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
	case data[0] > 1:
		r.Fail(fmt.Errorf("a boolean is %d", data[0]))
	default:
		r.Raw([...]string{"false", "true"}[data[0]])
	}
}

func (r *reader) number(s *Schema) {
	switch n := r.long(); {
	case s.kind == integer && n != int64(int32(n)):
		r.Fail(fmt.Errorf("%d is too large for an int", n))
	case s.logical.kind != notLogical:
		r.Text = append(s.logical.appendTemporal(append(r.Text, '"'), n), '"')
	default:
		if s.meaning != message.Plain {
			r.Mark(s.meaning)
		}
		r.Int(n)
	}
}

func (r *reader) bytes(s *Schema, data []byte) {
	switch s.logical.kind {
	case decimal:
		r.Decimal(data, s.logical.scale)
	case bigDecimal:
		inner := reader{r.Writer, data}
		unscaled := inner.counted()
		scale := inner.long()
		if scale != int64(int32(scale)) || len(inner.rest) > 0 {
			r.Fail(errors.New("a big-decimal is malformed"))
		}
		r.Decimal(unscaled, int(scale))
	case uuidBytes:
		r.Raw(`"` + uuid.UUID(data).String() + `"`)
	case duration:
		word := binary.LittleEndian.Uint32
		r.Open('{')
		r.Text = fmt.Appendf(r.Text, `"months":%d,"days":%d,"milliseconds":%d`, word(data), word(data[4:]), word(data[8:]))
		r.Close('}')
	default:
		r.Bytes(data)
	}
}

func (r *reader) record(s *Schema, firstMember string) {
	if !r.Open('{') {
		return
	}
	r.Raw(firstMember)
	for i, field := range s.inner {
		r.Raw(s.written[i])
		if r.value(field); !r.OK() {
			r.FailedIn(s.labels[i])
			return
		}
		r.Comma()
	}
	r.Close('}')
}

// items calls read for each item of an array or a map. An item may take no
// bytes, so it is the limit on the output that ends a false count.
func (r *reader) items(read func()) {
	for count := r.long(); count != 0 && r.OK(); count = r.long() {
		left := uint64(count)
		if count < 0 {
			left = -left
			r.long() // The block's size serves those who skip it.
		}
		for ; left > 0 && r.OK(); left-- {
			read()
		}
	}
}

func (r *reader) array(items *Schema) {
	r.Open('[')
	r.items(func() {
		r.value(items)
		r.Comma()
	})
	r.Close(']')
}

func (r *reader) mapping(values *Schema) {
	r.Open('{')
	members := r.BeginMembers()
	r.items(func() {
		member := r.BeginMember()
		r.String(r.counted())
		r.Raw(":")
		r.value(values)
		r.EndMember(member)
	})
	r.EndMembers(members)
	r.Close('}')
}

func (r *reader) union(s *Schema) {
	index, ok := r.index(len(s.inner), "branches")
	if !ok {
		return
	}
	switch branch := s.inner[index]; {
	case !s.namesBranches || branch.name == "":
		r.value(branch)
	case branch.kind == record:
		r.record(branch, branch.typeMember)
	default:
		r.Open('{')
		r.Raw(branch.typeMember)
		r.Raw(`"value":`)
		r.value(branch)
		r.Close('}')
	}
}
