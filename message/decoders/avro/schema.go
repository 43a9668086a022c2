// Package avro turns Avro's binary encoding into plain JSON.
//
// It takes every schema that Java's reader takes from a registry, and so checks
// only what reading needs: not names, defaults or unknown attributes. Go's Avro
// libraries refuse such schemas, and build a value of many times the message's size.
package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"subfleet/message"
	"subfleet/message/decoders/jsonout"
	"subfleet/message/jsonscan"
)

type kind uint8

const (
	null kind = iota
	boolean
	integer
	long
	float
	double
	byteString
	text
	record
	enum
	fixed
	array
	mapping
	union
)

// kindNames is indexed by kind.
var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map", "union"}

// Schema is a parsed schema. It is safe for concurrent use.
type Schema struct {
	kind kind
	// name is the full name of a record, enum or fixed.
	name string
	// inner holds a record's fields, a union's branches, or the one type of an
	// array's items or a map's values.
	inner []*Schema
	// labels holds the names of a record's fields, or an enum's symbols, and
	// written holds them as JSON.
	labels, written []string
	size            int
	// typeMember begins the object that tells this type from others in a union,
	// and namesBranches is set on a union that needs it.
	typeMember    string
	namesBranches bool
	logical       logical
	meaning       message.Meaning
}

type attributes = map[string]any

// Names holds the named types of a schema and of those that it refers to.
type Names struct {
	defined map[string]*Schema
	// uses are filled in at the end, since a name may be used before its definition.
	uses   []use
	unions []*Schema
}

type use struct {
	placeholder     **Schema
	name, namespace string
}

var stringOrComment = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/`)

// withoutComments blanks the comments that Java's parser allows. A schema file
// often begins with its licence.
func withoutComments(document []byte) []byte {
	return stringOrComment.ReplaceAllFunc(document, func(found []byte) []byte {
		if found[0] == '"' {
			return found
		}
		return bytes.Repeat([]byte(" "), len(found))
	})
}

// Parse reads a schema, which may use the names of those parsed before it.
func (n *Names) Parse(document []byte) (*Schema, error) {
	document = withoutComments(document)
	if err := jsonscan.Check(document); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	var written any
	_ = json.Unmarshal(document, &written) // It fails only for a number out of range, which no attribute needs.
	if n.defined == nil {
		n.defined = map[string]*Schema{}
	}
	n.uses, n.unions = nil, nil
	var root *Schema
	if err := n.parse(&root, written, ""); err != nil {
		return nil, err
	}
	for _, u := range n.uses {
		if *u.placeholder = n.defined[fullName(u.name, u.namespace)]; *u.placeholder == nil {
			*u.placeholder = n.defined[u.name]
		}
		if *u.placeholder == nil {
			return nil, fmt.Errorf("the type %.100q is not defined", u.name)
		}
	}
	for _, u := range n.unions {
		named := slices.DeleteFunc(slices.Clone(u.inner), func(branch *Schema) bool { return branch.name == "" })
		u.namesBranches = len(named) > 1
	}
	return root, nil
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (n *Names) parse(into **Schema, written any, namespace string) error {
	switch w := written.(type) {
	case string:
		if k := slices.Index(kindNames[:record], w); k >= 0 {
			*into = &Schema{kind: kind(k)}
		} else {
			n.uses = append(n.uses, use{into, w, namespace})
		}
		return nil
	case []any:
		if slices.ContainsFunc(w, func(branch any) bool { _, isUnion := branch.([]any); return isUnion }) {
			return errors.New("a union holds a union")
		}
		*into = &Schema{kind: union}
		n.unions = append(n.unions, *into)
		return n.parseInner(*into, w, namespace)
	case attributes:
		return n.parseObject(into, w, namespace)
	}
	return errors.New("a type is missing, or is not a name, an object or a list")
}

func (n *Names) parseInner(s *Schema, written []any, namespace string) error {
	s.inner = make([]*Schema, len(written))
	for i := range written {
		if err := n.parse(&s.inner[i], written[i], namespace); err != nil {
			return err
		}
	}
	return nil
}

func (n *Names) parseObject(into **Schema, written attributes, namespace string) (err error) {
	switch written["type"] {
	case "record", "error":
		*into, err = n.parseNamed(record, written, namespace)
	case "enum":
		*into, err = n.parseNamed(enum, written, namespace)
	case "fixed":
		*into, err = n.parseNamed(fixed, written, namespace)
	case "array":
		*into = &Schema{kind: array}
		err = n.parseInner(*into, []any{written["items"]}, namespace)
	case "map":
		*into = &Schema{kind: mapping}
		err = n.parseInner(*into, []any{written["values"]}, namespace)
	default:
		err = n.parse(into, written["type"], namespace)
	}
	if _, isName := written["type"].(string); isName && err == nil && *into != nil {
		(*into).annotate(written)
	}
	return err
}

func (n *Names) parseNamed(k kind, written attributes, namespace string) (s *Schema, err error) {
	name, _ := written["name"].(string)
	if own, given := written["namespace"].(string); given {
		namespace = own
	}
	if s = (&Schema{kind: k, name: fullName(name, namespace)}); name == "" || s.name == "" {
		return nil, fmt.Errorf("a %s has no name", kindNames[k])
	}
	s.typeMember = `"@type":` + string(jsonscan.AppendString(nil, []byte(s.name))) + ","
	n.defined[s.name] = s
	switch k {
	case record:
		err = n.parseFields(s, written["fields"], s.name[:max(0, strings.LastIndex(s.name, "."))])
	case enum:
		err = s.parseSymbols(written["symbols"])
	default:
		var valid bool
		if s.size, valid = wholeNumber(written["size"]); !valid {
			err = errors.New("it has no size")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%.100s: %w", s.name, err)
	}
	return s, nil
}

func wholeNumber(written any) (int, bool) {
	number, isNumber := written.(float64)
	return int(number), isNumber && number >= 0 && number <= math.MaxInt32 && number == math.Trunc(number)
}

func (n *Names) parseFields(s *Schema, written any, namespace string) error {
	fields, isList := written.([]any)
	if !isList {
		return errors.New("it has no list of fields")
	}
	types, seen := make([]any, len(fields)), map[string]bool{}
	for i, each := range fields {
		field, _ := each.(attributes)
		name, named := field["name"].(string)
		if !named {
			return errors.New("a field has no name")
		}
		if seen[name] {
			return fmt.Errorf("it has two fields named %.100q", name)
		}
		types[i], seen[name], s.labels, s.written = field["type"], true, append(s.labels, name), append(s.written, jsonout.Name(name))
	}
	return n.parseInner(s, types, namespace)
}

func (s *Schema) parseSymbols(written any) error {
	symbols, isList := written.([]any)
	if !isList {
		return errors.New("it has no list of symbols")
	}
	for _, each := range symbols {
		symbol, isText := each.(string)
		if !isText {
			return errors.New("a symbol is not a string")
		}
		s.labels, s.written = append(s.labels, symbol), append(s.written, string(jsonscan.AppendString(nil, []byte(symbol))))
	}
	return nil
}

// IsBytes reports whether the whole schema is the type bytes.
func (s *Schema) IsBytes() bool { return s.kind == byteString }
