package expression_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"

	"subfleet/message/expression"
)

// Where nothing is rounded and no limit is near, our nodes must do what CEL's do.
func TestResultsAreThoseOfTheLibrary(t *testing.T) {
	const payload = `{"s": "a,b", "n": 3, "f": 1.5, "t": true, "z": null, "l": [1, 2.5], "w": ["x", "y"], "m": {"k": 1}, "e": [], "at": "2026-01-31T09:00:00Z"}`
	values := map[string]any{
		"s": "a,b", "n": 3, "f": 1.5, "t": true, "z": nil, "l": []any{1, 2.5}, "w": []any{"x", "y"}, "m": map[string]any{"k": 1},
		"e": []any{}, "at": "2026-01-31T09:00:00Z",
	}
	env, err := cel.NewEnv(cel.Variable("json", cel.DynType), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(), ext.Encoders(), ext.Math())
	require.NoError(t, err)
	texts := []string{
		`json.?m.k`, `json.?no.k.orValue(1)`, `json.?m.no.orValue(2)`, `has(json.?m.k)`, `has(json.?no.k)`, `json.l[?5].or(json.l[?0])`,
		`[?json.?no, ?json.?n]`, `{?"a": json.?no, "b": 1}`, `{"a": 1, "a": 2}`, `{1: "x"}[json.m.k]`, `json.?n.optFlatMap(x, json.l[?x]).hasValue()`,
		`json.?n == json.?n`, `json.?n == optional.none()`, `optional.unwrap([json.?n, json.?no])`, `json.l.exists_one(x, x > 1)`,
		`json.l.map(x, x > 1, [x])`, `json.no || true`, `false && json.no`, `json.s.split(",", 1)`, `json.s.replace(",", "-", 0)`,
		`json.s.substring(1, 2) + json.s.charAt(0).upperAscii()`, `matches(json.s, "^a")`, `json.s.matches(json.w[0])`,
		`timestamp(json.at).getHours("+01:00")`, `string(timestamp(json.at) + duration("1h"))`, `string(timestamp(json.at) - timestamp(0))`,
		`base64.encode(bytes(json.s))`, `math.greatest(json.f, json.n, 2)`, `math.round(json.f)`, `json.n % 2 - json.n / 2 * 3`, `"%d %s".format([json.n, json.m])`,
	}
	operands := []string{"json.s", "json.n", "json.f", "json.t", "json.z", "json.l", "json.w", "json.m", "json.e", `dyn({"k": 1})`, "dyn([1, 2.5])"}
	for _, a := range operands {
		for _, form := range [][2]string{
			{"size(", ")"}, {"string(", ")"}, {"int(", ")"}, {"double(", ")"}, {"-", ""}, {"!", ""}, {"type(", ") == list"}, {"", ".k"}, {"has(", ".k)"},
			{"", ".?k.hasValue()"}, {"", `.join("/")`}, {"", ".map(x, x)"}, {"math.least(", ")"}, {"optional.ofNonZeroValue(", ").hasValue()"},
			{"", ".last().hasValue()"}, {`"%s".format([`, "])"}, {"json.encode(", ")"}, {"json.l[", "]"},
		} {
			texts = append(texts, form[0]+a+form[1])
		}
		for _, b := range operands {
			texts = append(texts, a+" == "+b, a+" < "+b, a+" in "+b)
			if pair := a + b; pair != "json.njson.f" && pair != "json.fjson.n" {
				texts = append(texts, a+" + "+b)
			}
		}
	}
	for _, text := range texts {
		checked, issues := env.Compile(text)
		require.NoError(t, issues.Err(), text)
		program, err := env.Program(checked)
		require.NoError(t, err, text)
		result, _, err := program.Eval(map[string]any{"json": values})
		if err != nil {
			ours, err := expression.Compile(text, expression.Any)
			if err == nil {
				_, err = ours.Eval(input(payload))
			}
			assert.Error(t, err, text)
			continue
		}
		if optional, isOptional := result.(*types.Optional); isOptional {
			result = optional.GetValue()
		}
		native, err := result.ConvertToNative(reflect.TypeFor[*structpb.Value]())
		require.NoError(t, err, text)
		want, err := json.Marshal(native)
		require.NoError(t, err, text)
		assert.JSONEq(t, string(want), asJSON(t, text, input(payload)), text)
	}
}
