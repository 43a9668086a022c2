package expression

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

type (
	frame = interpreter.ExecutionFrame
	// part is a planned part of an expression.
	part = interpreter.InterpretableV2
)

// node is a part that takes the place of one of CEL's.
type node struct {
	id   int64
	exec func(*frame) ref.Val
}

func (n *node) ID() int64             { return n.id }
func (n *node) Exec(f *frame) ref.Val { return n.exec(f) }
func (n *node) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, n.exec)
}

// execAll stops at the first part that fails, and returns its error.
func execAll(f *frame, parts []part) (values []ref.Val, failure ref.Val) {
	values = make([]ref.Val, len(parts))
	for i, p := range parts {
		if values[i] = p.Exec(f); types.IsError(values[i]) {
			return nil, values[i]
		}
	}
	return values, nil
}

func binaryExec(left, right part, compute func(f *frame, a, b ref.Val) ref.Val) func(*frame) ref.Val {
	return func(f *frame) ref.Val {
		a := left.Exec(f)
		if types.IsError(a) {
			return a
		}
		b := right.Exec(f)
		if types.IsError(b) {
			return b
		}
		return compute(f, a, b)
	}
}

func operatorExec(name string, compute operator, args []part) func(*frame) ref.Val {
	return binaryExec(args[0], args[1], func(f *frame, a, b ref.Val) ref.Val {
		result := compute(meterOf(f), a, b)
		if result == nil || types.IsError(result) {
			return callFault(name, []ref.Val{a, b}, result)
		}
		return result
	})
}

func callExec(name string, compute function, args []part) func(*frame) ref.Val {
	return func(f *frame) ref.Val {
		values, failure := execAll(f, args)
		if failure != nil {
			return failure
		}
		result := compute(meterOf(f), values)
		if result == nil || types.IsError(result) {
			return callFault(name, values, result)
		}
		return result
	}
}

// selection takes a field or an element, or tests for one.
type selection struct {
	// from names the operand in errors.
	from               string
	optional, testOnly bool
}

// exec goes straight to a member of the payload's object, as most selections ask for one.
func (s selection) exec(from, key part) func(*frame) ref.Val {
	general := binaryExec(from, key, s.apply)
	constant, isConstant := key.(interpreter.InterpretableConst)
	if s != (selection{from: "json"}) || !isConstant {
		return general
	}
	name, isName := constant.Value().(types.String)
	if !isName || len(name) > largePartBytes {
		return general
	}
	return func(f *frame) ref.Val {
		variable, _ := f.ResolveName("json")
		if payload, isObject := variable.(*object); isObject {
			if value, found := payload.member(string(name)); found {
				return value
			}
		}
		return general(f)
	}
}

func (s selection) apply(f *frame, from, key ref.Val) ref.Val {
	optional := s.optional
	if _, isOptional := from.(*types.Optional); isOptional {
		optional, from = true, orNull(from)
	}
	if length := lengthOf(key); length > largePartBytes {
		meterOf(f).read(length)
	}
	value, found := lookUp(from, key)
	switch _, isList := from.(traits.Lister); {
	case isList && !isNumber(key):
	case s.testOnly:
		return types.Bool(found)
	case optional && found:
		return types.OptionalOf(value)
	case optional:
		return types.OptionalNone
	case found:
		return value
	}
	return selectionFault(s.from, from, key)
}

func lookUp(from, key ref.Val) (ref.Val, bool) {
	switch collection := from.(type) {
	case *object:
		return collection.Find(plainOrDigits(key))
	case traits.Mapper:
		if key = asKey(key); key != nil {
			return collection.Find(key)
		}
	case traits.Lister:
		if i, isWhole := wholeNumber(key); isWhole && i >= 0 && i < int64(sizeOf(collection)) {
			return collection.Get(types.Int(i)), true
		}
	}
	return nil, false
}

// buildExec evaluates the values of a list or a record.
func buildExec(parts []part, build func([]ref.Val) ref.Val) func(*frame) ref.Val {
	return func(f *frame) ref.Val {
		values, failure := execAll(f, parts)
		if failure != nil {
			return failure
		}
		weight := slotBytes
		for _, value := range values {
			weight += weightOf(value)
		}
		meterOf(f).allocate(weight)
		return build(values)
	}
}

// countedExec counts the memory of a list or a map once it is built.
func countedExec(build func(*frame) ref.Val) func(*frame) ref.Val {
	return func(f *frame) ref.Val {
		const goMapBytes = 400
		built, weight := build(f), goMapBytes
		if types.IsError(built) {
			return built
		}
		for element := range elements(built) {
			weight += weightOf(element)
			if byKey, isMap := built.(traits.Mapper); isMap {
				value, _ := byKey.Find(element)
				weight += weightOf(value)
			}
		}
		meterOf(f).allocate(weight)
		return built
	}
}

func keyFunction(_ *meter, args []ref.Val) ref.Val {
	if key := asKey(args[0]); key != nil {
		return key
	}
	return faultf("%s cannot be the key of a map", describe(args[0]))
}
