package expression

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"cel.dev/cel-go/common/types"

	"subfleet/message/jsonscan"
)

// AppendText appends the value bare: a string without quotes, bytes as they
// are, a number with every digit, a timestamp in RFC 3339, a duration such as
// 1h30m0s, a list or a map as JSON, and nothing for null.
func (v Value) AppendText(dst []byte) ([]byte, error) {
	switch kind := v.Kind(); {
	case kind == KindNull:
		return dst, nil
	case kind == KindList || kind == KindMap:
		return v.AppendJSON(dst)
	case kind == KindDuration:
		return append(dst, v.Duration().String()...), nil
	case v.computed != nil:
		if n, isInt := v.computed.(types.Int); isInt {
			return strconv.AppendInt(dst, int64(n), 10), nil
		}
		text, err := scalarText(v.computed)
		return append(dst, text...), err
	case kind == KindString:
		return unquote(dst, v.text)
	case kind == KindBytes:
		return base64.StdEncoding.AppendDecode(dst, v.text[1:len(v.text)-1])
	case kind == KindNumber:
		return append(dst, v.digits()...), nil
	}
	return append(dst, v.text...), nil
}

func unquote(dst, quoted []byte) ([]byte, error) {
	text, isExact := jsonscan.Unquoted(nil, quoted)
	if !isExact {
		return nil, errors.New(`a string holds half of a surrogate pair, such as \ud83d, which is no character`)
	}
	return append(dst, text...), nil
}

// AppendJSON appends the value as JSON, with bytes in base64, a timestamp in
// RFC 3339 and a duration in nanoseconds. It refuses what JSON cannot hold.
func (v Value) AppendJSON(dst []byte) ([]byte, error) {
	if v.text != nil {
		return append(dst, v.text...), nil
	}
	switch computed := v.computed.(type) {
	case nil:
		return append(dst, "null"...), nil
	case types.String:
		return appendJSONString(dst, string(computed))
	case types.Int:
		return strconv.AppendInt(dst, int64(computed), 10), nil
	case *record:
		return computed.appendJSON(dst)
	case types.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), computed), '"'), nil
	case types.Duration:
		return strconv.AppendInt(dst, computed.Nanoseconds(), 10), nil
	case types.Timestamp:
		dst, err := v.AppendText(append(dst, '"'))
		return append(dst, '"'), err
	case types.Double:
		if math.IsNaN(float64(computed)) || math.IsInf(float64(computed), 0) {
			return nil, fmt.Errorf("the expression gives the number %v, which JSON cannot hold", computed)
		}
		text, err := json.Marshal(float64(computed))
		return append(dst, text...), err
	}
	switch v.Kind() {
	case KindList:
		return v.appendList(dst)
	case KindMap:
		return v.appendMap(dst)
	}
	return v.AppendText(dst)
}

// appendNested leaves out the white space of a part of the payload, so that
// what an expression builds is one line.
func (v Value) appendNested(dst []byte) ([]byte, error) {
	if v.text != nil && (v.text[0] == '{' || v.text[0] == '[') {
		return jsonscan.AppendCompact(dst, v.text), nil
	}
	return v.AppendJSON(dst)
}

func (v Value) appendList(dst []byte) (_ []byte, err error) {
	dst = append(dst, '[')
	start := len(dst)
	for element := range v.Elements() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst, err = element.appendNested(dst); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func (v Value) appendMap(dst []byte) (_ []byte, err error) {
	dst = append(dst, '{')
	start := len(dst)
	for name, value := range v.Members() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst, err = appendJSONString(dst, name); err != nil {
			return nil, err
		}
		if dst, err = value.appendNested(append(dst, ':')); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func (r *record) appendJSON(dst []byte) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, value := range r.values {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = valueOf(value).appendNested(append(dst, r.written[i]...)); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendJSONString(dst []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the expression puts text that is not UTF-8 into JSON; write bytes(...) around it to get base64")
	}
	return jsonscan.AppendString(dst, []byte(text)), nil
}
