package protobuf

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"subfleet/message/decoders/jsonout"
)

// The wire format lets fields come in any order and any number of times, while
// JSON wants each once. So a message is first scanned for where its fields are.

// wireValue is one value of a field: a number, or bytes.
type wireValue struct {
	number uint64
	data   []byte
}

// slot is where a scan found one field.
type slot struct {
	present bool
	// merged means that last.data is a copy, to which more may be appended.
	merged bool
	// last is the value of a field that is not repeated.
	last wireValue
	// firstRun and lastRun are the ends of a repeated field's chain of runs.
	firstRun, lastRun int32
}

// run is a range of a message that holds values of one field, with their tags.
type run struct {
	start, end uint32
	// next is the index of the field's next run, or 0.
	next int32
}

const runSize = 12

// frame is a message that was scanned. Its slots are in the order of its fields.
type frame struct {
	data  []byte
	slots []slot
}

// scan finds the fields of a message. Its slots and runs go on top of the
// reader's, and the caller takes them off.
func (r *reader) scan(m *Message, data []byte) frame {
	base, count := len(r.slots), len(m.fields)+m.oneofs
	r.slots = slices.Grow(r.slots, count)[:base+count]
	slots := r.slots[base:]
	clear(slots)
	for rest := data; len(rest) > 0; {
		start := len(data) - len(rest)
		var number protowire.Number
		var wireType protowire.Type
		var value wireValue
		if number, wireType, value, rest = r.next(rest); rest == nil {
			break
		}
		index := m.indexOf(number)
		if index < 0 {
			continue
		}
		f, s := &m.fields[index], &slots[index]
		if wireType != f.wireType && !f.isPacked(wireType) {
			r.Fail(fmt.Errorf("field %s is not written as %s, so the data has another schema", f.name, f.kind))
			break
		}
		if f.oneof >= 0 {
			chooseInOneof(slots, index, &slots[len(m.fields)+f.oneof])
		}
		switch {
		case f.repeated:
			r.addRun(s, uint32(start), uint32(len(data)-len(rest)))
		case f.message != nil && s.present:
			r.merge(s, value.data)
		default:
			s.last = value
		}
		if s.present = true; r.spare < 0 {
			r.Fail(jsonout.ErrTooLarge)
			break
		}
	}
	return frame{data, slots}
}

// chooseInOneof forgets the other member that came earlier, whose index chosen holds.
func chooseInOneof(slots []slot, index int, chosen *slot) {
	if earlier := int(chosen.last.number); chosen.present && earlier != index {
		slots[earlier] = slot{}
	}
	chosen.present, chosen.last.number = true, uint64(index)
}

func (r *reader) addRun(s *slot, start, end uint32) {
	if s.present && r.runs[s.lastRun].end == start {
		r.runs[s.lastRun].end = end
		return
	}
	added := int32(len(r.runs))
	r.runs = append(r.runs, run{start: start, end: end})
	if s.present {
		r.runs[s.lastRun].next = added
		r.spare -= runSize
	} else {
		s.firstRun = added
	}
	s.lastRun = added
}

// merge joins the parts of a message that came more than once.
func (r *reader) merge(s *slot, data []byte) {
	if !s.merged {
		s.last.data, s.merged = slices.Clip(s.last.data), true
		r.spare -= len(s.last.data)
	}
	s.last.data = append(s.last.data, data...)
	r.spare -= len(data)
}

// next reads a tag and its value. It returns nil as the rest if it fails.
func (r *reader) next(data []byte) (number protowire.Number, wireType protowire.Type, value wireValue, rest []byte) {
	// Most tags have one byte, and so have most lengths and small numbers.
	size := 1
	if number, wireType = protowire.DecodeTag(uint64(data[0])); data[0] >= 0x80 || number < protowire.MinValidNumber {
		if number, wireType, size = protowire.ConsumeTag(data); size < 0 {
			r.malformed(size)
			return 0, 0, value, nil
		}
	} else if len(data) > 1 && data[1] < 0x80 {
		if end := 2 + int(data[1]); wireType == protowire.BytesType && end <= len(data) {
			return number, wireType, wireValue{data: data[2:end]}, data[end:]
		} else if wireType == protowire.VarintType {
			return number, wireType, wireValue{number: uint64(data[1])}, data[2:]
		}
	}
	value, rest = r.consume(number, wireType, data[size:])
	return number, wireType, value, rest
}

// consume reads the value after a tag. It returns nil as the rest if it fails.
func (r *reader) consume(number protowire.Number, wireType protowire.Type, data []byte) (value wireValue, rest []byte) {
	var size int
	switch wireType {
	case protowire.VarintType:
		value.number, size = protowire.ConsumeVarint(data)
	case protowire.BytesType:
		value.data, size = protowire.ConsumeBytes(data)
	case protowire.Fixed64Type:
		value.number, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var word uint32
		word, size = protowire.ConsumeFixed32(data)
		value.number = uint64(word)
	case protowire.StartGroupType:
		value.data, size = protowire.ConsumeGroup(number, data)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, data)
	}
	if size < 0 {
		r.malformed(size)
		return value, nil
	}
	return value, data[size:]
}

func (r *reader) malformed(code int) {
	if errors.Is(protowire.ParseError(code), io.ErrUnexpectedEOF) {
		r.Fail(errors.New("the data ends too soon"))
	} else {
		r.Fail(errors.New("the data is not in Protobuf's wire format"))
	}
}

// each calls write with every value of a repeated field. It writes packed numbers itself.
func (r *reader) each(f *field, s *slot, data []byte, write func(wireValue)) {
	for at, more := s.firstRun, s.present; more; at, more = r.runs[at].next, r.runs[at].next != 0 {
		for rest := data[r.runs[at].start:r.runs[at].end]; len(rest) > 0 && r.OK(); {
			_, wireType, value, after := r.next(rest)
			if rest = after; wireType == f.wireType {
				write(value)
			} else {
				r.packed(f, value.data)
			}
		}
	}
}

// isPacked takes a wire type that is not the field's own.
func (f *field) isPacked(wireType protowire.Type) bool {
	return f.repeated && wireType == protowire.BytesType && f.message == nil
}

// packed writes the numbers that lie one after another in data, as elements of a list.
func (r *reader) packed(f *field, data []byte) {
	for len(data) > 0 && r.OK() {
		var value wireValue
		value, data = r.consume(f.number, f.wireType, data)
		r.value(f, value)
		r.Comma()
	}
}
