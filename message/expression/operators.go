package expression

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// operator computes a function of two operands, neither of which is an error.
// It returns nil if it cannot take their types.
type operator func(m *meter, a, b ref.Val) ref.Val

// exactOperators differ from CEL's in that they are metered, compare a payload's
// numbers by all their digits, and let integers meet doubles.
var exactOperators = map[string]operator{
	operators.Equals:        func(m *meter, a, b ref.Val) ref.Val { return types.Bool(equal(m, a, b)) },
	operators.NotEquals:     func(m *meter, a, b ref.Val) ref.Val { return types.Bool(!equal(m, a, b)) },
	operators.Less:          ordering(func(order types.Int) bool { return order < 0 }),
	operators.LessEquals:    ordering(func(order types.Int) bool { return order <= 0 }),
	operators.Greater:       ordering(func(order types.Int) bool { return order > 0 }),
	operators.GreaterEquals: ordering(func(order types.Int) bool { return order >= 0 }),
	operators.In:            contains,
	operators.Add:           add,
	operators.Subtract:      arithmetic(traits.Subtractor.Subtract),
	operators.Multiply:      arithmetic(traits.Multiplier.Multiply),
	operators.Modulo:        arithmetic(traits.Modder.Modulo),
	operators.Divide:        divide,
}

// alike gives the plain values of two operands, each read as the other suggests.
func alike(a, b ref.Val) (ref.Val, ref.Val) {
	switch {
	case isNumber(a) && isNumber(b):
		return plainNumber(a), plainNumber(b)
	case a.Type() == types.BytesType || b.Type() == types.BytesType:
		return plainBytes(a), plainBytes(b)
	}
	return plain(a), plain(b)
}

// compare gives -1, 0 or 1, or an error if the two have no order.
func compare(m *meter, a, b ref.Val) ref.Val {
	m.read(min(lengthOf(a), lengthOf(b)))
	plainA, plainB := alike(a, b)
	comparer, hasOrder := plainA.(traits.Comparer)
	if !hasOrder {
		return types.NoSuchOverloadErr()
	}
	order := comparer.Compare(plainB)
	// Rounding keeps the order of numbers, but may make different ones equal.
	if order == types.IntZero && (isRounded(a) && hasDigits(b) || isRounded(b) && hasDigits(a)) {
		m.read(lengthOf(a) + lengthOf(b))
		return types.Int(decimalOf(a).compare(decimalOf(b)))
	}
	return order
}

func isRounded(value ref.Val) bool {
	s, isSelected := value.(*selected)
	return isSelected && s.Type() == types.DoubleType
}

// hasDigits leaves out a double that was computed, or written in the expression.
func hasDigits(value ref.Val) bool {
	_, isDouble := value.(types.Double)
	return !isDouble && isNumber(value)
}

func ordering(holds func(order types.Int) bool) operator {
	return func(m *meter, a, b ref.Val) ref.Val {
		if order, ordered := compare(m, a, b).(types.Int); ordered {
			return types.Bool(holds(order))
		}
		return nil
	}
}

func equal(m *meter, a, b ref.Val) bool {
	if isNumber(a) && isNumber(b) {
		return compare(m, a, b) == types.IntZero
	}
	m.read(min(lengthOf(a), lengthOf(b)))
	switch first := a.(type) {
	case traits.Lister:
		second, isList := b.(traits.Lister)
		return isList && equalLists(m, first, second)
	case traits.Mapper:
		second, isMap := b.(traits.Mapper)
		return isMap && equalMaps(m, first, second)
	case *types.Optional:
		second, isOptional := b.(*types.Optional)
		return isOptional && first.HasValue() == second.HasValue() && equal(m, orNull(a), orNull(b))
	}
	return types.Equal(alike(a, b)) == types.True
}

func equalLists(m *meter, a, b traits.Lister) bool {
	if sizeOf(a) != sizeOf(b) {
		return false
	}
	others := b.Iterator()
	for element := range elements(a) {
		if m.step(stepsPerElement); !equal(m, element, others.Next()) {
			return false
		}
	}
	return true
}

func equalMaps(m *meter, a, b traits.Mapper) bool {
	if sizeOf(a) != sizeOf(b) {
		return false
	}
	for key := range elements(a) {
		m.step(stepsPerElement + lengthOf(key)/bytesPerStep)
		if other, found := b.Find(key); !found || !equal(m, a.Get(key), other) {
			return false
		}
	}
	return true
}

// stepsPerElement is the cost of taking one out of a collection.
const stepsPerElement = 3

func contains(m *meter, wanted, collection ref.Val) ref.Val {
	switch within := collection.(type) {
	case traits.Lister:
		for element := range elements(within) {
			if m.step(stepsPerElement); equal(m, wanted, element) {
				return types.True
			}
		}
		return types.False
	case traits.Mapper:
		m.read(lengthOf(wanted))
		key := asKey(wanted)
		return types.Bool(key != nil && has(within, key) == types.True)
	}
	return nil
}

// asKey gives a value as the key of a map, or nil if it cannot be one.
func asKey(value ref.Val) ref.Val {
	switch key := plainOrDigits(value).(type) {
	case types.String, types.Int, types.Uint, types.Bool, types.Double, types.Timestamp:
		return key
	}
	return nil
}

var addScalars = arithmetic(traits.Adder.Add)

func add(m *meter, a, b ref.Val) ref.Val {
	first, isList := a.(traits.Lister)
	if !isList {
		m.read(lengthOf(a) + lengthOf(b))
		m.allocate(lengthOf(a) + lengthOf(b))
		return addScalars(m, a, b)
	}
	second, isList := b.(traits.Lister)
	if !isList {
		return nil
	}
	// A loop gathers its result in this, from a literal that was counted.
	if gathered, isMutable := first.(traits.MutableLister); isMutable {
		return gathered.Add(second)
	}
	both := &list{}
	for _, part := range []traits.Lister{first, second} {
		for element := range elements(part) {
			m.allocate(weightOf(element))
			both.values = append(both.values, element)
		}
	}
	return both
}

func arithmetic[Trait any](compute func(Trait, ref.Val) ref.Val) operator {
	return func(m *meter, a, b ref.Val) ref.Val {
		if losesUnits(m, a) || losesUnits(m, b) {
			return tooLongForADouble()
		}
		areNumbers := isNumber(a) && isNumber(b)
		switch a, b = alike(a, b); {
		case !areNumbers || a.Type() == b.Type():
		case a.Type() == types.DoubleType || b.Type() == types.DoubleType:
			// A price may come as 10 in one message and as 10.5 in the next.
			if a, b = exactDouble(a), exactDouble(b); a.Type() != b.Type() {
				return tooLongForADouble()
			}
		default:
			// A hash is unsigned in those messages in which it passes 63 bits.
			a, b = unsigned(a), unsigned(b)
		}
		if first, can := a.(Trait); can {
			return compute(first, b)
		}
		return nil
	}
}

// exactDouble converts an integer that a double holds exactly, and leaves all else.
func exactDouble(value ref.Val) ref.Val {
	if n, isInt := value.(types.Int); isInt && n >= -largestExact && n <= largestExact {
		return types.Double(n)
	}
	return value
}

// unsigned converts an integer that is not negative, and leaves all else.
func unsigned(value ref.Val) ref.Val {
	if n, isInt := value.(types.Int); isInt && n >= 0 {
		return types.Uint(n)
	}
	return value
}

var divideScalars = arithmetic(traits.Divider.Divide)

// divide does not turn a divisor into a double: json.n / 2 would then give 2
// for 5, and 2.5 for 5.0.
func divide(m *meter, a, b ref.Val) ref.Val {
	if a.Type() == types.DoubleType && b.Type() == types.IntType {
		return faultf("/ cannot divide a double by an integer, since integers divide without a fraction; write the divisor as 2.0, or with double(...)")
	}
	return divideScalars(m, a, b)
}
