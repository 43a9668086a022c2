// Package setting is the vocabulary in which drivers, handlers and decoders
// declare their settings, once, as tagged structs. Decoding, validation,
// masking, the JSON Schema and the reference pages all read those structs.
//
// A field is a string, bool, integer, float64, one of this package's types, a
// struct, or a pointer, slice or string-keyed map of those; json.RawMessage
// takes any JSON value. An embedded struct adds its fields. The tags are:
//
//	json:"name"      the field's name in the document
//	doc:"Sentence."  what it does, for the reference page
//	default:"64"     its value when left out, as a user would write it
//	required:"true"  it must be present and not empty
//	enum:"a,b"       the values that it accepts
//	min:"1" max:"9"  the bounds of a number, Duration or ByteSize
//	file:"true"      it is text that is not secret, but may come from {secret: NAME}
//	secrets:"a,b"    it is a map of text in which the values of these keys are secrets
//	address:"true"   it says where secrets are sent; a URL always does
//	private:"true"   it is a handler's, and masked below ADMIN; hide_private_settings must list it too
//	since:"2"        the version of the document format that brought it
//	since:"2:a,b"    the version that brought these of its values
//
// A struct that is left out gets its defaults, and a pointer that is left out
// stays nil.
package setting

import (
	"fmt"
	"strings"
)

// Checker is a settings struct with rules that tags cannot express. Check runs
// on the merged document, after its fields passed their tags, and does no I/O.
// Its paths are relative to the struct. Secrets may still be masked.
type Checker interface {
	Check() Problems
}

// Problem is one fault in a document.
type Problem struct {
	// Path names the field, such as "subscribeTopic.topics[0]".
	Path  string `json:"path"`
	Cause string `json:"cause"`
	// Line is set for a fault in a file, and File if that file has a name.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Code is set for the kinds of fault that programs tell apart.
	Code ProblemCode `json:"-"`
}

// ProblemCode is a kind of fault.
type ProblemCode int

// The kinds of fault that have a code.
const (
	// UnknownField is a field whose name is like no valid one.
	UnknownField ProblemCode = iota + 1
	// MisspelledField is a field whose name is close to a valid one.
	MisspelledField
)

// Problems is every fault of a document, so that users can fix them in one go.
type Problems []Problem

// Add records a fault of the field at path.
func (p *Problems) Add(path, format string, args ...any) {
	*p = append(*p, Problem{Path: path, Cause: fmt.Sprintf(format, args...)})
}

// Nest records the faults of the object at path.
func (p *Problems) Nest(path string, inner Problems) {
	for _, problem := range inner {
		*p = append(*p, Problem{Path: Join(path, problem.Path), Cause: problem.Cause, Code: problem.Code})
	}
}

// Err returns the problems as an error, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = strings.TrimPrefix(problem.Path+": "+problem.Cause, ": ")
		if problem.Line > 0 {
			lines[i] = fmt.Sprintf("line %d: %s", problem.Line, lines[i])
		}
		if problem.File != "" {
			lines[i] = problem.File + ": " + lines[i]
		}
	}
	return strings.Join(lines, "; ")
}

// Join appends a relative path to its parent.
func Join(parent, child string) string {
	if parent == "" || child == "" || child[0] == '[' {
		return parent + child
	}
	return parent + "." + child
}
