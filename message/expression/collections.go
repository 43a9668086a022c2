package expression

import (
	"errors"
	"iter"
	"reflect"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// opaque has the methods that CEL's interfaces ask of a collection, and that
// are never called: operators.go compares, searches and joins collections, so
// that the work is metered.
type opaque struct{}

var errOpaque = errors.New("a list or a map cannot be used there")

func (opaque) Value() any                                { return nil }
func (opaque) ConvertToNative(reflect.Type) (any, error) { return nil, errOpaque }
func (opaque) Equal(ref.Val) ref.Val                     { return types.WrapErr(errOpaque) }
func (listKind) Add(ref.Val) ref.Val                     { return types.WrapErr(errOpaque) }
func (listKind) Contains(ref.Val) ref.Val                { return types.WrapErr(errOpaque) }

type (
	mapKind  struct{ opaque }
	listKind struct{ opaque }
)

func (mapKind) Type() ref.Type                     { return types.MapType }
func (listKind) Type() ref.Type                    { return types.ListType }
func (mapKind) ConvertToType(to ref.Type) ref.Val  { return onlyToType(types.MapType, to) }
func (listKind) ConvertToType(to ref.Type) ref.Val { return onlyToType(types.ListType, to) }

// onlyToType serves the function type.
func onlyToType(own *types.Type, to ref.Type) ref.Val {
	if to == types.TypeType {
		return own
	}
	return types.WrapErr(errOpaque)
}

func get(byKey traits.Mapper, key ref.Val) ref.Val {
	if value, found := byKey.Find(key); found {
		return value
	}
	return faultf("the map has no such key")
}

func has(byKey traits.Mapper, key ref.Val) ref.Val {
	_, found := byKey.Find(key)
	return types.Bool(found)
}

type iterator struct {
	listKind
	next, size int
	at         func(int) ref.Val
}

func (it *iterator) HasNext() ref.Val { return types.Bool(it.next < it.size) }

func (it *iterator) Next() ref.Val {
	it.next++
	return it.at(it.next - 1)
}

// list is a list that an expression built.
type list struct {
	listKind
	values []ref.Val
}

func (l *list) Get(index ref.Val) ref.Val {
	if i, isInt := index.(types.Int); isInt && i >= 0 && int(i) < len(l.values) {
		return l.values[i]
	}
	return faultf("the list has no such element")
}

func (l *list) Size() ref.Val     { return types.Int(len(l.values)) }
func (l *list) IsZeroValue() bool { return len(l.values) == 0 }

func (l *list) Iterator() traits.Iterator {
	return &iterator{size: len(l.values), at: func(i int) ref.Val { return l.values[i] }}
}

// elements yields a list's elements, or a map's keys.
func elements(collection ref.Val) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		if built, isBuilt := collection.(*list); isBuilt {
			slices.Values(built.values)(yield)
			return
		}
		for it := collection.(traits.Iterable).Iterator(); it.HasNext() == types.True; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}

func sizeOf(collection traits.Sizer) int { return int(collection.Size().(types.Int)) }
