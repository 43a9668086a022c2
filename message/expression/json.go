package expression

import (
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// asCEL converts a value for CEL. Objects and arrays stay text until used.
func (v Value) asCEL() ref.Val {
	switch {
	case v.computed != nil:
		return v.computed
	case v.text == nil:
		return types.NullValue
	}
	switch v.text[0] {
	case '{':
		return &object{source: v}
	case '[':
		return &array{source: v}
	case 't':
		return types.True
	case 'f':
		return types.False
	case 'n':
		return types.NullValue
	}
	scalar, isExact := scalarOf(v.text)
	if isExact && v.meaning() == message.Plain {
		return scalar
	}
	return &selected{Val: scalar, source: v}
}

// scalarOf converts a string or a number, and reports whether that lost nothing.
func scalarOf(text []byte) (_ ref.Val, isExact bool) {
	if text[0] == '"' {
		return types.String(jsonscan.Unquote(text)), true
	}
	if isInteger(text) {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return types.Int(n), true
		}
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return types.Uint(n), true
		}
	}
	n, _ := strconv.ParseFloat(string(text), 64) // Out of range is an infinity.
	return types.Double(n), false
}

func isInteger(number []byte) bool {
	for _, c := range number {
		if c == '.' || c > '9' {
			return false
		}
	}
	return true
}

// object is a JSON object as a CEL map. Of members with one name, the last counts.
type object struct {
	source  Value
	members []jsonscan.Part
	indexed bool
	lookups int
	whole   traits.Mapper
}

// maxLookups is when converting every member once becomes cheaper than
// searching and converting one each time, as a loop would.
const maxLookups = 32

func (o *object) index() []jsonscan.Part {
	if !o.indexed {
		o.members, _ = jsonscan.Split(o.source.text, make([]jsonscan.Part, 0, 8)) // It was checked.
		o.indexed = true
	}
	return o.members
}

func (o *object) all() traits.Mapper {
	if o.whole == nil {
		byName := make(map[ref.Val]ref.Val, len(o.index()))
		for _, member := range o.members {
			byName[types.String(jsonscan.Unquote(member.Name.Of(o.source.text)))] = o.source.part(member.Value).asCEL()
		}
		o.whole = types.NewRefValMap(types.DefaultTypeAdapter, byName)
	}
	return o.whole
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, isString := key.(types.String)
	if o.lookups++; !isString || o.lookups > maxLookups {
		return o.all().Find(key)
	}
	members := o.index()
	for i := len(members) - 1; i >= 0; i-- {
		if jsonscan.Equal(members[i].Name.Of(o.source.text), string(name)) {
			return o.source.part(members[i].Value).asCEL(), true
		}
	}
	return nil, false
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Get(key ref.Val) ref.Val                     { return o.all().Get(key) }
func (o *object) Iterator() traits.Iterator                   { return o.all().Iterator() }
func (o *object) Size() ref.Val                               { return o.all().Size() }
func (o *object) Equal(other ref.Val) ref.Val                 { return o.all().Equal(other) }
func (o *object) Value() any                                  { return o.all().Value() }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.all().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.all().ConvertToNative(t) }

// array is a JSON array as a CEL list.
type array struct {
	source Value
	whole  traits.Lister
}

func (a *array) all() traits.Lister {
	if a.whole == nil {
		parts, _ := jsonscan.Split(a.source.text, nil) // It was checked.
		values := make([]ref.Val, len(parts))
		for i, part := range parts {
			values[i] = a.source.part(part.Value).asCEL()
		}
		a.whole = types.NewRefValList(types.DefaultTypeAdapter, values)
	}
	return a.whole
}

func (a *array) Type() ref.Type                              { return types.ListType }
func (a *array) Add(other ref.Val) ref.Val                   { return a.all().Add(other) }
func (a *array) Contains(value ref.Val) ref.Val              { return a.all().Contains(value) }
func (a *array) Get(index ref.Val) ref.Val                   { return a.all().Get(index) }
func (a *array) Iterator() traits.Iterator                   { return a.all().Iterator() }
func (a *array) Size() ref.Val                               { return a.all().Size() }
func (a *array) Equal(other ref.Val) ref.Val                 { return a.all().Equal(other) }
func (a *array) Value() any                                  { return a.all().Value() }
func (a *array) ConvertToType(t ref.Type) ref.Val            { return a.all().ConvertToType(t) }
func (a *array) ConvertToNative(t reflect.Type) (any, error) { return a.all().ConvertToNative(t) }
