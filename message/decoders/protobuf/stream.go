package protobuf

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/reflect/protoreflect"
)

var errNeedsScan = errors.New("the fields are not as serializers write them")

// stream writes a message's members as it reads them, which spares the scan. It
// fails unless each field comes once and in its turn, with a list's values together.
func (r *reader) stream(m *Message, data []byte) {
	// due is the first field that is not begun. If inList, the one before it is not ended.
	due, data := r.leadingFields(m.fields, data)
	if due == len(m.fields) && len(data) == 0 {
		return
	}
	inList := false
	for len(data) > 0 && r.OK() {
		number, wireType, value, rest := r.next(data)
		index := m.indexOf(number)
		if data = rest; index < 0 {
			continue
		}
		f := &m.fields[index]
		if index >= due {
			if inList || index > due {
				r.passOver(m.fields[due:index], inList)
			}
			r.Raw(f.written)
			if due, inList = index+1, f.repeated; inList {
				r.Open('[')
			}
		} else if !inList || index < due-1 {
			r.Fail(errNeedsScan)
		}
		switch {
		case wireType == f.wireType:
			r.value(f, value)
			r.Comma()
		case f.isPacked(wireType):
			r.packed(f, value.data)
		default:
			r.Fail(errNeedsScan)
		}
	}
	r.passOver(m.fields[due:], inList)
}

// leadingFields writes fields for as long as each is the next one declared, which
// spares looking them up. It returns how many it wrote, and the rest of data.
func (r *reader) leadingFields(fields []field, data []byte) (int, []byte) {
	for i := range fields {
		f := &fields[i]
		if len(data) < 2 || int(data[0]) != f.tag {
			return i, data
		}
		r.Raw(f.written)
		switch first := int(data[1]); {
		case f.kind == protoreflect.StringKind && first < 0x80 && 2+first <= len(data):
			r.String(data[2 : 2+first])
			data = data[2+first:]
		case f.kind == protoreflect.Int32Kind && first < 0x80:
			r.Int(int64(first))
			data = data[2:]
		case f.kind == protoreflect.DoubleKind && len(data) > 8:
			r.Float(math.Float64frombits(binary.LittleEndian.Uint64(data[1:])), 64)
			data = data[9:]
		default:
			var value wireValue
			value, data = r.consume(f.number, f.wireType, data[1:])
			r.value(f, value)
		}
		r.Comma()
	}
	return len(fields), data
}

// passOver ends any list that is open, and writes the fields that did not come after it.
func (r *reader) passOver(absent []field, inList bool) {
	if inList {
		r.Close(']')
		r.Comma()
	}
	for i := range absent {
		r.absent(&absent[i])
	}
}
