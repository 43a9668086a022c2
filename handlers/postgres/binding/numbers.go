package binding

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"subfleet/message/expression"
)

// decimal is digits times ten to the exponent. The digits have no zero at either
// end, so zero has none.
type decimal struct {
	negative bool
	digits   []byte
	exponent int
}

func parseDecimal(text []byte) (number decimal, ok bool) {
	text = bytes.TrimSpace(text)
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		number.negative, text = text[0] == '-', text[1:]
	}
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(string(text[e+1:]), 10, 32)
		if err != nil {
			return decimal{}, false
		}
		number.exponent, text = int(exponent), text[:e]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole)+len(fraction) == 0 || !allDigits(whole) || !allDigits(fraction) {
		return decimal{}, false
	}
	all := append(whole[:len(whole):len(whole)], fraction...)
	significant := bytes.TrimRight(all, "0")
	number.exponent += len(all) - len(significant) - len(fraction)
	if number.digits = bytes.TrimLeft(significant, "0"); len(number.digits) == 0 {
		return decimal{}, true
	}
	return number, true
}

func (t *Type) isNumber() bool {
	return t.family == integer || t.family == float || t.family == numeric
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}

var (
	errNotANumber = errors.New("is not a number")
	errFraction   = errors.New("has a fraction")
	errRange      = errors.New("is out of the type's range")
)

// wholeNumber reads text, times ten to the shift, as an integer of so many bits.
func wholeNumber(text []byte, shift, bits int) (int64, error) {
	const mostDigits = 19
	number, ok := parseDecimal(text)
	switch zeros := number.exponent + shift; {
	case !ok:
		return 0, errNotANumber
	case len(number.digits) == 0:
		return 0, nil
	case zeros < 0:
		return 0, errFraction
	case zeros+len(number.digits) > mostDigits:
		return 0, errRange
	default:
		var buffer [mostDigits + 1]byte
		plain := append(buffer[:0], '+')
		if number.negative {
			plain[0] = '-'
		}
		plain = append(append(plain, number.digits...), "000000000000000000"[:zeros]...)
		n, err := strconv.ParseInt(string(plain), 10, bits)
		if err != nil {
			return 0, errRange
		}
		return n, nil
	}
}

// fitInteger rewrites the number at the end of dst, such as 7.0, as an integer.
func (t *Type) fitInteger(dst []byte, start int) ([]byte, error) {
	// A quarter as many digits as bits always fit.
	if text := dst[start:]; len(text) > 0 && len(text) <= t.bits/4 && text[0] != '0' && allDigits(text) {
		return dst, nil
	}
	n, err := wholeNumber(dst[start:], 0, t.bits)
	return strconv.AppendInt(dst[:start], n, 10), err
}

// rounded is the error for a value of which PostgreSQL would drop a part.
func rounded(format string, args ...any) error {
	return fmt.Errorf(format+"; set round to store it rounded", args...)
}

// safeDigits is how many digits of any decimal survive the trip through a float.
func (t *Type) safeDigits() int {
	if t.bits == 32 {
		return 6
	}
	return 15
}

func (t *Type) checkUnsigned(text []byte) error {
	if _, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, t.bits); err == nil {
		return nil
	}
	if _, isNumber := parseDecimal(text); isNumber {
		return errRange
	}
	return errNotANumber
}

// decoration is what PostgreSQL passes over in money, and since version 16 in numeric.
var decoration = strings.NewReplacer("_", "", "$", "", ",", "")

// checkFraction refuses a number that the type would round. It leaves a word, such
// as NaN, to PostgreSQL.
func (t *Type) checkFraction(text []byte, as Encoding) error {
	if as.Round || t.family == numeric && t.modifier < 0 && t.maxDigits == 0 || t.family == float && len(text) <= t.safeDigits() && !bytes.ContainsAny(text, "xX") {
		return nil
	}
	number, ok := parseDecimal(text)
	if !ok && bytes.ContainsAny(text, "0123456789") {
		if number, ok = parseDecimal([]byte(decoration.Replace(string(text)))); !ok || t.family == float {
			return errNotANumber
		}
	}
	switch {
	case len(number.digits) == 0:
		return nil
	case t.maxDigits > 0 && len(number.digits) > t.maxDigits:
		return rounded("has more than the %d digits that the cast from a float keeps", t.maxDigits)
	}
	if t.family == numeric {
		// The scale is the modifier's low 11 bits, with a sign.
		if scale := int((t.modifier-modifierOffset)&0x7ff^0x400) - 0x400; t.modifier >= 0 && -number.exponent > scale {
			return rounded("has more than %d decimal places", scale)
		}
		return nil
	}
	stored, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), t.bits)
	if err != nil {
		return errRange
	}
	// Printers of floats give either the shortest text, or a fixed number of digits.
	for _, precision := range []int{-1, len(number.digits) - 1} {
		if back, _ := parseDecimal(strconv.AppendFloat(nil, stored, 'e', precision, t.bits)); bytes.Equal(back.digits, number.digits) {
			return nil
		}
	}
	if isJavaRendering(text, number.digits, stored, t.bits) {
		return nil
	}
	return rounded("has more digits than %s holds", t.Name)
}

// isJavaRendering allows for Java before 19, and so for Kafka Connect. It writes
// some large floats with an exponent and a last digit that is cut off, not rounded.
func isJavaRendering(text, digits []byte, stored float64, bits int) bool {
	const mostDigits = 18
	// Smaller floats have a fraction, and Java rounds those correctly.
	least := float64(1 << 53)
	if bits == 32 {
		least = 1 << 24
	}
	exact, _ := parseDecimal(strconv.AppendFloat(nil, stored, 'f', 0, 64))
	return bytes.ContainsRune(text, 'E') && len(digits) <= mostDigits && math.Abs(stored) >= least && bytes.HasPrefix(exact.digits, digits)
}

// maxUnscaledBytes holds the largest numeric, and bounds the time of the conversion.
const maxUnscaledBytes = 1 << 16

func appendUnscaled(dst []byte, value expression.Value, scale int) ([]byte, error) {
	raw, err := bytesOf(value, Base64)
	switch {
	case err != nil:
		return nil, err
	case len(raw) == 0:
		return nil, errNotANumber
	case len(raw) > maxUnscaledBytes:
		return nil, errRange
	}
	number := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		number.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))), number)
		dst = append(dst, '-')
	}
	digits := number.Append(nil, 10)
	if scale <= 0 {
		return append(append(dst, digits...), bytes.Repeat([]byte("0"), -scale)...), nil
	}
	digits = append(bytes.Repeat([]byte("0"), max(0, scale+1-len(digits))), digits...)
	point := len(digits) - scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), nil
}
