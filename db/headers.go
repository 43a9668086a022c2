package db

import (
	"encoding/binary"
	"slices"

	"subfleet/message"
)

// PackHeaders lays headers out as the headers column holds them: each name,
// followed by its value. If any header has a type, one last element holds all
// the types, each after its length. A reader that takes only pairs ignores it.
func PackHeaders(headers []message.Header) [][]byte {
	packed := make([][]byte, 0, 2*len(headers)+1)
	for _, header := range headers {
		packed = append(packed, []byte(header.Name), header.Value)
	}
	if !slices.ContainsFunc(headers, func(header message.Header) bool { return header.Typed != "" }) {
		return packed
	}
	var types []byte
	for _, header := range headers {
		types = append(binary.AppendUvarint(types, uint64(len(header.Typed))), header.Typed...)
	}
	return append(packed, types)
}

// UnpackHeaders reverses PackHeaders.
func UnpackHeaders(packed [][]byte) []message.Header {
	var types []byte
	if len(packed)%2 == 1 {
		types = packed[len(packed)-1]
	}
	var headers []message.Header
	for i := 0; i+1 < len(packed); i += 2 {
		header := message.Header{Name: string(packed[i]), Value: packed[i+1]}
		if length, n := binary.Uvarint(types); n > 0 && length <= uint64(len(types)-n) {
			header.Typed, types = string(types[n:][:length]), types[n:][length:]
		}
		headers = append(headers, header)
	}
	return headers
}
