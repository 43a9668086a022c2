package expression

import (
	"errors"
	"fmt"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
)

// editor makes new parts for a syntax tree.
type editor struct {
	ast.ExprFactory
	lastID int64
}

func newEditor(tree *ast.AST) *editor { return &editor{ast.NewExprFactory(), ast.MaxID(tree)} }

func (e *editor) newID() int64 {
	e.lastID++
	return e.lastID
}

// wrap puts a call of a function around an expression.
func (e *editor) wrap(function string, operand ast.Expr) ast.Expr {
	return e.NewCall(e.newID(), function, operand)
}

// keyName is the function that makes a computed value the key of a map.
const keyName = "@key"

// loosenTypes hides from the checker the types of what lists, maps and optionals
// hold. A type such as map(T, T) doubles with each step that builds on it, and
// twenty steps took the checker minutes and gigabytes. It also lets a branch be
// null, and a computed double equal an integer, as they can in JSON.
func loosenTypes(tree *ast.AST) {
	edit := newEditor(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ListKind:
			elements := edit.loosenEach(e.AsList().Elements(), func(element ast.Expr) bool { return element.Kind() != ast.LiteralKind })
			e.SetKindCase(edit.NewList(e.ID(), elements, e.AsList().OptionalIndices()))
		case ast.MapKind:
			edit.loosenMap(e)
		case ast.CallKind:
			edit.loosenCall(e)
		default:
		}
	}))
}

func (e *editor) loosenEach(parts []ast.Expr, should func(ast.Expr) bool) []ast.Expr {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if should(part) {
			parts[i] = e.wrap(overloads.TypeConvertDyn, part)
		}
	}
	return parts
}

func (e *editor) loosenMap(literal ast.Expr) {
	var entries []ast.EntryExpr
	for _, each := range literal.AsMap().Entries() {
		entry := each.AsMapEntry()
		key := entry.Key()
		if key.Kind() != ast.LiteralKind || asKey(key.AsLiteral()) == nil {
			key = e.wrap(keyName, key)
		}
		entries = append(entries, e.NewMapEntry(each.ID(), key, e.wrap(overloads.TypeConvertDyn, entry.Value()), entry.IsOptional()))
	}
	if entries == nil {
		// Its types are open, and comparisons could tie both to another map's.
		literal.SetKindCase(e.wrap(overloads.TypeConvertDyn, e.NewMap(e.newID(), nil)))
	} else {
		literal.SetKindCase(e.NewMap(literal.ID(), entries))
	}
}

func (e *editor) loosenCall(whole ast.Expr) {
	call := whole.AsCall()
	var should func(ast.Expr) bool
	switch call.FunctionName() {
	case operators.Conditional:
		should = isNull
	case operators.Equals, operators.NotEquals:
		should = func(operand ast.Expr) bool {
			return slices.Contains([]string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide, "double"}, operand.AsCall().FunctionName())
		}
	case "of", "ofNonZeroValue", "optional.of", "optional.ofNonZeroValue", overloads.TypeConvertType:
		should = func(operand ast.Expr) bool { return operand.Kind() != ast.LiteralKind }
	default:
		return
	}
	if args := e.loosenEach(call.Args(), should); call.IsMemberFunction() {
		whole.SetKindCase(e.NewMemberCall(whole.ID(), call.FunctionName(), call.Target(), args...))
	} else {
		whole.SetKindCase(e.NewCall(whole.ID(), call.FunctionName(), args...))
	}
}

func isNull(e ast.Expr) bool { return e.Kind() == ast.LiteralKind && e.AsLiteral() == types.NullValue }

const (
	// maxChainedLoops is how many loops may each take the result of the one before.
	maxChainedLoops = 10
	// maxRounds is how often a body may run if each list of the message has assumedSize.
	maxRounds   = 2_000_000
	assumedSize = 50
)

// checkLoops refuses an expression that even modest messages would exhaust.
// The expression e runs rounds times, inside loops that have these variables.
func checkLoops(e ast.NavigableExpr, rounds int, variables []string) error {
	if rounds > maxRounds {
		return errors.New("the expression costs too much; nest fewer of all, exists, filter and map")
	}
	if chainedLoops(e) > maxChainedLoops {
		return fmt.Errorf("the expression costs too much; chain at most %d of filter and map", maxChainedLoops)
	}
	for _, child := range e.Children() {
		childRounds, childVariables := rounds, variables
		if loop := e.AsComprehension(); e.Kind() == ast.ComprehensionKind && child.ID() == loop.LoopStep().ID() {
			childRounds, childVariables = rounds*assumedRounds(loop.IterRange(), variables), append(slices.Clip(variables), loop.IterVar())
		}
		if err := checkLoops(child, childRounds, childVariables); err != nil {
			return err
		}
	}
	return nil
}

func chainedLoops(e ast.Expr) (count int) {
	for ; e.Kind() == ast.ComprehensionKind; e = e.AsComprehension().IterRange() {
		count++
	}
	return count
}

func assumedRounds(over ast.Expr, variables []string) int {
	if over.Kind() == ast.ListKind {
		return max(1, over.AsList().Size())
	}
	for over.Kind() == ast.SelectKind {
		over = over.AsSelect().Operand()
	}
	// Going into each element of an outer loop reads the message only once.
	if slices.Contains(variables, over.AsIdent()) {
		return 1
	}
	return assumedSize
}

// sinceOf is the version of the document format that brought what a tree uses.
func sinceOf(tree *ast.AST) (version int) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		hasNullBranch := e.AsCall().FunctionName() == operators.Conditional && slices.ContainsFunc(e.AsCall().Args(), isNull)
		if hasNullBranch || slices.Contains([]string{"jsonKey", "partition", "offset"}, e.AsIdent()) {
			version = 2
		}
	}))
	return version
}

// textsOf leaves out the literals that only choose: conditions, keys and indexes.
func textsOf(e ast.NavigableExpr) (texts []string) {
	parts := e.Children()
	switch e.Kind() {
	case ast.LiteralKind:
		switch literal := e.AsLiteral().(type) {
		case types.String:
			return []string{string(literal)}
		case types.Bytes:
			return []string{string(literal)}
		}
	case ast.MapKind:
		parts = slices.DeleteFunc(parts, func(part ast.NavigableExpr) bool {
			return slices.ContainsFunc(e.AsMap().Entries(), func(entry ast.EntryExpr) bool { return entry.AsMapEntry().Key().ID() == part.ID() })
		})
	case ast.CallKind:
		switch e.AsCall().FunctionName() {
		case operators.Conditional:
			parts = parts[1:]
		case operators.Index, operators.OptIndex, operators.OptSelect:
			parts = parts[:1]
		}
	default:
	}
	for _, part := range parts {
		texts = append(texts, textsOf(part)...)
	}
	return texts
}
