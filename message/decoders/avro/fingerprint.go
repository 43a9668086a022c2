package avro

import (
	"encoding/binary"
	"hash/crc64"
	"strconv"

	"subfleet/message/jsonscan"
)

// SingleObjectMarker begins a value in the single-object encoding.
const SingleObjectMarker = "\xc3\x01"

// SingleObjectHeader is the marker and the schema's CRC-64-AVRO fingerprint.
func (s *Schema) SingleObjectHeader() []byte {
	// Avro starts from its polynomial, and does not invert as package crc64 does.
	const polynomial uint64 = 0xc15d213aa4d7a795
	fingerprint := ^crc64.Update(^polynomial, crc64.MakeTable(polynomial), s.appendCanonical(nil, map[string]bool{}))
	return binary.LittleEndian.AppendUint64([]byte(SingleObjectMarker), fingerprint)
}

// appendCanonical writes the specification's Parsing Canonical Form.
func (s *Schema) appendCanonical(dst []byte, seen map[string]bool) []byte {
	quote := func(before, text string) { dst = jsonscan.AppendString(append(dst, before...), []byte(text)) }
	list := func(before string, count int, item func(i int)) {
		dst = append(append(dst, before...), '[')
		for i := range count {
			if i > 0 {
				dst = append(dst, ',')
			}
			item(i)
		}
		dst = append(dst, ']')
	}
	switch {
	case s.kind < record:
		quote("", kindNames[s.kind])
		return dst
	case s.kind == union:
		list("", len(s.inner), func(i int) { dst = s.inner[i].appendCanonical(dst, seen) })
		return dst
	case s.kind == array:
		return append(s.inner[0].appendCanonical(append(dst, `{"type":"array","items":`...), seen), '}')
	case s.kind == mapping:
		return append(s.inner[0].appendCanonical(append(dst, `{"type":"map","values":`...), seen), '}')
	case seen[s.name]:
		quote("", s.name)
		return dst
	}
	seen[s.name] = true
	quote(`{"name":`, s.name)
	quote(`,"type":`, kindNames[s.kind])
	switch s.kind {
	case record:
		list(`,"fields":`, len(s.inner), func(i int) {
			quote(`{"name":`, s.labels[i])
			dst = append(s.inner[i].appendCanonical(append(dst, `,"type":`...), seen), '}')
		})
	case enum:
		list(`,"symbols":`, len(s.labels), func(i int) { quote("", s.labels[i]) })
	default:
		dst = strconv.AppendInt(append(dst, `,"size":`...), int64(s.size), 10)
	}
	return append(dst, '}')
}
