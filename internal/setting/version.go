package setting

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// FirstVersion is the version of the document format that every worker understands.
const FirstVersion = 1

// filesVersion is the first in which a field with the tag file can name one.
const filesVersion = 2

// secretKeysVersion is the first in which the tag secrets makes values of a map secret.
const secretKeysVersion = "2"

// Versioned is a settings struct whose meaning can be new where no since tag can
// say so, as when an expression uses a new variable.
type Versioned interface {
	// Since returns the oldest version that honours these settings, or 0 for any.
	Since() int
}

// VersionOf returns the oldest version of the document format that can say what
// the parsed JSON in value does. settings points to the struct decoded from it.
func VersionOf(value, settings any) int {
	return versionOf(value, reflect.ValueOf(settings), ShapeOf(settings))
}

func versionOf(value any, decoded reflect.Value, shape *Shape) int {
	version := FirstVersion
	if decoded = reflect.Indirect(decoded); !decoded.IsValid() {
		return version
	}
	members, _ := value.(map[string]any)
	switch shape.Kind {
	case KindObject:
		// The items of a map have no address, which a method may need.
		if !decoded.CanAddr() {
			copied := reflect.New(decoded.Type()).Elem()
			copied.Set(decoded)
			decoded = copied
		}
		if versioned, says := decoded.Addr().Interface().(Versioned); says {
			version = max(version, versioned.Since())
		}
		for i := range shape.Fields {
			field := &shape.Fields[i]
			member := members[field.Name]
			version = max(version, field.versionOf(member), versionOf(member, decoded.FieldByIndex(field.index), field.Shape))
		}
	case KindList:
		items, _ := value.([]any)
		for i, item := range items[:min(len(items), decoded.Len())] {
			version = max(version, versionOf(item, decoded.Index(i), shape.Elem))
		}
	case KindMap:
		for _, field := range shape.Fields {
			version = max(version, field.versionOf(members[field.Name]))
		}
		for name, member := range members {
			version = max(version, versionOf(member, decoded.MapIndex(reflect.ValueOf(name).Convert(decoded.Type().Key())), shape.Elem))
		}
	default:
	}
	return version
}

// versionOf counts a new field even at its default, since older workers refuse
// a field that they do not know.
func (f *Field) versionOf(value any) int {
	if _, namesFile := value.(map[string]any); namesFile && f.Shape.FromFile {
		return filesVersion
	}
	number, newValues, byValue := strings.Cut(f.since, ":")
	if f.since == "" || value == nil || byValue && !slices.Contains(strings.Split(newValues, ","), fmt.Sprint(value)) {
		return FirstVersion
	}
	version, err := strconv.Atoi(number)
	if err != nil {
		panic(fmt.Sprintf("setting: the since tag %q of %s does not begin with a number", f.since, f.Name))
	}
	return version
}
