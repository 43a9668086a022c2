package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// Unquote returns the text of a string that Check accepted.
func Unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // It was checked.
	return text
}

// Equal reports whether a string that Check accepted stands for text.
func Equal(quoted []byte, text string) bool {
	inner := quoted[1 : len(quoted)-1]
	switch {
	case len(inner) < len(text):
		return false
	case len(inner) == len(text):
		return string(inner) == text && bytes.IndexByte(inner, '\\') < 0
	default:
		return bytes.IndexByte(inner, '\\') >= 0 && Unquote(quoted) == text
	}
}

// AppendString appends text, which must be valid UTF-8, as a JSON string. It
// escapes all that some reader of lines takes for the end of one.
func AppendString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := skipPlain(text, 0); i < len(text); i = skipPlain(text, i+1) {
		c := text[i]
		if c > '\\' {
			if r, size := utf8.DecodeRune(text[i:]); r == '\u0085' || r == '\u2028' || r == '\u2029' {
				dst = fmt.Appendf(append(dst, text[start:i]...), `\u%04x`, r)
				start = i + size
			}
			continue
		}
		dst = append(dst, text[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, '\\', 'n')
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// TrimBOM removes the byte order mark that some producers put before JSON.
func TrimBOM(text []byte) []byte {
	return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
}
