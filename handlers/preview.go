package handlers

import (
	"context"

	"subfleet/message"
)

// Previewer is a Config that can show its calls without making them. Every kind
// of handler is one.
type Previewer interface {
	// Previews returns what shows the call for one message at a time, made by the
	// code that Handle uses. What is shown comes from settings with masks for secrets. It may
	// read from the destination, and starts and changes nothing.
	Previews(env Env) (func(context.Context, *message.Decoded) Preview, error)
}

// Preview is what a handler would do for one message.
type Preview struct {
	// Result is Done unless there would be no call. Setting then names the handler's
	// setting that failed, if one did.
	Result  Result
	Setting string
	// OrderingKey is the Place.Key of a Keyer.
	OrderingKey string

	// Summary is the call in one line. Each kind has only some of the other fields.
	Summary                  string
	Method, URL, Topic       string
	Statement, Table, Action string
	Key, Body                []byte
	Headers                  []message.Header
	Values                   []Value
}

// Value is a parameter, column or field of a Preview.
type Value struct {
	Name, Type string
	// Text is nil for null.
	Text []byte
}

// Callable is the Result of a Preview whose call can be made.
var Callable = Result{Outcome: Done}
