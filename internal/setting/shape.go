package setting

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Kind is the sort of value that a setting takes.
type Kind int

// The kinds of setting.
const (
	KindAny Kind = iota
	KindString
	KindBool
	KindInteger
	KindNumber
	KindSecret
	KindURL
	KindDuration
	KindByteSize
	KindObject
	KindList
	KindMap
)

// Shape is what a Go type accepts. Shapes are shared, and never changed.
type Shape struct {
	Kind Kind
	// Fields are those of an object, in the order of their declaration. Those of
	// a map are the keys whose values are secrets.
	Fields []Field
	// Elem is the shape of the items of a list, or the values of a map.
	Elem *Shape
	// FromFile means that the text may also be given as {secret: NAME}.
	FromFile bool
}

// Field is one field of an object, with its tags.
type Field struct {
	Name, Doc, Default string
	Min, Max           string
	Enum               []string
	Required, Address  bool
	// Private means that only those who may edit the field see its value.
	Private bool
	// Optional means that the field is a pointer, and stays nil if left out.
	Optional bool
	Shape    *Shape

	index []int
	since string
}

// Field returns the field with the given name, or nil.
func (s *Shape) Field(name string) *Field {
	for i := range s.Fields {
		if s.Fields[i].Name == name {
			return &s.Fields[i]
		}
	}
	return nil
}

// Names lists the names of an object's fields.
func (s *Shape) Names() []string {
	names := make([]string, len(s.Fields))
	for i, field := range s.Fields {
		names[i] = field.Name
	}
	return names
}

var shapes sync.Map

// ShapeOf returns the shape of a settings struct, or of a pointer to one. It
// panics on a type that this package does not know, which is a fault of the code.
func ShapeOf(settings any) *Shape {
	goType := reflect.TypeOf(settings)
	known, found := shapes.Load(goType)
	if !found {
		known, _ = shapes.LoadOrStore(goType, shapeOfType(goType))
	}
	shape, _ := known.(*Shape)
	return shape
}

var namedKinds = map[reflect.Type]Kind{
	reflect.TypeFor[json.RawMessage](): KindAny,
	reflect.TypeFor[Secret]():          KindSecret,
	reflect.TypeFor[URL]():             KindURL,
	reflect.TypeFor[Duration]():        KindDuration,
	reflect.TypeFor[ByteSize]():        KindByteSize,
}

func shapeOfType(goType reflect.Type) *Shape {
	if kind, named := namedKinds[goType]; named {
		return &Shape{Kind: kind}
	}
	switch kind, zero := goType.Kind(), reflect.Zero(goType); {
	case kind == reflect.Pointer:
		return shapeOfType(goType.Elem())
	case kind == reflect.String:
		return &Shape{Kind: KindString}
	case kind == reflect.Bool:
		return &Shape{Kind: KindBool}
	case zero.CanInt(), zero.CanUint():
		return &Shape{Kind: KindInteger}
	case zero.CanFloat():
		return &Shape{Kind: KindNumber}
	case kind == reflect.Slice:
		return &Shape{Kind: KindList, Elem: shapeOfType(goType.Elem())}
	case kind == reflect.Map && goType.Key().Kind() == reflect.String:
		return &Shape{Kind: KindMap, Elem: shapeOfType(goType.Elem())}
	case kind == reflect.Struct:
		return &Shape{Kind: KindObject, Fields: fieldsOf(goType)}
	}
	panic(fmt.Sprintf("setting: %s cannot be a setting", goType))
}

func fieldsOf(goType reflect.Type) (fields []Field) {
	for _, declared := range reflect.VisibleFields(goType) {
		tag := declared.Tag
		name, _, _ := strings.Cut(tag.Get("json"), ",")
		if name == "" || name == "-" || !declared.IsExported() {
			continue
		}
		field := Field{
			Name: name, Doc: tag.Get("doc"), Default: tag.Get("default"),
			Min: tag.Get("min"), Max: tag.Get("max"),
			Required: tag.Get("required") == "true", Address: tag.Get("address") == "true", Private: tag.Get("private") == "true",
			Optional: declared.Type.Kind() == reflect.Pointer,
			Shape:    shapeOfType(declared.Type), index: declared.Index, since: tag.Get("since"),
		}
		field.Shape.FromFile = tag.Get("file") == "true"
		if keys := tag.Get("secrets"); keys != "" {
			for key := range strings.SplitSeq(keys, ",") {
				field.Shape.Fields = append(field.Shape.Fields, Field{Name: key, Doc: "Kept secret, if it is given.", Shape: &Shape{Kind: KindSecret}, since: secretKeysVersion})
			}
		}
		if enum := tag.Get("enum"); enum != "" {
			field.Enum = strings.Split(enum, ",")
		}
		fields = append(fields, field)
	}
	return fields
}

// DefaultValue returns the default as a JSON value, or nil if there is none.
// That of a list is written with commas between its items.
func (f *Field) DefaultValue() any {
	if f.Default == "" {
		return nil
	}
	return valueOfTag(f.Default, f.Shape)
}

func valueOfTag(text string, shape *Shape) any {
	switch shape.Kind {
	case KindBool:
		return text == "true"
	case KindInteger, KindNumber:
		return json.Number(text)
	case KindList:
		var items []any
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, valueOfTag(item, shape.Elem))
		}
		return items
	default:
		return text
	}
}

// SameFields says whether two objects have fields of the same names.
func (s *Shape) SameFields(other *Shape) bool { return slices.Equal(s.Names(), other.Names()) }
