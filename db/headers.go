package db

import (
	"subfleet/message"
)

// PackHeaders lays headers out as the headers column holds them.
func PackHeaders(headers []message.Header) [][]byte {
	packed := make([][]byte, 0, 2*len(headers))
	for _, header := range headers {
		packed = append(packed, []byte(header.Name), header.Value)
	}
	return packed
}

// UnpackHeaders reverses PackHeaders.
func UnpackHeaders(packed [][]byte) []message.Header {
	var headers []message.Header
	for i := 0; i+1 < len(packed); i += 2 {
		headers = append(headers, message.Header{Name: string(packed[i]), Value: packed[i+1]})
	}
	return headers
}
