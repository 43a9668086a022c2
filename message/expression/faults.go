package expression

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/decls"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// fault is an error that is already in words for the expression's author.
type fault struct{ error }

func faultf(format string, args ...any) *types.Err {
	return types.WrapErr(fault{fmt.Errorf(format, args...)}).(*types.Err)
}

// explain words the error of an evaluation.
func explain(err error) error {
	if own, isOwn := errors.AsType[fault](err); isOwn {
		return own.error
	}
	if _, stopped := errors.AsType[interpreter.EvalCancelledError](err); stopped {
		return err
	}
	if _, isValue := errors.AsType[*types.Err](err); isValue {
		// All that CEL is left to evaluate fails in only these ways.
		return errors.New("a value has the wrong type: conditions need true or false, loops need a list or a map, and orValue needs an optional value")
	}
	return err
}

var kindNames = map[types.Kind]string{
	types.NullTypeKind: "null", types.BoolKind: "a bool", types.IntKind: "an integer", types.UintKind: "an unsigned integer",
	types.DoubleKind: "a double", types.StringKind: "a string", types.BytesKind: "bytes", types.TimestampKind: "a timestamp",
	types.DurationKind: "a duration", types.ListKind: "a list", types.MapKind: "a map", types.OpaqueKind: "an optional value",
	types.TypeKind: "a type",
}

func describeType(t *types.Type) string {
	if name, named := kindNames[t.Kind()]; named {
		return name
	}
	return "a value"
}

func describe(value ref.Val) string {
	t, _ := value.Type().(*types.Type)
	return describeType(t)
}

func shorten(text string) string { return fmt.Sprintf("%.60s", text) }

// pathOf names an operand as it was written, if it is a variable or a field of one.
func pathOf(e ast.Expr) string {
	switch call := e.AsCall(); {
	case e.Kind() == ast.IdentKind:
		return e.AsIdent()
	case e.Kind() == ast.SelectKind:
		return pathOf(e.AsSelect().Operand()) + "." + e.AsSelect().FieldName()
	case call.FunctionName() == operators.Index:
		return pathOf(call.Args()[0]) + "[...]"
	}
	return "(...)"
}

func selectionFault(path string, from, key ref.Val) ref.Val {
	name, err := scalarText(key)
	if err != nil {
		return faultf("%s cannot be indexed by %s", path, describe(key))
	}
	if name = shorten(name); !isNumber(key) {
		name = strconv.Quote(name)
	}
	switch collection := from.(type) {
	case traits.Mapper:
		return faultf("%s has no field %s; write .? or [? before a field that may be missing", path, name)
	case traits.Lister:
		return faultf("%s is a list of %d, and has no element %s", path, sizeOf(collection), name)
	}
	return faultf("%s is %s, and has no field %s", path, describe(from), name)
}

// spelling is a function's name as it is written in an expression.
func spelling(function string) string {
	if symbol, _ := operators.FindReverse(function); symbol != "" {
		return symbol
	}
	switch function {
	case operators.Conditional:
		return "?:"
	case operators.Index, operators.OptIndex:
		return "[...]"
	}
	return strings.NewReplacer("@min", "least", "@max", "greatest").Replace(function)
}

var conversionNeeds = map[string]string{
	"int": "a number within 64 bits", "uint": "a number within 64 bits, and not negative", "double": "a number",
	"bool": `"true" or "false"`, "string": "UTF-8", "duration": `a duration such as "1h30m"`,
	"timestamp": `a time such as "2026-01-31T09:00:00Z", or seconds since 1970, in the years 1 to 9999`,
}

// callFault words the failure of an operator or a function, which may be nil.
func callFault(function string, args []ref.Val, failure ref.Val) ref.Val {
	err, _ := failure.(*types.Err)
	if err != nil && errors.As(err, new(fault)) {
		return err
	}
	_, isOperator := operators.FindReverse(function)
	switch needs, converts := conversionNeeds[function]; {
	case err == nil || !takes(function, args):
		kinds := make([]string, len(args))
		for i, arg := range args {
			kinds[i] = describe(arg)
		}
		return faultf("%s cannot take %s", spelling(function), strings.Join(kinds, " and "))
	case converts:
		return faultf("%s(...) needs %s", function, needs)
	case (function == operators.Divide || function == operators.Modulo) && types.Equal(plainNumber(args[1]), types.IntZero) == types.True:
		return faultf("%s divides by zero", spelling(function))
	case isOperator:
		return faultf("the result of %s is out of range", spelling(function))
	}
	return faultf("%s cannot use its arguments: %.200s", spelling(function), err)
}

// takes reports whether a function is declared for values of these types.
func takes(function string, args []ref.Val) bool {
	env, _ := environment() // The expression was compiled in it.
	return slices.ContainsFunc(env.Functions()[function].OverloadDecls(), func(overload *decls.OverloadDecl) bool {
		return slices.EqualFunc(overload.ArgTypes(), args, func(t *types.Type, arg ref.Val) bool {
			return t.IsAssignableRuntimeType(plain(arg)) || t.IsAssignableRuntimeType(plainNumber(arg))
		})
	})
}

func at(location common.Location, format string, args ...any) error {
	return fmt.Errorf("line %d, column %d: %s", max(location.Line(), 1), max(location.Column(), 0)+1, fmt.Sprintf(format, args...))
}

var (
	firstToken = regexp.MustCompile(`^(\w+|\S)`)
	// borrowedSyntax holds what people bring from other languages.
	borrowedSyntax = map[string]string{
		"=": "compare with ==", "&": "write &&", "|": "write ||", "and": "write &&", "or": "write ||", "AND": "write &&", "OR": "write ||",
		"$": "name a field as json.name", `"`: "the string is not closed, or has a bad escape", "'": "the string is not closed, or has a bad escape",
	}
)

// syntaxFault words the first of the parser's errors. The later ones mostly follow from it.
func syntaxFault(text string, issues *cel.Issues) error {
	first := issues.Errors()[0]
	offset, located := common.NewTextSource(text).LocationOffset(first.Location)
	if !located || first.Location.Line() < 1 {
		return fmt.Errorf("the expression is nested more than %d deep", maxNesting)
	}
	rest := []rune(text)
	token := firstToken.FindString(strings.TrimSpace(string(rest[min(int(offset), len(rest)):])))
	switch hint, hasHint := borrowedSyntax[token]; {
	case token == "":
		return at(first.Location, "the expression ends too soon")
	case hasHint:
		return at(first.Location, "%s is not expected here; %s", token, hint)
	case strings.Trim(token, "0123456789") == "" && len(token) > 18:
		return at(first.Location, "%s does not fit 64 bits; compare it as text, with string(...)", shorten(token))
	case first.ExprID != 0:
		return at(first.Location, "has needs a field, as in has(json.a), and a loop needs a name, as in json.all(x, x > 0)")
	}
	return at(first.Location, "%s is not expected here", shorten(token))
}

// typeFault words the first of the checker's errors, by the part that it is about.
func typeFault(env *cel.Env, tree *ast.AST, issues *cel.Issues) error {
	first := issues.Errors()[0]
	var culprit ast.Expr
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.ID() == first.ExprID {
			culprit = e
		}
	}))
	if culprit == nil {
		return at(first.Location, "%s", first.Message)
	}
	switch name := culprit.AsCall().FunctionName(); {
	case culprit.Kind() == ast.IdentKind && !slices.Contains(variableNames, culprit.AsIdent()):
		return at(first.Location, "%s is not known; the variables are %s, and text needs quotes", shorten(culprit.AsIdent()), strings.Join(variableNames, ", "))
	case culprit.Kind() == ast.SelectKind:
		return at(first.Location, "%s has no fields; those of the payload are in json", pathOf(culprit.AsSelect().Operand()))
	case culprit.Kind() == ast.CallKind && !env.HasFunction(name):
		return at(first.Location, "there is no function %s", shorten(name))
	}
	// The checker gives the operands' types only in its message.
	if _, given, isCall := strings.Cut(first.Message, " applied to "); isCall {
		given = strings.NewReplacer("'", "", "dyn", "any", "null_type", "null", "google.protobuf.", "").Replace(given)
		return at(first.Location, "%s cannot take %s", spelling(culprit.AsCall().FunctionName()), given)
	}
	return at(first.Location, "this value has the wrong type: conditions need true or false, loops need a list or a map, and format needs a value for each clause")
}

func wrongType(got string, want Type) error {
	got = got[strings.LastIndexByte(got, ' ')+1:]
	return fmt.Errorf("the expression gives %s, but must give %s", got, wanted[want].name)
}
