package db

import "subfleet/drivers"

// PackHeaders lays headers out as the headers column holds them.
func PackHeaders(headers []drivers.Header) [][]byte {
	packed := make([][]byte, 0, 2*len(headers))
	for _, header := range headers {
		packed = append(packed, []byte(header.Name), header.Value)
	}
	return packed
}

// UnpackHeaders reverses PackHeaders.
func UnpackHeaders(packed [][]byte) []drivers.Header {
	var headers []drivers.Header
	for i := 0; i+1 < len(packed); i += 2 {
		headers = append(headers, drivers.Header{Name: string(packed[i]), Value: packed[i+1]})
	}
	return headers
}
