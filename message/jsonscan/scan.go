// Package jsonscan checks JSON and finds its parts without copying or
// converting them. encoding/json takes several times as long as the rest of a
// delivery, and gjson's validator has no bound on nesting.
package jsonscan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is the deepest nesting of objects and arrays that is accepted.
const MaxDepth = 256

// Span is a range of bytes in the scanned text.
type Span struct{ Start, End uint32 }

// Of returns the span's bytes.
func (s Span) Of(text []byte) []byte { return text[s.Start:s.End] }

// Part is a member of an object or, with an empty Name, an element of an array.
// Names and strings include their quotes.
type Part struct{ Name, Value Span }

// Check says why text is not one JSON value in UTF-8, or returns nil.
func Check(text []byte) error {
	s := scanner{text: text}
	return s.document()
}

// Valid is Check without the cost of describing a fault.
func Valid(text []byte) bool {
	s := scanner{text: text}
	return s.valid()
}

// Split is Check, and appends the parts of the outermost object or array.
func Split(text []byte, parts []Part) ([]Part, error) {
	s := scanner{text: text, parts: parts, collect: true}
	err := s.document()
	return s.parts, err
}

// Trim removes the white space around a value.
func Trim(text []byte) []byte {
	text = text[skipSpace(text, 0):]
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// A scanner's methods take the offset of a token. They return the offset after
// it and true, or that of the fault and false.
type scanner struct {
	text    []byte
	parts   []Part
	collect bool
	tooDeep bool
	end     int
}

func (s *scanner) valid() bool {
	end, ok := s.value(skipSpace(s.text, 0), 0)
	if ok {
		end = skipSpace(s.text, end)
	}
	s.end = end
	return ok && end == len(s.text)
}

func (s *scanner) document() error {
	switch {
	case s.valid():
		return nil
	case s.tooDeep:
		return fmt.Errorf("nested more than %d deep", MaxDepth)
	case s.end >= len(s.text):
		return errors.New("unexpected end")
	default:
		return fmt.Errorf("unexpected %q at byte %d", s.text[s.end:s.end+1], s.end)
	}
}

func (s *scanner) value(i, depth int) (int, bool) {
	switch at(s.text, i) {
	case '"':
		return scanString(s.text, i)
	case '{':
		return s.container(i, depth, '}')
	case '[':
		return s.container(i, depth, ']')
	case 't':
		return scanWord(s.text, i, "true")
	case 'f':
		return scanWord(s.text, i, "false")
	case 'n':
		return scanWord(s.text, i, "null")
	default:
		return scanNumber(s.text, i)
	}
}

func (s *scanner) container(i, depth int, closer byte) (int, bool) {
	if depth == MaxDepth {
		s.tooDeep = true
		return i, false
	}
	text := s.text
	if i = skipSpace(text, i+1); at(text, i) == closer {
		return i + 1, true
	}
	for {
		var name Span
		if closer == '}' {
			if at(text, i) != '"' {
				return i, false
			}
			end, ok := scanString(text, i)
			if !ok {
				return end, false
			}
			name = Span{uint32(i), uint32(end)}
			if i = skipSpace(text, end); at(text, i) != ':' {
				return i, false
			}
			i = skipSpace(text, i+1)
		}
		end, ok := s.value(i, depth+1)
		if !ok {
			return end, false
		}
		if depth == 0 && s.collect {
			s.parts = append(s.parts, Part{name, Span{uint32(i), uint32(end)}})
		}
		switch i = skipSpace(text, end); at(text, i) {
		case ',':
			i = skipSpace(text, i+1)
		case closer:
			return i + 1, true
		default:
			return i, false
		}
	}
}

// at gives 0 past the end, which no token accepts.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipSpace(text []byte, i int) int {
	for i < len(text) && isSpace(text[i]) {
		i++
	}
	return i
}

const ones, tops = 0x0101010101010101, 0x8080808080808080

// special sets the top bit of the first of eight bytes that does not stand for
// itself in a string, and of none before it. Flipping bit 1 puts the quote next
// to the control characters, so one subtraction finds them all. A byte beyond
// ASCII keeps its top bit through at least one of the two.
func special(eight []byte) uint64 {
	w := binary.LittleEndian.Uint64(eight)
	return (w ^ ones*2 - ones*(' '+1)) | (w ^ ones*'\\' - ones)
}

// skipPlain passes over ASCII that stands for itself in a string: eight bytes at
// a time, and in a long string 32.
func skipPlain(text []byte, i int) int {
	for long := i + 24; i+8 <= len(text); i += 8 {
		if found := special(text[i:]) & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		if i == long {
			rest := text[i+8:]
			for len(rest) > 32 && (special(rest)|special(rest[8:])|special(rest[16:])|special(rest[24:]))&tops == 0 {
				rest = rest[32:]
			}
			i = len(text) - len(rest) - 8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] < utf8.RuneSelf && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

func scanString(text []byte, i int) (int, bool) {
	for i++; ; {
		i = skipPlain(text, i)
		switch c := at(text, i); {
		case c == '"':
			return i + 1, true
		case c == '\\':
			var ok bool
			if i, ok = scanEscape(text, i+1); !ok {
				return i, false
			}
		case c < ' ':
			return i, false
		default:
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				return i, false
			}
			i += size
		}
	}
}

func scanEscape(text []byte, i int) (int, bool) {
	switch at(text, i) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1, true
	case 'u':
		for j := i + 1; j <= i+4; j++ {
			if c := at(text, j); c-'0' > 9 && (c|0x20)-'a' > 5 {
				return j, false
			}
		}
		return i + 5, true
	}
	return i, false
}

func scanWord(text []byte, i int, word string) (int, bool) {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end, true
	}
	return i, false
}

func scanNumber(text []byte, i int) (int, bool) {
	ok := true
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i, ok = scanDigits(text, i)
	}
	if ok && at(text, i) == '.' {
		i, ok = scanDigits(text, i+1)
	}
	if ok && at(text, i)|0x20 == 'e' {
		if i++; at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i, ok = scanDigits(text, i)
	}
	return i, ok
}

func scanDigits(text []byte, start int) (int, bool) {
	i := start
	for at(text, i)-'0' <= 9 {
		i++
	}
	return i, i > start
}
