package httphandler

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"subfleet/message"
)

type text interface{ string | []byte }

// byteSet holds the bytes that an encoding leaves as they are.
type byteSet [256]bool

func visibleExcept(excluded string) *byteSet {
	var set byteSet
	for c := '!'; c <= '~'; c++ {
		set[c] = !strings.ContainsRune(excluded, c)
	}
	return &set
}

const urlSyntax = "!\"#$%&'()*+,/;<=>?[\\]^`{|}"

var (
	// plainInAttribute is as the HTTP binding of CloudEvents has it.
	plainInAttribute = visibleExcept(`"%`)
	// plainInForm suits every parser of forms, and needs no escaping in JSON.
	plainInForm = visibleExcept(`"%&=+;#\,?`)
	// plainInTarget leaves a URL that the user wrote as it is.
	plainInTarget = visibleExcept("")
	// plainInSegment and plainInQuery leave nothing that any server takes for syntax.
	plainInSegment = visibleExcept(urlSyntax)
	plainInQuery   = visibleExcept(urlSyntax + ":@")
)

func appendEscaped[T text](dst []byte, value T, plain *byteSet) []byte {
	const hex = "0123456789ABCDEF"
	start := 0
	for i := range len(value) {
		if c := value[i]; !plain[c] {
			dst = append(append(dst, value[start:i]...), '%', hex[c>>4], hex[c&15])
			start = i + 1
		}
	}
	return append(dst, value[start:]...)
}

// appendForm writes headers as a form, which keeps their order, repeats and bytes.
func appendForm(dst []byte, headers []message.Header) []byte {
	for i, header := range headers {
		if i > 0 {
			dst = append(dst, '&')
		}
		dst = append(appendEscaped(dst, header.Name, plainInForm), '=')
		dst = appendEscaped(dst, header.Value, plainInForm)
	}
	return dst
}

func isPrintable[T text](value T) bool {
	for i := range len(value) {
		if value[i]-' ' > '~'-' ' {
			return false
		}
	}
	return true
}

// isAttribute reports whether CloudEvents allows value as a string attribute.
func isAttribute[T text](value T) bool {
	if isPrintable(value) {
		return len(value) > 0
	}
	s := string(value)
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// attribute makes an id or topic that is not text into text.
func attribute(value string) string {
	if value == "" || isAttribute(value) {
		return value
	}
	return string(appendEscaped(nil, value, plainInAttribute))
}

func appendHeader[T text](dst []byte, name string, value T) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(append(dst, value...), "\r\n"...)
}
