package binding

import (
	"cmp"
	"errors"
	"time"

	"subfleet/message"
	"subfleet/message/expression"
)

// infinities are the numbers that Debezium's PostgreSQL connector writes for
// infinite timestamps and dates, by their unit.
var infinities = map[time.Duration]map[string]string{
	time.Microsecond: {"9223372036825200000": "infinity", "-9223372036832400000": "-infinity"},
	time.Millisecond: {
		"9223372036825200000": "infinity", "-9223372036832400000": "-infinity", "9223372036825200": "infinity", "-9223372036832400": "-infinity",
	},
	// The days overflow, and differently in a snapshot and in the log.
	day: {"-2147472692": "infinity", "-2147472691": "-infinity", "-622191234": "infinity", "-625821272": "-infinity"},
}

// appendDebezium takes the values that have a form of Debezium's own.
func (t *Type) appendDebezium(dst []byte, value expression.Value, as Encoding) (_ []byte, taken bool, err error) {
	kind := value.Kind()
	as.Debezium = false
	switch {
	case kind == expression.KindNumber && t.isTemporal():
		text, _ := value.AppendText(dst) // A number always has a text.
		as.Unit = cmp.Or(as.Unit, value.Unit(), onlyUnit[t.family])
		if infinity, is := infinities[as.Unit][string(text[len(dst):])]; is && t.family != interval {
			return append(dst, infinity...), true, nil
		}
		dst, err = t.Append(dst, value, as)
	case kind == expression.KindMap && t.isNumber():
		dst, err = t.appendVariableScale(dst, value, as)
	case kind == expression.KindString && as.Strings == Undeclared && t.isNumber():
		// "1234" is both a number and base64, by the connector's decimal.handling.mode.
		if _, err := bytesOf(value, Base64); err != nil {
			return dst, false, nil //nolint:nilerr // What is not base64 is a plain number.
		}
		err = ErrUnknownScale
	case kind == expression.KindString && (as.Strings == JSONText || as.Strings == Undeclared) && t.family == bytea:
		// "cafe" is both base64 and hex, by the connector's binary.handling.mode.
		err = ErrUnknownBytes
	case kind == expression.KindMap && t.family == point:
		dst, err = appendPoint(dst, value)
	case kind == expression.KindString && t.family == hstore:
		dst, err = appendHstoreOfJSON(dst, value)
	case t.family == bitString:
		dst, err = t.appendBits(dst, value)
	default:
		return dst, false, nil
	}
	return dst, true, err
}

// onlyUnit has the types for which Debezium has one unit under all its settings.
var onlyUnit = map[family]time.Duration{date: day, interval: time.Microsecond}

// appendVariableScale takes {scale, value}, the form of a numeric with no declared scale.
func (t *Type) appendVariableScale(dst []byte, number expression.Value, as Encoding) ([]byte, error) {
	unscaled, _ := number.Member("value")
	scale, _ := number.Member("scale")
	text, _ := scale.AppendText(nil) // Only a number passes the next line.
	places, err := wholeNumber(text, 0, 16)
	if kind := unscaled.Kind(); err != nil || kind != expression.KindString && kind != expression.KindBytes {
		return nil, errNotANumber
	}
	as.Strings, as.Scale = UnscaledDecimal, int(places)
	return t.Append(dst, unscaled, as)
}

func appendPoint(dst []byte, coordinates expression.Value) ([]byte, error) {
	x, _ := coordinates.Member("x")
	y, _ := coordinates.Member("y")
	dst, errX := x.AppendText(append(dst, '('))
	dst, errY := y.AppendText(append(dst, ','))
	return append(dst, ')'), errors.Join(errX, errY)
}

func appendHstoreOfJSON(dst []byte, quoted expression.Value) ([]byte, error) {
	text, _ := quoted.AppendText(nil) // A string always has a text.
	var in expression.Input
	in.Reset(&message.Decoded{Payload: text})
	members, err := in.JSON()
	if err != nil || members.Kind() != expression.KindMap {
		return nil, errors.New("is not the JSON text of an object")
	}
	return appendHstore(dst, members)
}

// appendBits takes a bool for one bit, or else bytes with the lowest first.
func (t *Type) appendBits(dst []byte, value expression.Value) ([]byte, error) {
	raw, err := bytesOf(value, Base64)
	if value.Kind() == expression.KindBool {
		raw = map[string][]byte{"true": {1}}[string(raw)]
	}
	for i := max(int(t.modifier), 8*len(raw)) - 1; i >= 0; i-- {
		var bit byte
		if i/8 < len(raw) {
			bit = raw[i/8] >> (i % 8) & 1
		}
		if i < int(t.modifier) {
			dst = append(dst, '0'+bit)
		} else if bit == 1 {
			return nil, errRange
		}
	}
	return dst, err
}
