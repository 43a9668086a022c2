package binding

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"unicode/utf8"

	"subfleet/message/expression"
)

// Append appends the text from which PostgreSQL reads a value that is not null.
// An error says what is wrong with the value, as in "has a fraction".
func (t *Type) Append(dst []byte, value expression.Value, as Encoding) (_ []byte, err error) {
	kind := value.Kind()
	if as.Debezium {
		if text, taken, err := t.appendDebezium(dst, value, as); taken {
			return text, err
		}
	}
	start := len(dst)
	switch {
	case t.family == array && kind == expression.KindList:
		return t.appendArray(dst, value, as)
	case t.family == composite && kind == expression.KindMap:
		return t.appendComposite(dst, value, as)
	case t.family == hstore && kind == expression.KindMap:
		return appendHstore(dst, value)
	case t.family == bytea:
		return appendBytea(dst, value, as)
	case t.isTemporal():
		return t.appendTemporal(dst, value, as)
	case as.Strings == UnscaledDecimal && (kind == expression.KindString || kind == expression.KindBytes):
		dst, err = appendUnscaled(dst, value, as.Scale)
	case t.family == jsonText && !as.holdsJSONText(kind):
		dst, err = value.AppendJSON(dst)
	case kind == expression.KindDuration:
		dst, err = appendDuration(dst, value.Duration().Nanoseconds(), 1)
	default:
		dst, err = value.AppendText(dst)
	}
	if err != nil {
		return nil, err
	}
	if t.family == integer {
		return t.fitInteger(dst, start)
	}
	return dst, t.checkWritten(dst[start:], as)
}

func (as Encoding) holdsJSONText(kind expression.Kind) bool {
	return (as.Strings == JSONText || as.Strings == Undeclared) && (kind == expression.KindString || kind == expression.KindBytes)
}

func (t *Type) checkText(text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		return errors.New("has a NUL character or is not UTF-8, so only bytea can hold it")
	}
	if t.maxBytes > 0 && len(text) > t.maxBytes {
		return fmt.Errorf("has %d bytes, and the type %s would keep only %d", len(text), t.Name, t.maxBytes)
	}
	// PostgreSQL refuses these too, but does not say for which column.
	bits := int(t.modifier)
	if misfits := t.family == bitString && len(text) != bits || t.family == varyingBitString && len(text) > bits; misfits && bits > 0 && allDigits(text) {
		return fmt.Errorf("has a length of %d, and the type's is %d", len(text), bits)
	}
	if t.family == paddedCharacters {
		text = bytes.TrimRight(text, " ")
	}
	// PostgreSQL cuts spaces that go past the length without a word.
	limit := int(t.modifier) - modifierOffset
	if (t.family == characters || t.family == paddedCharacters) && limit > 0 && len(text) > limit && utf8.RuneCount(text) > limit {
		return fmt.Errorf("has more than %d characters", limit)
	}
	return nil
}

func appendBytea(dst []byte, value expression.Value, as Encoding) ([]byte, error) {
	raw, err := bytesOf(value, as.Strings)
	return hex.AppendEncode(append(dst, `\x`...), raw), err
}

func bytesOf(value expression.Value, form StringForm) ([]byte, error) {
	text, err := value.AppendText(nil)
	switch {
	case err != nil || value.Kind() != expression.KindString:
	case form == Base64:
		if text, err = base64.StdEncoding.AppendDecode(nil, text); err != nil {
			err = errors.New("is not base64")
		}
	case form == Hex:
		if text, err = hex.AppendDecode(nil, text); err != nil {
			err = errors.New("is not hexadecimal")
		}
	}
	return text, err
}

// AppendIdentity appends what Append gave, in a form that is the same for values
// that the type takes as equal, such as 1.5 and 1.50.
func (t *Type) AppendIdentity(dst, text []byte) []byte {
	switch t.family {
	case caseless:
		return append(dst, bytes.ToLower(text)...)
	case uuid:
		for _, c := range text {
			if c != '-' && c != '{' && c != '}' {
				dst = append(dst, c|0x20)
			}
		}
		return dst
	case paddedCharacters:
		text = bytes.TrimRight(text, " ")
	case numeric, float:
		if number, ok := parseDecimal(text); ok {
			if number.negative {
				dst = append(dst, '-')
			}
			return fmt.Appendf(dst, "%se%d", number.digits, number.exponent)
		}
	case date, timestamp, zonedTimestamp:
		return appendMomentIdentity(dst, text)
	}
	return append(dst, text...)
}
