package expression

import (
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// calculate runs negation, or a function of the math extension. Those that only
// change a sign or choose a number keep a payload's digits.
func calculate(m *meter, name string, args []ref.Val, library function) ref.Val {
	var exact ref.Val
	switch first := args[0]; {
	case name == "math.@max":
		exact = choose(m, args, 1)
	case name == "math.@min":
		exact = choose(m, args, -1)
	case !isRounded(first):
	case name == "-_", name == "math.abs" && first.(*selected).source.text[0] == '-':
		exact = negated(m, first.(*selected))
	case name == "math.abs":
		exact = first
	case slices.Contains(roundingFunctions, name) && losesUnits(m, first):
		return tooLongForADouble()
	}
	if exact != nil {
		return exact
	}
	for i := range args {
		args[i] = copyForLibrary(m, args[i], plainNumber)
	}
	return library(m, args)
}

// roundingFunctions promise to keep the whole part of a number.
var roundingFunctions = []string{"math.ceil", "math.floor", "math.round", "math.trunc"}

// choose finds the greatest of the arguments, or of one list, if wanted is 1, and
// the least if it is -1. It returns nil unless that is a number which a double might round.
func choose(m *meter, args []ref.Val, wanted types.Int) (best ref.Val) {
	candidates := slices.Values(args)
	if _, isList := args[0].(traits.Lister); isList && len(args) == 1 {
		candidates = elements(args[0])
	}
	for candidate := range candidates {
		if m.step(stepsPerElement); !isNumber(candidate) {
			return nil
		}
		if best == nil {
			best = candidate
		}
		order, ordered := compare(m, candidate, best).(types.Int)
		if !ordered {
			return nil
		}
		if order == wanted {
			best = candidate
		}
	}
	if !isRounded(best) {
		return nil
	}
	return best
}
