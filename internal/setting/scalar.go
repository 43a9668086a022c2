package setting

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decodeScalar never quotes the value, which may be a secret in the wrong place.
func decodeScalar(value any, into reflect.Value, kind Kind) error {
	number, isNumber := value.(json.Number)
	text, isText := value.(string)
	switch kind {
	case KindAny:
		raw, err := json.Marshal(value)
		into.SetBytes(raw)
		return err
	case KindBool:
		truth, isBool := value.(bool)
		if !isBool {
			return Mismatch("true or false", value)
		}
		into.SetBool(truth)
	case KindInteger:
		if !isNumber {
			return Mismatch("a whole number", value)
		}
		return decodeInteger(string(number), into)
	case KindNumber:
		if !isNumber {
			return Mismatch("a number", value)
		}
		parsed, err := number.Float64()
		if err != nil {
			return errors.New("is out of range")
		}
		into.SetFloat(parsed)
	case KindDuration, KindByteSize:
		unit, _ := into.Addr().Interface().(encoding.TextUnmarshaler)
		return unit.UnmarshalText([]byte(text + string(number)))
	default:
		if !isText {
			return Mismatch("text", value)
		}
		into.SetString(text)
	}
	return nil
}

func decodeInteger(digits string, into reflect.Value) error {
	// Many JSON writers print a whole number that was a float as 5.0.
	if whole, fraction, _ := strings.Cut(digits, "."); strings.Trim(fraction, "0") == "" {
		digits = whole
	}
	if strings.ContainsAny(digits, ".eE") {
		return errors.New("must be a whole number, written in digits")
	}
	bits := into.Type().Bits()
	if into.CanUint() {
		parsed, err := strconv.ParseUint(digits, 10, bits)
		if err != nil {
			return fmt.Errorf("must be between 0 and %d", ^uint64(0)>>(64-bits))
		}
		into.SetUint(parsed)
		return nil
	}
	parsed, err := strconv.ParseInt(digits, 10, bits)
	if err != nil {
		return fmt.Errorf("is out of range: it must fit in %d bits", bits)
	}
	into.SetInt(parsed)
	return nil
}

func checkScalar(value reflect.Value, shape *Shape, field *Field) error {
	if field.Enum != nil {
		if text := fmt.Sprint(value.Interface()); !slices.Contains(field.Enum, text) {
			return fmt.Errorf("must be one of %s, not %q", strings.Join(field.Enum, ", "), Shorten(text))
		}
	}
	if field.Min != "" && compareToBound(value, shape, field.Min) < 0 {
		return fmt.Errorf("must be at least %s", field.Min)
	}
	if field.Max != "" && compareToBound(value, shape, field.Max) > 0 {
		return fmt.Errorf("must be at most %s", field.Max)
	}
	return nil
}

func compareToBound(value reflect.Value, shape *Shape, tag string) int {
	bound := reflect.New(value.Type()).Elem()
	if err := decodeScalar(valueOfTag(tag, shape), bound, shape.Kind); err != nil {
		panic(fmt.Sprintf("setting: the bound %q %s", tag, err))
	}
	switch {
	case value.CanInt():
		return cmp.Compare(value.Int(), bound.Int())
	case value.CanUint():
		return cmp.Compare(value.Uint(), bound.Uint())
	default:
		return cmp.Compare(value.Float(), bound.Float())
	}
}

// Mismatch says that a JSON value is of the wrong sort, without quoting it.
func Mismatch(wanted string, value any) error {
	found := "null"
	switch value.(type) {
	case string:
		found = "text"
	case bool:
		found = "true or false"
	case json.Number:
		found = "a number"
	case []any:
		found = "a list"
	case map[string]any:
		found = "an object"
	}
	return fmt.Errorf("must be %s, not %s", wanted, found)
}
