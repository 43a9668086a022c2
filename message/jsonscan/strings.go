package jsonscan

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Unquote returns the text of a string that Check accepted.
func Unquote(quoted []byte) string {
	text, _ := Unquoted(nil, quoted)
	return string(text)
}

// Unquoted is Unquote without a copy: it returns a part of quoted or, if that has
// escapes, uses the empty buffer. It is not exact if it had to put U+FFFD for
// half of a surrogate pair.
func Unquoted(buffer, quoted []byte) (text []byte, isExact bool) {
	rest, isExact := quoted[1:len(quoted)-1], true
	i := bytes.IndexByte(rest, '\\')
	if i < 0 {
		return rest, true
	}
	for text = slices.Grow(buffer, len(rest)); i >= 0; i = bytes.IndexByte(rest, '\\') {
		text = append(text, rest[:i]...)
		if letter := rest[i+1]; letter != 'u' {
			text, rest = append(text, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, letter)]), rest[i+2:]
			continue
		}
		r := escapedRune(rest[i:])
		if rest = rest[i+6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, escapedRune(rest)); r == utf8.RuneError {
				isExact = false
			} else {
				rest = rest[6:]
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return append(text, rest...), isExact
}

// escapedRune reads the \uXXXX with which text begins, or gives 0.
func escapedRune(text []byte) rune {
	var code [2]byte
	if bytes.HasPrefix(text, []byte(`\u`)) {
		_, _ = hex.Decode(code[:], text[2:6]) // It was checked.
	}
	return rune(code[0])<<8 | rune(code[1])
}

// Equal reports whether a string that Check accepted stands for text.
func Equal(quoted []byte, text string) bool {
	inner := quoted[1 : len(quoted)-1]
	switch {
	case len(inner) < len(text) || len(inner) > len(`\u0000`)*len(text):
		return false
	case len(text) > 0 && inner[0] != text[0] && inner[0] != '\\':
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
			dst = hex.AppendEncode(append(dst, `\u00`...), text[i:i+1])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// TrimBOM removes the byte order mark that some producers put before JSON.
func TrimBOM(text []byte) []byte {
	return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
}
