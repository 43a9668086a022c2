package message

import (
	"slices"
	"strings"
)

// HeadersWithContent is for a broker that has no place for the content's type and
// encoding but its headers. It adds each under the given name, unless a header of
// that name is there already.
func (m *Message) HeadersWithContent(typeName, encodingName string) []Header {
	return withHeader(withHeader(m.Headers, typeName, m.ContentType), encodingName, m.ContentEncoding)
}

func withHeader(headers []Header, name, value string) []Header {
	if value == "" || slices.ContainsFunc(headers, func(header Header) bool { return strings.EqualFold(header.Name, name) }) {
		return headers
	}
	return append(slices.Clip(headers), Header{Name: name, Value: []byte(value)})
}
