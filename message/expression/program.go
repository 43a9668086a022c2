package expression

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	plan  cel.Program
	since int
	texts []string
}

// Texts are the strings and bytes in the expression that may become a part of its result.
func (p *Program) Texts() []string { return p.texts }

func (p *Program) eval(in *Input) (result ref.Val, err error) {
	in.meter = newMeter(len(in.msg.Payload) + len(in.msg.DecodedKey) + in.msg.Size() - len(in.msg.Body))
	defer in.meter.finish()
	defer func() {
		// The meter stops measure as it stops CEL.
		switch cause := recover().(type) {
		case nil:
		case interpreter.EvalCancelledError:
			err = cause
		default:
			panic(cause)
		}
	}()
	if result, _, err = p.plan.Eval((*variables)(in)); err != nil {
		return nil, explain(err)
	}
	// What was built is counted again, as the text that it will be.
	in.meter.bytes = 0
	return orNull(result), measure(&in.meter, result)
}

// measure counts the text of a result, which can be far longer than the memory
// that it takes, since a list may hold one value many times. It refuses what no
// Kind covers, such as a type.
func measure(m *meter, value ref.Val) (err error) {
	const punctuation = 8
	switch v := orNull(value).(type) {
	case types.Bool, types.Null, types.Int, types.Uint, types.Double, types.Timestamp, types.Duration:
		m.allocate(2 * punctuation)
	case types.String, types.Bytes, *selected:
		m.allocate(punctuation + lengthOf(v))
	case *object, *array:
		m.allocate(len(valueOf(v).text))
	case *record:
		m.allocate(punctuation)
		for i := 0; i < len(v.names) && err == nil; i++ {
			m.allocate(len(v.names[i]))
			err = measure(m, v.values[i])
		}
	case *list:
		m.allocate(punctuation)
		for i := 0; i < len(v.values) && err == nil; i++ {
			err = measure(m, v.values[i])
		}
	case traits.Lister, traits.Mapper:
		m.allocate(punctuation)
		byKey, isMap := v.(traits.Mapper)
		for element := range elements(v) {
			if err = measure(m, element); err == nil && isMap {
				err = measure(m, byKey.Get(element))
			}
			if err != nil {
				break
			}
		}
		if built, isBuilt := v.(*dictionary); isBuilt && err == nil {
			err = built.checkNames()
		}
	default:
		err = fmt.Errorf("the expression gives %s, which is not data", describe(v))
	}
	return err
}

// orNull gives what an optional holds, or null for an empty one.
func orNull(value ref.Val) ref.Val {
	optional, isOptional := value.(*types.Optional)
	switch {
	case !isOptional:
		return value
	case optional.HasValue():
		return orNull(optional.GetValue())
	}
	return types.NullValue
}

// Bool evaluates a filter.
func (p *Program) Bool(in *Input) (bool, error) {
	value, err := p.eval(in)
	if err != nil {
		return false, err
	}
	result, ok := value.(types.Bool)
	if !ok {
		return false, wrongType(describe(value), Bool)
	}
	return bool(result), nil
}

// Eval gives the result exactly, whatever its kind.
func (p *Program) Eval(in *Input) (Value, error) {
	result, err := p.eval(in)
	if err != nil {
		return Value{}, err
	}
	return valueOf(result), nil
}

// Key gives a scalar as text. 7, 7.0 and "7" are one key, and null is "". Bytes
// of the payload stay in base64, as the payload shows them.
func (p *Program) Key(in *Input) (string, error) {
	value, err := p.eval(in)
	if err != nil {
		return "", err
	}
	return scalarText(value)
}

// Bytes is Key for where null, which gives nil, differs from empty, and where
// bytes of the payload are wanted as bytes.
func (p *Program) Bytes(in *Input) ([]byte, error) {
	value, err := p.eval(in)
	if err != nil || value == types.NullValue {
		return nil, err
	}
	if exact := valueOf(value); exact.Kind() == KindBytes {
		return exact.AppendText([]byte{})
	}
	text, err := scalarText(value)
	return []byte(text), err
}

func scalarText(value ref.Val) (string, error) {
	switch v := value.(type) {
	case types.String:
		return string(v), nil
	case *selected:
		if v.source.Kind() == KindNumber {
			return decimalOf(v).String(), nil
		}
		text, err := unquote(nil, v.source.text)
		return string(text), err
	case types.Int:
		return strconv.FormatInt(int64(v), 10), nil
	case types.Uint:
		return strconv.FormatUint(uint64(v), 10), nil
	case types.Double:
		return strconv.FormatFloat(float64(v), 'f', -1, 64), nil
	case types.Bytes:
		return string(v), nil
	case types.Bool:
		return strconv.FormatBool(bool(v)), nil
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Null:
		return "", nil
	}
	return "", wrongType(describe(value), Key)
}

// Int gives an integer, or false for null.
func (p *Program) Int(in *Input) (n int64, given bool, err error) {
	value, err := p.eval(in)
	if err != nil || value == types.NullValue {
		return 0, false, err
	}
	if n, ok := wholeNumber(value); ok {
		return n, true, nil
	}
	return 0, false, wrongType(describe(value), Int)
}

func wholeNumber(value ref.Val) (int64, bool) {
	switch v := value.(type) {
	case *selected:
		if !isNumber(v) {
			return 0, false
		}
		n, err := strconv.ParseInt(decimalOf(v).String(), 10, 64)
		return n, err == nil
	case types.Int:
		return int64(v), true
	case types.Uint:
		return int64(v), v <= math.MaxInt64
	case types.Double:
		return int64(v), types.Double(int64(v)) == v
	}
	return 0, false
}

// Time gives a moment, or the zero time for null.
func (p *Program) Time(in *Input) (time.Time, error) {
	value, err := p.eval(in)
	if err != nil || value == types.NullValue {
		return time.Time{}, err
	}
	switch v := value.(type) {
	case types.Timestamp:
		return v.Time, nil
	case types.String:
		moment, err := time.Parse(time.RFC3339, string(v))
		if err != nil {
			return moment, errors.New(`the expression gives a string that is not a time such as "2026-01-31T09:00:00Z"`)
		}
		return moment, nil
	}
	if millis, ok := wholeNumber(value); ok {
		if year := time.UnixMilli(millis).UTC().Year(); year < 1 || year > 9999 {
			return time.Time{}, fmt.Errorf("the expression gives %d, which as milliseconds since 1970 is in the year %d", millis, year)
		}
		return time.UnixMilli(millis), nil
	}
	return time.Time{}, wrongType(describe(value), Time)
}
