package spec

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"subfleet/internal/setting"
)

// valuePath is the way to a value. It becomes text only when there is a problem.
type valuePath []step

type step struct {
	name   string
	index  int
	inList bool
}

func (t valuePath) String() (path string) {
	for _, step := range t {
		if step.inList {
			path = itemPath(path, step.index)
		} else {
			path = setting.Join(path, setting.Shorten(step.name))
		}
	}
	return path
}

func itemPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

// below returns the rest of path, if path is parent or lies inside it.
func below(path, parent string) (rest string, inside bool) {
	rest, inside = strings.CutPrefix(path, parent)
	return rest, inside && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// valueAt follows a path of field names with dots between them.
func valueAt(value any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		parent, _ := value.(object)
		value = parent[name]
	}
	return value
}

func textAt(value any, path string) string {
	text, _ := valueAt(value, path).(string)
	return text
}

func objectAt(value any, path string) object {
	found, _ := valueAt(value, path).(object)
	return found
}

// take removes the value at path, and the parents that it leaves empty.
func take(from object, path string) any {
	name, rest, deeper := strings.Cut(path, ".")
	if !deeper {
		value := from[name]
		delete(from, name)
		return value
	}
	child, _ := from[name].(object)
	if child == nil {
		return nil
	}
	value := take(child, rest)
	if value != nil && len(child) == 0 {
		delete(from, name)
	}
	return value
}

// nested wraps value in an object for each name of path.
func nested(path string, value any) object {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		value = nested(rest, value)
	}
	return object{name: value}
}

func clone(from object) object {
	copied := make(object, len(from))
	for name, member := range from {
		copied[name] = cloneValue(member)
	}
	return copied
}

func cloneValue(value any) any {
	switch value := value.(type) {
	case object:
		return clone(value)
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = cloneValue(item)
		}
		return copied
	}
	return value
}

// sameValue compares parsed JSON.
func sameValue(a, b any) bool {
	switch a := a.(type) {
	case object:
		b, isObject := b.(object)
		return isObject && maps.EqualFunc(a, b, sameValue)
	case []any:
		b, isList := b.([]any)
		return isList && slices.EqualFunc(a, b, sameValue)
	}
	return a == b
}

// withoutNulls returns a copy. Within a single value, such as an Avro schema,
// null has a meaning and stays.
func withoutNulls(from object, at *outline) object {
	copied := make(object, len(from))
	for name, member := range from {
		inner := at.field(name)
		if members, branches := inner.branch(member); branches {
			copied[name] = withoutNulls(members, inner)
		} else if member != nil {
			copied[name] = cloneValue(member)
		}
	}
	return copied
}
