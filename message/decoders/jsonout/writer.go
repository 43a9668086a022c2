// Package jsonout writes the JSON that Avro and Protobuf are decoded to. The
// readers write as they read, with no tree of values between, so that memory
// stays in proportion to the message.
package jsonout

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// ErrTooLarge means that the JSON would pass its limit.
var ErrTooLarge = errors.New("it is too large once decoded")

// Writer holds one document. After the first failure its text means nothing,
// and readers stop at their next look at OK.
type Writer struct {
	Text     []byte
	marks    []message.Mark
	maxBytes int
	depth    int
	err      error
	sorter   sorter
	// spareMarks is memory that no document has been given yet.
	spareMarks []message.Mark
}

var writers = sync.Pool{New: func() any { return new(Writer) }}

// maxKeptBytes keeps one huge message from pinning its buffers for good.
const maxKeptBytes = 1 << 20

// Write returns the document that write makes, if it has at most maxBytes.
func Write(maxBytes int, write func(*Writer)) (text []byte, marks []message.Mark, err error) {
	w := writers.Get().(*Writer)
	w.maxBytes = maxBytes
	w.Restart()
	if write(w); w.OK() {
		text = bytes.Clone(w.Text)
		marks = w.copyMarks()
	}
	err = w.err
	if cap(w.Text) <= maxKeptBytes {
		writers.Put(w)
	}
	return text, marks, err
}

// copyMarks lets the few marks of small documents share an allocation.
func (w *Writer) copyMarks() []message.Mark {
	const sharedMarks = 32
	count := len(w.marks)
	if count == 0 {
		return nil
	}
	if count > len(w.spareMarks) {
		if count > sharedMarks {
			return slices.Clone(w.marks)
		}
		w.spareMarks = make([]message.Mark, sharedMarks)
	}
	marks := w.spareMarks[:count:count]
	w.spareMarks = w.spareMarks[count:]
	copy(marks, w.marks)
	return marks
}

// Restart forgets what was written, and any failure.
func (w *Writer) Restart() {
	w.Text, w.marks, w.depth, w.err = w.Text[:0], w.marks[:0], 0, nil
	w.sorter.members = w.sorter.members[:0]
}

// OK reports whether nothing has failed, and the document is within its limit.
func (w *Writer) OK() bool {
	if len(w.Text) > w.maxBytes {
		w.Fail(ErrTooLarge)
	}
	return w.err == nil
}

// Fail records why the document cannot be written, unless a cause is known.
func (w *Writer) Fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// FailedIn names the field in which the failure lies. The innermost comes first.
func (w *Writer) FailedIn(field string) {
	if _, named := errors.AsType[*fieldError](w.err); !named {
		w.err = &fieldError{field, w.err}
	}
}

type fieldError struct {
	field string
	err   error
}

func (e *fieldError) Error() string { return fmt.Sprintf("field %.100s: %s", e.field, e.err) }
func (e *fieldError) Unwrap() error { return e.err }

func (w *Writer) hasRoom(size int) bool {
	if size > w.maxBytes-len(w.Text) {
		w.Fail(ErrTooLarge)
	}
	return w.err == nil
}

// Open begins an object or an array, and reports whether to go on.
func (w *Writer) Open(bracket byte) bool {
	if w.depth++; w.depth > jsonscan.MaxDepth {
		w.Fail(fmt.Errorf("it is nested more than %d deep", jsonscan.MaxDepth))
	}
	w.Text = append(w.Text, bracket)
	return w.OK()
}

// Comma follows every member and element. Close takes back the last.
func (w *Writer) Comma() {
	w.Text = append(w.Text, ',')
	// Append grows a large buffer by a quarter, which leaves five times its size as garbage.
	if size := len(w.Text); size > maxKeptBytes && cap(w.Text)-size < 1024 && size <= w.maxBytes {
		w.Text = slices.Grow(w.Text, min(size, w.maxBytes-size)+4096)
	}
}

// Close ends an object or an array.
func (w *Writer) Close(bracket byte) {
	w.depth--
	if last := len(w.Text) - 1; w.Text[last] == ',' {
		w.Text = w.Text[:last]
	}
	w.Text = append(w.Text, bracket)
}

// Raw writes text that is JSON already.
func (w *Writer) Raw(text string) { w.Text = append(w.Text, text...) }

// Mark says what the next value stands for.
func (w *Writer) Mark(meaning message.Meaning) {
	w.marks = append(w.marks, message.Mark{At: uint32(len(w.Text)), Meaning: meaning})
}

// String writes text, which must be UTF-8.
func (w *Writer) String(text []byte) {
	const longestEscape = len(`\u0000`)
	if !utf8.Valid(text) {
		w.Fail(errors.New("a string is not UTF-8"))
		return
	}
	if longestEscape*len(text) > w.maxBytes-len(w.Text) {
		size := len(text)
		for _, c := range text {
			if c < ' ' && c != '\n' {
				size += longestEscape - 1
			}
		}
		if !w.hasRoom(size) {
			return
		}
	}
	w.Text = jsonscan.AppendString(w.Text, text)
}

// Bytes writes data as a base64 string.
func (w *Writer) Bytes(data []byte) {
	if w.hasRoom(base64.StdEncoding.EncodedLen(len(data))) {
		w.Mark(message.Base64)
		w.Text = append(base64.StdEncoding.AppendEncode(append(w.Text, '"'), data), '"')
	}
}

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Text = strconv.AppendInt(w.Text, n, 10) }

// Float writes a number of 32 or 64 bits, or the name of one that JSON lacks.
func (w *Writer) Float(number float64, bits int) {
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		w.Raw(`"NaN"`)
	case math.IsInf(number, 1):
		w.Raw(`"Infinity"`)
	case math.IsInf(number, -1):
		w.Raw(`"-Infinity"`)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		w.Text = strconv.AppendFloat(w.Text, number, 'e', -1, bits)
	default:
		// The point keeps a whole number a double for expressions, whose
		// arithmetic does not mix it with integers.
		if w.Text = strconv.AppendFloat(w.Text, number, 'f', -1, bits); number == math.Trunc(number) {
			w.Raw(".0")
		}
	}
}

const (
	// maxDecimalBytes holds any numeric of PostgreSQL. Finding the digits of a
	// far longer one takes minutes.
	maxDecimalBytes = 64 << 10
	// maxPlainScale is how many zeros are written before an exponent is used.
	maxPlainScale = 1000
)

// Decimal writes a two's-complement integer, divided by ten to the power of
// scale, with all of its digits.
func (w *Writer) Decimal(unscaled []byte, scale int) {
	if len(unscaled) > maxDecimalBytes {
		w.Fail(fmt.Errorf("a decimal has %d bytes; the limit is %d", len(unscaled), maxDecimalBytes))
		return
	}
	var buffer [24]byte
	digits := appendSigned(buffer[:0], unscaled)
	if scale < 0 || scale > maxPlainScale {
		w.Text = append(append(w.Text, digits...), 'e')
		w.Int(-int64(scale))
		return
	}
	if digits[0] == '-' {
		w.Text, digits = append(w.Text, '-'), digits[1:]
	}
	whole := max(0, len(digits)-scale)
	if w.Text = append(w.Text, digits[:whole]...); whole == 0 {
		w.Raw("0")
	}
	if scale > 0 {
		w.Raw(".")
		for range scale - len(digits) {
			w.Raw("0")
		}
		w.Text = append(w.Text, digits[whole:]...)
	}
}

func appendSigned(dst, bigEndian []byte) []byte {
	negative := len(bigEndian) > 0 && bigEndian[0] >= 0x80
	if len(bigEndian) <= 8 {
		var n int64
		if negative {
			n = -1
		}
		for _, c := range bigEndian {
			n = n<<8 | int64(c)
		}
		return strconv.AppendInt(dst, n, 10)
	}
	n := new(big.Int).SetBytes(bigEndian)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	return n.Append(dst, 10)
}

// Name returns a member's name as it is written, with its colon.
func Name(name string) string { return string(jsonscan.AppendString(nil, []byte(name))) + ":" }
