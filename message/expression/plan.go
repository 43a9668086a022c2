package expression

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// planner puts our nodes in the place of CEL's for selections, calls and
// literals. CEL keeps its variables, its logic, its loops and its functions.
type planner struct {
	env *cel.Env
	// These are by the id of an expression.
	selections map[int64]selection
	// loopSteps holds the size of a loop's body, at the loop's condition.
	loopSteps map[int64]int
	// optionalLists holds the list literals that have an element with ?, and
	// optionalEntries says of each entry of a map literal whether it has one.
	optionalLists   map[int64]bool
	optionalEntries map[int64][]bool
}

// selectName is the function that stands for every kind of selection.
const selectName = "@select"

func plan(env *cel.Env, checked *cel.Ast) (cel.Program, error) {
	p := planner{
		env: env, selections: map[int64]selection{}, loopSteps: map[int64]int{},
		optionalLists: map[int64]bool{}, optionalEntries: map[int64][]bool{},
	}
	tree := checked.NativeRep()
	edit := newEditor(tree)
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) { p.survey(edit, e) }))
	return env.Program(checked, cel.CustomDecoratorV2(p.replace))
}

// survey notes what the planned parts no longer show.
func (p *planner) survey(edit *editor, e ast.Expr) {
	selectFrom := func(operand, key ast.Expr, how selection) {
		how.from = pathOf(operand)
		p.selections[e.ID()] = how
		e.SetKindCase(edit.NewCall(e.ID(), selectName, operand, key))
	}
	switch e.Kind() {
	case ast.SelectKind:
		field := e.AsSelect()
		selectFrom(field.Operand(), edit.NewLiteral(edit.newID(), types.String(field.FieldName())), selection{testOnly: field.IsTestOnly()})
	case ast.CallKind:
		if call := e.AsCall(); slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, call.FunctionName()) {
			selectFrom(call.Args()[0], call.Args()[1], selection{optional: call.FunctionName() != operators.Index})
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(ast.Expr) { p.loopSteps[loop.LoopCondition().ID()]++ }))
	case ast.ListKind:
		p.optionalLists[e.ID()] = len(e.AsList().OptionalIndices()) > 0
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			p.optionalEntries[e.ID()] = append(p.optionalEntries[e.ID()], entry.AsMapEntry().IsOptional())
		}
	default:
	}
}

func (p *planner) replace(planned part) (part, error) {
	id := planned.ID()
	if steps, isCondition := p.loopSteps[id]; isCondition {
		return &node{id, func(f *frame) ref.Val {
			meterOf(f).step(steps)
			return planned.Exec(f)
		}}, nil
	}
	switch original := planned.(type) {
	case interpreter.InterpretableCall:
		return p.call(original)
	case interpreter.InterpretableConstructor:
		return foldConstant(&node{id, p.literal(original)}, original.InitVals())
	}
	return planned, nil
}

func (p *planner) call(original interpreter.InterpretableCall) (part, error) {
	id, name, args := original.ID(), original.Function(), original.Args()
	switch name {
	case overloads.TypeConvertDyn:
		return args[0], nil
	case "or", "orValue":
		return original, nil
	case "yaml.parse", "yaml.encode":
		// They come with base64, and a few bytes of YAML can stand for gigabytes.
		return nil, faultf("there is no function %s", name)
	case selectName:
		return &node{id, p.selections[id].exec(args[0], args[1])}, nil
	case keyName:
		return &node{id, callExec(name, keyFunction, args)}, nil
	}
	if compute, isOperator := exactOperators[name]; isOperator {
		return &node{id, operatorExec(name, compute, args)}, nil
	}
	library, err := p.libraryFunction(original)
	if err != nil {
		return nil, err
	}
	replacement := &node{id, callExec(name, adapt(name, library), args)}
	if overloads.IsTypeConversionFunction(name) {
		return foldConstant(replacement, args)
	}
	return replacement, nil
}

// libraryFunction finds CEL's code for a call.
func (p *planner) libraryFunction(call interpreter.InterpretableCall) (function, error) {
	if call.Function() == overloads.Matches {
		constant, isConstant := call.Args()[1].(interpreter.InterpretableConst)
		if !isConstant {
			return matches(nil), nil
		}
		pattern, failure := compilePattern(constant.Value())
		if err, failed := failure.(*types.Err); failed {
			return nil, err
		}
		return matches(pattern), nil
	}
	bindings, err := p.env.Functions()[call.Function()].Bindings()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{call.OverloadID(), call.Function()} {
		if i := slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == name }); i >= 0 {
			return invoke(bindings[i]), nil
		}
	}
	return nil, faultf("there is no function %s", call.Function())
}

func invoke(binding *functions.Overload) function {
	return func(_ *meter, args []ref.Val) ref.Val {
		switch {
		case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
			return nil
		case len(args) == 1 && binding.Unary != nil:
			return binding.Unary(args[0])
		case len(args) == 2 && binding.Binary != nil:
			return binding.Binary(args[0], args[1])
		case binding.Function != nil:
			return binding.Function(args...)
		}
		return nil
	}
}

func (p *planner) literal(original interpreter.InterpretableConstructor) func(*frame) ref.Val {
	parts := original.InitVals()
	switch {
	case original.Type() == types.MapType:
		return mapExec(parts, p.optionalEntries[original.ID()])
	case original.Type() == types.ListType && !p.optionalLists[original.ID()]:
		return buildExec(parts, func(values []ref.Val) ref.Val { return &list{values: values} })
	}
	return countedExec(original.Exec)
}

// foldConstant evaluates a part now if all its operands are constant, which
// also finds a bad timestamp or duration before any message does.
func foldConstant(whole part, operands []part) (part, error) {
	for _, operand := range operands {
		if _, isConstant := operand.(interpreter.InterpretableConst); !isConstant {
			return whole, nil
		}
	}
	noMessage := &variables{meter: newMeter(0)}
	defer noMessage.meter.finish()
	value := whole.Eval(noMessage)
	if err, failed := value.(*types.Err); failed {
		return nil, err
	}
	return interpreter.NewConstValue(whole.ID(), value), nil
}
