// Package expression evaluates users' CEL expressions over a message.
package expression

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	lru "github.com/hashicorp/golang-lru/v2"
)

// Type is what an expression must give.
type Type int

const (
	// Any is whatever Program.Value can return.
	Any Type = iota
	// Bool is true or false.
	Bool
	// Key is a string, bytes, number, bool, timestamp or null.
	Key
	// Int is an integer or null.
	Int
	// Time is a timestamp, an RFC 3339 string, milliseconds since 1970 or null.
	Time
	// List is a list or null.
	List
	// Map is a map or null.
	Map
)

var wanted = map[Type]struct {
	name  string
	kinds []types.Kind
}{
	Bool: {"true or false", []types.Kind{types.BoolKind}},
	Key: {"a string, bytes, a number, a bool or a timestamp", []types.Kind{
		types.StringKind, types.BytesKind, types.IntKind, types.UintKind, types.DoubleKind,
		types.BoolKind, types.TimestampKind, types.NullTypeKind,
	}},
	List: {"a list", []types.Kind{types.ListKind, types.NullTypeKind}},
	Map:  {"a map", []types.Kind{types.MapKind, types.NullTypeKind}},
	Int:  {"an integer", []types.Kind{types.IntKind, types.UintKind, types.NullTypeKind}},
	Time: {"a timestamp, an RFC 3339 string or milliseconds since 1970", []types.Kind{
		types.TimestampKind, types.StringKind, types.IntKind, types.NullTypeKind,
	}},
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("json", cel.DynType),
		cel.Variable("jsonKey", cel.DynType),
		cel.Variable("partition", cel.DynType),
		cel.Variable("offset", cel.DynType),
		cel.Variable("body", cel.StringType),
		cel.Variable("bodyIsNull", cel.BoolType),
		cel.Variable("key", cel.StringType),
		cel.Variable("topic", cel.StringType),
		cel.Variable("headers", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("id", cel.StringType),
		cel.Variable("time", cel.TimestampType),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ParserRecursionLimit(maxNesting),
		cel.RegexProgramSizeLimit(maxRegexSize),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(),
		ext.Encoders(),
		ext.Math(),
		boundedReplace,
		boundedJoin,
		plainFunction,
	)
})

type source struct {
	text string
	want Type
}

// New fails only for a size below 1.
var compiled, _ = lru.New[source, *Program](1024)

// Compile checks an expression, or returns the program that it already made of it.
func Compile(text string, want Type) (*Program, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the expression has %d bytes; the limit is %d", len(text), maxLength)
	}
	if program, ok := compiled.Get(source{text, want}); ok {
		return program, nil
	}
	program, err := compile(text, want)
	if err == nil {
		compiled.Add(source{text, want}, program)
	}
	return program, err
}

func compile(text string, want Type) (*Program, error) {
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, firstFault(issues)
	}
	got := checked.OutputType()
	if got.TypeName() == types.OptionalType.TypeName() && want != Bool {
		got = got.Parameters()[0]
	}
	if want != Any && got.Kind() != types.DynKind && !slices.Contains(wanted[want].kinds, got.Kind()) {
		return nil, wrongType(got.String(), want)
	}
	limits, err := costLimits(env, checked)
	if err != nil {
		return nil, err
	}
	plainOperands(checked.NativeRep())
	plan, err := env.Program(checked, append(limits, cel.EvalOptions(cel.OptOptimize))...)
	if err != nil {
		return nil, fmt.Errorf("the expression cannot run: %w", err)
	}
	return &Program{plan: plan}, nil
}

// firstFault leaves out the later ones, which mostly follow from it.
func firstFault(issues *cel.Issues) error {
	fault := issues.Errors()[0]
	cause := fault.Message
	if strings.HasPrefix(cause, "undeclared reference") {
		cause += "; the variables are json, body, bodyIsNull, key, jsonKey, topic, headers, id, time, partition and offset, and text needs quotes"
	}
	return fmt.Errorf("line %d, column %d: %s", max(fault.Location.Line(), 1), max(fault.Location.Column(), 0)+1, cause)
}

func wrongType(got string, want Type) error {
	return fmt.Errorf("the expression gives %s, but must give %s", got, wanted[want].name)
}
