package setting

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// Decode fills the struct that into points to from a JSON object, by its tags.
// Its error is the Problems of the whole object. No data means an empty object.
func Decode(data []byte, into any) error {
	var value any
	if len(data) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil || !json.Valid(data) {
			return Problems{{Cause: "is not valid JSON"}}
		}
	}
	return DecodeValue(value, into).Err()
}

// DecodeValue is Decode for parsed JSON, in which numbers are json.Number.
func DecodeValue(value, into any) Problems {
	var d decoder
	d.decode(value, reflect.ValueOf(into).Elem(), ShapeOf(into), &Field{}, "")
	return d.problems
}

// CheckFragment finds the faults in parsed JSON that no merge could mend: it is
// DecodeValue without required fields and without Checkers.
func CheckFragment(value, settings any) Problems {
	d := decoder{fragment: true}
	d.decode(value, reflect.ValueOf(settings).Elem(), ShapeOf(settings), &Field{}, "")
	return d.problems
}

// mostUnknown bounds the search for nearest names in one object.
const mostUnknown = 20

type decoder struct {
	fragment bool
	problems Problems
}

// decode applies the enum and bounds of field to the items of a list or map too.
func (d *decoder) decode(value any, into reflect.Value, shape *Shape, field *Field, path string) {
	for into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch shape.Kind {
	case KindObject:
		d.decodeObject(value, into, shape, path)
	case KindList:
		d.decodeList(value, into, shape, field, path)
	case KindMap:
		d.decodeMap(value, into, shape, field, path)
	default:
		if err := decodeScalar(value, into, shape.Kind); err != nil {
			d.problems.Add(path, "%s", err)
		} else if err := checkScalar(into, shape, field); err != nil {
			d.problems.Add(path, "%s", err)
		}
	}
}

func (d *decoder) decodeObject(value any, into reflect.Value, shape *Shape, path string) {
	object, isObject := value.(map[string]any)
	if !isObject && value != nil {
		d.problems.Add(path, "%s", Mismatch("an object", value))
		return
	}
	before := len(d.problems)
	var unknown []string
	for name, member := range object {
		if member != nil && shape.Field(name) == nil {
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	for i, name := range unknown {
		if i == mostUnknown {
			d.problems.Add(path, "has %d more unknown fields", len(unknown)-i)
			break
		}
		d.problems = append(d.problems, unknownField(path, name, shape.Names()))
	}
	for i := range shape.Fields {
		field := &shape.Fields[i]
		member := object[field.Name]
		if member == nil {
			member = field.DefaultValue()
		}
		switch {
		case field.Required && !d.fragment && isEmpty(member):
			d.problems.Add(Join(path, field.Name), "is required")
		case member != nil, field.Shape.Kind == KindObject && !field.Optional:
			d.decode(member, into.FieldByIndex(field.index), field.Shape, field, Join(path, field.Name))
		}
	}
	if checker, checks := into.Addr().Interface().(Checker); checks && !d.fragment && len(d.problems) == before {
		d.problems.Nest(path, checker.Check())
	}
}

func (d *decoder) decodeList(value any, into reflect.Value, shape *Shape, field *Field, path string) {
	items, isList := value.([]any)
	if !isList {
		d.problems.Add(path, "%s", Mismatch("a list", value))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, into.Index(i), shape.Elem, field, path+"["+strconv.Itoa(i)+"]")
	}
}

func (d *decoder) decodeMap(value any, into reflect.Value, shape *Shape, field *Field, path string) {
	object, isObject := value.(map[string]any)
	if !isObject {
		d.problems.Add(path, "%s", Mismatch("an object", value))
		return
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), len(object)))
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if object[name] == nil {
			continue
		}
		member := reflect.New(into.Type().Elem()).Elem()
		d.decode(object[name], member, shape.Elem, field, Join(path, name))
		into.SetMapIndex(reflect.ValueOf(name).Convert(into.Type().Key()), member)
	}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case string:
		return value == ""
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}
