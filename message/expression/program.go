package expression

import (
	"encoding/json"
	"fmt"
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
	if optional, ok := value.(*types.Optional); ok {
		if !optional.HasValue() {
			return types.NullValue, nil
		}
		return optional.GetValue(), nil
	}
	return value, err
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

// Key gives a scalar as text. 7, 7.0 and "7" are one key, and null is "".
func (p *Program) Key(in *Input) (string, error) {
	value, err := p.eval(in)
	if err != nil {
		return "", err
	}
	return scalarText(value)
}

// Bytes is Key for where null, which gives nil, differs from empty.
func (p *Program) Bytes(in *Input) ([]byte, error) {
	value, err := p.eval(in)
	if err != nil || value == types.NullValue {
		return nil, err
	}
	text, err := scalarText(value)
	return []byte(text), err
}

func scalarText(value ref.Val) (string, error) {
	switch v := value.(type) {
	case types.String:
		return string(v), nil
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

// Value gives nil, a bool, int64, uint64, float64, string, []byte, time.Time or
// time.Duration; or a json.RawMessage for a map or list, which has the
// payload's own bytes if it comes straight from there.
func (p *Program) Value(in *Input) (any, error) {
	value, err := p.eval(in)
	if err != nil {
		return nil, err
	}
	plain, err := native(value)
	switch plain.(type) {
	case []any, map[string]any:
		text, err := json.Marshal(plain)
		return json.RawMessage(text), err
	}
	return plain, err
}

func native(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Bytes, types.Timestamp, types.Duration:
		return v.Value(), nil
	case *object:
		return json.RawMessage(v.text), nil
	case *array:
		return json.RawMessage(v.text), nil
	case traits.Lister:
		list := []any{}
		for element := range elements(v) {
			plain, err := native(element)
			if err != nil {
				return nil, err
			}
			list = append(list, plain)
		}
		return list, nil
	case traits.Mapper:
		byName := map[string]any{}
		for key := range elements(v) {
			name, err := scalarText(key)
			if err != nil {
				return nil, err
			}
			if byName[name], err = native(v.Get(key)); err != nil {
				return nil, err
			}
		}
		return byName, nil
	}
	return nil, fmt.Errorf("the expression gives %s, which is not data", value.Type().TypeName())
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
