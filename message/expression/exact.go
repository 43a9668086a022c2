package expression

import (
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types/ref"
)

// selected is a scalar of a payload that says more than its CEL value does: the
// digits of a decimal, or that a string stands for bytes. It passes unchanged
// through lists, maps and conditions, and functions are given its plain value.
type selected struct {
	ref.Val
	source Value
}

func plain(value ref.Val) ref.Val {
	if s, isSelected := value.(*selected); isSelected {
		return s.Val
	}
	return value
}

const plainName = "@plain"

var plainFunction = cel.Function(plainName,
	cel.Overload("plain", []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(plain)))

// plainOperands wraps the operands of each call that computes.
func plainOperands(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	wrap := func(e ast.Expr) ast.Expr {
		if e.Kind() == ast.LiteralKind {
			return e
		}
		id++
		return factory.NewCall(id, plainName, e)
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		call := e.AsCall()
		switch call.FunctionName() {
		case "", operators.Conditional, operators.Index, operators.OptIndex, operators.OptSelect, "or", "orValue", "optional.of", "dyn":
			return
		}
		args := make([]ast.Expr, len(call.Args()))
		for i, arg := range call.Args() {
			args[i] = wrap(arg)
		}
		if call.IsMemberFunction() {
			e.SetKindCase(factory.NewMemberCall(e.ID(), call.FunctionName(), wrap(call.Target()), args...))
		} else {
			e.SetKindCase(factory.NewCall(e.ID(), call.FunctionName(), args...))
		}
	}))
}

// shortestDecimal writes a JSON number with no exponent and no needless zero,
// so that equal numbers have one text.
func shortestDecimal(number []byte) string {
	text, negative := strings.CutPrefix(string(number), "-")
	mantissa, power, _ := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, _ := strconv.ParseInt(power, 10, 32)
	digits := strings.TrimLeft(whole+fraction, "0")
	point := len(digits) - len(fraction) + int(exponent)
	switch digits = strings.TrimRight(digits, "0"); {
	case digits == "":
		return "0"
	case point > 400 || point < -400:
		return string(number)
	case point <= 0:
		text = "0." + strings.Repeat("0", -point) + digits
	case point >= len(digits):
		text = digits + strings.Repeat("0", point-len(digits))
	default:
		text = digits[:point] + "." + digits[point:]
	}
	if negative {
		return "-" + text
	}
	return text
}
