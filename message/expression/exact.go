package expression

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"subfleet/message"
)

// selected is a scalar of a payload that says more than its CEL value does: the
// digits of a decimal, or that a string stands for bytes. It passes unchanged
// through lists, maps and conditions, and functions are given its plain value.
type selected struct {
	ref.Val
	source Value
}

func plain(value ref.Val) ref.Val {
	if s, isSelected := value.(*selected); isSelected {
		return s.Val
	}
	return value
}

// isNumber includes Protobuf's long integers, whose plain value is a string.
func isNumber(value ref.Val) bool {
	switch v := value.(type) {
	case types.Int, types.Uint, types.Double:
		return true
	case *selected:
		return v.source.Kind() == KindNumber
	}
	return false
}

// plainNumber is plain for where a number is wanted.
func plainNumber(value ref.Val) ref.Val {
	if s, isSelected := value.(*selected); isSelected && s.source.meaning() == message.Digits {
		number, _ := scalarOf(s.source.digits())
		return number
	}
	return plain(value)
}

// plainBytes is plain for where bytes are wanted.
func plainBytes(value ref.Val) ref.Val {
	if s, isSelected := value.(*selected); isSelected && s.source.Kind() == KindBytes {
		data, _ := s.source.AppendText(nil) // A decoder wrote the base64.
		return types.Bytes(data)
	}
	return plain(value)
}

// plainOrDigits gives a number that a double would round as text.
func plainOrDigits(value ref.Val) ref.Val {
	if s, isSelected := value.(*selected); isSelected {
		if rounded, isDouble := s.Val.(types.Double); isDouble {
			if digits := decimalOf(s).String(); digits != strconv.FormatFloat(float64(rounded), 'f', -1, 64) {
				return types.String(digits)
			}
		}
	}
	return plain(value)
}

// largestExact is the last of the integers that a double holds without gaps.
const largestExact = 1 << 53

// losesUnits reports a payload's number that is written out in full, and of which
// a double would change even the whole part.
func losesUnits(m *meter, value ref.Val) bool {
	if !isRounded(value) {
		return false
	}
	s := value.(*selected)
	if math.Abs(float64(s.Val.(types.Double))) < largestExact {
		return false
	}
	m.read(lengthOf(value))
	return !bytes.ContainsAny(s.source.text, "eE") && plainOrDigits(value).Type() == types.StringType
}

func tooLongForADouble() ref.Val {
	return faultf("a number has too many digits to compute with as a double; write double(...) around it to round it")
}

// negated changes the sign of a selected number that is no integer, and no digit.
func negated(m *meter, number *selected) ref.Val {
	m.read(lengthOf(number))
	m.allocate(lengthOf(number))
	if decimalOf(number).sign == 0 {
		return number
	}
	text, wasNegative := bytes.CutPrefix(number.source.text, []byte("-"))
	if !wasNegative {
		text = append([]byte("-"), text...)
	}
	return &selected{Val: -number.Val.(types.Double), source: Value{text: text}}
}

// decimal is a number of any length: 0.digits times ten to the power of point.
// Its digits neither begin nor end with a zero, so equal numbers are equal decimals.
type decimal struct {
	sign   int
	digits string
	point  int64
}

// decimalOf takes an integer, or a number that was selected.
func decimalOf(number ref.Val) decimal {
	var text string
	if s, isSelected := number.(*selected); isSelected {
		text = string(s.source.digits())
	} else {
		text, _ = scalarText(number)
	}
	text, negative := strings.CutPrefix(text, "-")
	mantissa, power, _ := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, _ := strconv.ParseInt(power, 10, 62)
	digits := strings.TrimLeft(whole+fraction, "0")
	d := decimal{sign: 1, digits: strings.TrimRight(digits, "0"), point: int64(len(digits)-len(fraction)) + exponent}
	if d.digits == "" {
		return decimal{}
	}
	if negative {
		d.sign = -1
	}
	return d
}

func (d decimal) compare(other decimal) int {
	return cmp.Or(cmp.Compare(d.sign, other.sign), d.sign*cmp.Compare(d.point, other.point), d.sign*strings.Compare(d.digits, other.digits))
}

// truncated is the number without its fraction.
func (d decimal) truncated() decimal {
	if d.point <= 0 {
		return decimal{}
	}
	d.digits = strings.TrimRight(d.digits[:min(int64(len(d.digits)), d.point)], "0")
	return d
}

// maxZeros covers every double. Beyond it, a few bytes could ask for gigabytes.
const maxZeros = 400

// String has no needless zero, and no exponent unless that spares hundreds.
func (d decimal) String() (text string) {
	switch length := int64(len(d.digits)); {
	case d.sign == 0:
		return "0"
	case d.point > length+maxZeros || d.point < -maxZeros:
		text = d.digits + "e" + strconv.FormatInt(d.point-length, 10)
	case d.point <= 0:
		text = "0." + strings.Repeat("0", int(-d.point)) + d.digits
	case d.point >= length:
		text = d.digits + strings.Repeat("0", int(d.point-length))
	default:
		text = d.digits[:d.point] + "." + d.digits[d.point:]
	}
	if d.sign < 0 {
		return "-" + text
	}
	return text
}
