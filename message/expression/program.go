package expression

import (
	"encoding/json"
	"iter"
	"math"
	"strconv"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	plan cel.Program
}

func (p *Program) eval(in *Input) (ref.Val, error) {
	value, _, err := p.plan.Eval((*variables)(in))
	return orNull(value), err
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
		return false, wrongType(value.Type().TypeName(), Bool)
	}
	return bool(result), nil
}

// Eval gives the result exactly, whatever its kind.
func (p *Program) Eval(in *Input) (Value, error) {
	result, err := p.eval(in)
	if err != nil {
		return Value{}, err
	}
	if err := checkIsData(result); err != nil {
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
			return shortestDecimal(v.source.digits()), nil
		}
		return scalarText(v.Val)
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
	return "", wrongType(value.Type().TypeName(), Key)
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
	return 0, false, wrongType(value.Type().TypeName(), Int)
}

func wholeNumber(value ref.Val) (int64, bool) {
	switch v := value.(type) {
	case *selected:
		n, err := strconv.ParseInt(shortestDecimal(v.source.digits()), 10, 64)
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
		return time.Parse(time.RFC3339, string(v))
	}
	if millis, ok := wholeNumber(value); ok {
		return time.UnixMilli(millis), nil
	}
	return time.Time{}, wrongType(value.Type().TypeName(), Time)
}

// Value is Eval for callers that have not moved to it yet.
func (p *Program) Value(in *Input) (any, error) {
	value, err := p.Eval(in)
	switch {
	case err != nil || value.Kind() == KindNull:
		return nil, err
	case value.Kind() == KindList || value.Kind() == KindMap:
		text, err := value.AppendJSON(nil)
		return json.RawMessage(text), err
	}
	return plain(value.asCEL()).Value(), nil
}

// elements yields a list's elements, or a map's keys.
func elements(collection ref.Val) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		for it := collection.(traits.Iterable).Iterator(); it.HasNext() == types.True; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}
