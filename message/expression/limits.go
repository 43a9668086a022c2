package expression

import (
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	maxLength    = 8192
	maxNesting   = 64
	maxRegexSize = 2000
	// maxCost is in CEL's units: about one for a step, or for ten bytes read.
	maxCost = 2_000_000
	// maxGrowth is how many bytes one replace or join may add to its input.
	maxGrowth = 1 << 20
	// Metering makes evaluation several times slower, so it is left out where
	// there is no loop and at most this many calls that can copy a whole body.
	maxUnmeteredCopies = 6
	// assumedSize is that of each string, list and map when the cost is estimated.
	assumedSize = 50
)

type assumedSizes struct{}

func (assumedSizes) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (assumedSizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// costLimits refuses an expression that even modest messages would exhaust,
// and returns the options that stop any other in time.
func costLimits(env *cel.Env, checked *cel.Ast) ([]cel.ProgramOption, error) {
	loops, copies := 0, 0
	ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			loops++
		}
		switch e.AsCall().FunctionName() {
		case operators.Add, "bytes", "replace", "join", "split", "format", "lowerAscii", "upperAscii", "reverse",
			"substring", "strings.quote", "base64.encode", "base64.decode", "json.encode":
			copies++
		}
	}))
	if loops == 0 && copies <= maxUnmeteredCopies {
		return nil, nil
	}
	estimate, err := env.EstimateCost(checked, assumedSizes{})
	if err != nil {
		return nil, fmt.Errorf("estimating the expression's cost: %w", err)
	}
	if loops > 1 && estimate.Max > maxCost {
		return nil, errors.New("the expression costs too much; nest fewer of all, exists, filter and map")
	}
	return []cel.ProgramOption{cel.CostLimit(maxCost)}, nil
}

// CEL meters a call after it has returned, which is too late for the two whose
// result can be as long as the product of their arguments.
var (
	boundedReplace = cel.Function("replace",
		cel.MemberOverload("string_replace_string_string",
			[]*cel.Type{cel.StringType, cel.StringType, cel.StringType}, cel.StringType, cel.FunctionBinding(replace)),
		cel.MemberOverload("string_replace_string_string_int",
			[]*cel.Type{cel.StringType, cel.StringType, cel.StringType, cel.IntType}, cel.StringType, cel.FunctionBinding(replace)))
	boundedJoin = cel.Function("join",
		cel.MemberOverload("list_join_string",
			[]*cel.Type{cel.ListType(cel.StringType), cel.StringType}, cel.StringType, cel.BinaryBinding(join)))
)

func replace(args ...ref.Val) ref.Val {
	text, old, with := string(args[0].(types.String)), string(args[1].(types.String)), string(args[2].(types.String))
	count := strings.Count(text, old)
	if len(args) == 4 && args[3].(types.Int) >= 0 {
		count = min(count, int(args[3].(types.Int)))
	}
	if count*(len(with)-len(old)) > maxGrowth {
		return types.NewErr("replace would add more than %d bytes", maxGrowth)
	}
	return types.String(strings.Replace(text, old, with, count))
}

func join(list, separator ref.Val) ref.Val {
	var texts []string
	for element := range elements(list) {
		text, ok := plain(element).(types.String)
		if !ok {
			return types.NewErr("join needs strings, but got %s", element.Type().TypeName())
		}
		texts = append(texts, string(text))
	}
	between := string(separator.(types.String))
	if len(texts)*len(between) > maxGrowth {
		return types.NewErr("join would add more than %d bytes", maxGrowth)
	}
	return types.String(strings.Join(texts, between))
}
