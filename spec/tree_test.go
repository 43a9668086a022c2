package spec

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func anyJSON(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ab"\\<\x7f]{0,2}`), rapid.Just("\xff\u2028"))
	scalar := rapid.OneOf(text.AsAny(), rapid.SampledFrom([]any{nil, true, false, json.Number("1"), json.Number("1.0"), object(nil), []any(nil)}))
	if depth == 0 {
		return scalar
	}
	inner := anyJSON(depth - 1)
	return rapid.OneOf(scalar, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(text, inner, 0, 10).AsAny())
}

func TestSameValueAgreesWithDeepEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := cloneValue(anyJSON(2).Draw(t, "a")), cloneValue(anyJSON(2).Draw(t, "b"))
		require.Equal(t, reflect.DeepEqual(a, b), sameValue(a, b))
		require.True(t, sameValue(a, cloneValue(a)))
		require.False(t, sameValue(object{"a": a, "b": nil}, object{"a": a, "c": nil}))
	})
}
