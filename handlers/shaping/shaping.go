// Package shaping holds the expressions with which the http and publish handlers
// make what they send from a message. It does no I/O.
package shaping

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/expression"
)

// Expression is a compiled setting.
type Expression struct {
	*expression.Program
	setting string
}

// Compile returns nil for a setting that was left out, or whose fault it has
// added to problems.
func Compile(problems *setting.Problems, name, text string, gives expression.Type) *Expression {
	if text == "" {
		return nil
	}
	if setting.HasPlaceholder(text) {
		problems.Add(name, `holds ${...}, which would be sent as it is; write a field without quotes, as in "id-" + json.id, or write \x24 for a $ that is meant`)
		return nil
	}
	program, err := expression.Compile(text, gives)
	if err != nil {
		problems.Add(name, "%s", err)
		return nil
	}
	return &Expression{program, name}
}

// Error says which setting could not be applied to a message.
type Error struct {
	Setting string
	Err     error
}

func (e *Error) Error() string { return e.Setting + ": " + e.Err.Error() }

// Blame makes err, unless it is nil, an Error of this setting.
func (e *Expression) Blame(err error) error {
	if err == nil {
		return nil
	}
	return &Error{e.setting, err}
}

// Rejection is the result of a message that the named kind of handler could not shape.
func Rejection(kind string, err error) handlers.Result {
	if failure, named := errors.AsType[*Error](err); named {
		kind, err = kind+"."+failure.Setting, failure.Err
	}
	return handlers.Result{Outcome: handlers.Rejected, Cause: kind + " failed", Detail: err.Error()}
}

// ReplacePayload makes the expression's value the payload of msg: text and bytes
// as they are, a map or list as JSON, and null as a null body. It appends the
// payload to buffer, which it returns. msg must be a copy of the one that in reads.
func (e *Expression) ReplacePayload(msg *message.Decoded, in *expression.Input, buffer []byte) ([]byte, error) {
	value, err := e.Eval(in)
	if err != nil {
		return buffer, e.Blame(err)
	}
	if buffer == nil {
		// An empty payload must differ from a null one.
		buffer = []byte{}
	}
	grown, err := value.AppendText(buffer)
	if err != nil {
		return buffer, e.Blame(err)
	}
	msg.Payload, msg.PayloadMarks, msg.KnownJSON = grown[len(buffer):], nil, false
	msg.PayloadType, msg.ContentType, msg.ContentEncoding = "", "", ""
	switch value.Kind() {
	case expression.KindNull:
		msg.Payload = nil
	case expression.KindList, expression.KindMap:
		msg.PayloadType, msg.KnownJSON = "application/json", true
	default:
	}
	return grown, nil
}

// AppendScalar appends a value that must not be a list or a map, as bare text.
func AppendScalar(dst []byte, value expression.Value) ([]byte, error) {
	if kind := value.Kind(); kind == expression.KindList || kind == expression.KindMap {
		return nil, fmt.Errorf("it is %s, where text, a number or a bool is needed", kind)
	}
	return value.AppendText(dst)
}

// Header is one entry of headerExpressions.
type Header struct {
	Name string
	*Expression
}

// CompileHeaders compiles the setting headerExpressions, in the order of the names.
func CompileHeaders(problems *setting.Problems, texts map[string]string) (headers []Header) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		path := "headerExpressions." + name
		switch {
		case name == "":
			problems.Add("headerExpressions", "has a header with no name")
		case texts[name] == "":
			problems.Add(path, "is empty; write an expression, with quotes around plain text")
		}
		header := Header{name, Compile(problems, path, texts[name], expression.Key)}
		if header.holdsCredential() {
			problems.Add(path, "has a credential typed into it, which would be stored and exported as it is; put it in headers, whose values are secrets")
		}
		headers = append(headers, header)
	}
	return headers
}

// AppendValue appends the header's value. For null, which leaves the header out,
// present is false.
func (h Header) AppendValue(dst []byte, in *expression.Input) (_ []byte, present bool, err error) {
	value, err := h.Eval(in)
	if err == nil {
		dst, err = AppendScalar(dst, value)
	}
	return dst, value.Kind() != expression.KindNull, h.Blame(err)
}
