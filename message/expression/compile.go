// Package expression evaluates users' CEL expressions over a message.
package expression

import (
	"fmt"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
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

const (
	maxLength  = 8192
	maxNesting = 64
)

// variableNames is in the order of the docs.
var variableNames = []string{"json", "body", "bodyIsNull", "key", "jsonKey", "topic", "headers", "id", "time", "partition", "offset"}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("json", cel.DynType),
		cel.Variable("body", cel.StringType),
		cel.Variable("bodyIsNull", cel.BoolType),
		cel.Variable("key", cel.StringType),
		cel.Variable("jsonKey", cel.DynType),
		cel.Variable("topic", cel.StringType),
		cel.Variable("headers", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("id", cel.StringType),
		cel.Variable("time", cel.TimestampType),
		cel.Variable("partition", cel.DynType),
		cel.Variable("offset", cel.DynType),
		cel.Function(keyName, cel.Overload("key", []*cel.Type{cel.DynType}, cel.DynType)),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ParserRecursionLimit(maxNesting),
		ext.Strings(),
		ext.Encoders(),
		ext.Math(),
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
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, syntaxFault(text, issues)
	}
	tree := parsed.NativeRep()
	if err := checkLoops(ast.NavigateAST(tree), 1, nil); err != nil {
		return nil, err
	}
	program := &Program{since: sinceOf(tree), texts: textsOf(ast.NavigateAST(tree))}
	loosenTypes(tree)
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, typeFault(env, tree, issues)
	}
	got := checked.OutputType()
	if got.TypeName() == types.OptionalType.TypeName() && want != Bool {
		got = got.Parameters()[0]
	}
	if want != Any && got.Kind() != types.DynKind && !slices.Contains(wanted[want].kinds, got.Kind()) {
		return nil, wrongType(describeType(got), want)
	}
	if program.plan, err = plan(env, checked); err != nil {
		return nil, explain(err)
	}
	return program, nil
}

// Since is the oldest version of the document format that has all that these
// expressions use, or 0 for any. It serves setting.Versioned.
func Since(texts ...string) (version int) {
	for _, text := range texts {
		if text == "" {
			continue
		}
		if program, err := Compile(text, Any); err == nil {
			version = max(version, program.since)
		}
	}
	return version
}
