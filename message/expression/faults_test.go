package expression_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/expression"
)

func TestCompileNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		`json.a == `:                     "line 1, column 11: the expression ends too soon",
		`json.a = 1`:                     "column 8: = is not expected here; compare with ==",
		"json.a > 1\n and json.b > 1":    "line 2, column 2: and is not expected here; write &&",
		`topic == "orders`:               "the string is not closed",
		`json.a == )`:                    "column 11: ) is not expected here",
		`json.a == 89014103211118510720`: "does not fit 64 bits",
		`has(json)`:                      "has needs a field",
		`topic == orders`:                "column 10: orders is not known; the variables are json, body,",
		`topic.length() > 1`:             "there is no function length",
		`yaml.parse(body).hasValue()`:    "there is no function yaml.parse",
		`topic > 1`:                      "column 7: > cannot take (string, int)",
		`body.status == "paid"`:          "body has no fields; those of the payload are in json",
		`topic && true`:                  "conditions need true or false",
		`topic`:                          "gives string, but must give true or false",
		`topic.matches("(")`:             `matches cannot use the pattern "("`,
		`time > timestamp("yesterday")`:  "timestamp(...) needs a time such as",
		strings.Repeat(" ", 9000):        "the limit is 8192",
		strings.Repeat("(", 200) + "true" + strings.Repeat(")", 200): "nested more than 64 deep",
		`json.all(a, json.all(b, json.all(c, json.all(d, a == d))))`: "costs too much",
		"[1]" + strings.Repeat(".map(x,{x:x})", 20):                  "costs too much",
		"size([1]" + strings.Repeat(".map(x,{x:x})", 20) + ") > 0":   "costs too much",
	} {
		_, err := expression.Compile(text, expression.Bool)
		assert.ErrorContains(t, err, want)
	}
	compile(t, `json.all(a, a.all(b, b.c.all(c, c.all(d, d > 0))))`, expression.Bool)
}

// Each of these has a type whose size doubles at every step, or grows with the text.
func TestTypesCannotBlowUpTheChecker(t *testing.T) {
	nested, tied, optional := "x28 == x28", "true", "optional.of(1)"
	for i := 28; i > 0; i-- {
		nested = fmt.Sprintf("[{x%d:x%[1]d}].all(x%d, %s)", i-1, i, nested)
		tied = fmt.Sprintf("[{}].all(x%d, x%[1]d[x%d] == x%[2]d && %s)", i, i-1, tied)
	}
	for range 12 {
		optional += ".optMap(x, {x: [x, x]})"
	}
	for _, text := range []string{
		"[1].all(x0, " + nested + ")", "[1].all(x0, " + tied + ")", optional, "[" + strings.Repeat("[]+[],", 1300) + "]",
		"[1]" + strings.Repeat(".map(x,"+strings.Repeat("[", 25)+"x"+strings.Repeat("]", 25)+")", 10),
	} {
		var err error
		bytes := allocated(func() { _, err = expression.Compile(text, expression.Any) })
		require.NoError(t, err, text)
		assert.Less(t, bytes, 64<<20, text)
	}
}

func TestFaultsOfAMessage(t *testing.T) {
	for _, c := range []struct{ text, payload, want string }{
		{`json.a == 1`, `{"a": 1, "b": }`, `not JSON: unexpected "}" at byte 14`},
		{`has(json.a)`, `hello`, "not JSON"},
		{`json.a == 1`, ``, "not JSON: unexpected end"},
		{`json.a == 1`, strings.Repeat("[", 1e6), "nested more than"},
		{`jsonKey.a == 1`, `{}`, "the key is not JSON"},
		{`json.a.b == 1`, `{"a": {}}`, `json.a has no field "b"; write .?`},
		{`(topic == "" ? 1 : json.a.b) == 1`, `{"a": null}`, `json.a is null, and has no field "b"`},
		{`json.a[2] == 1`, `{"a": [1]}`, "json.a is a list of 1, and has no element 2"},
		{`headers.tenant == ""`, `{}`, `headers has no field "tenant"`},
		{`json.a`, `{"a": 1}`, "gives integer, but must give true or false"},
		{`json.a > 1`, `{"a": "2"}`, "> cannot take a string and an integer"},
		{`json.a + 1 > 1`, `{"a": "2"}`, "+ cannot take a string and an integer"},
		{`json.a.startsWith("x")`, `{"a": 2.5}`, "startsWith cannot take a double and a string"},
		{`json.a + 1 > 1`, `{"a": 9223372036854775807}`, "the result of + is out of range"},
		{`json.a * 1.0 > 1`, `{"a": 9007199254740993}`, "too many digits to compute with as a double"},
		{`json.a / 2 > 1`, `{"a": 5.0}`, "write the divisor as 2.0"},
		{`1 / json.a > 1`, `{"a": 0}`, "/ divides by zero"},
		{`int(json.a) > 1`, `{"a": 89014103211118510720}`, "int(...) needs a number within 64 bits"},
		{`timestamp(json.a) > time`, `{"a": "31/01/2026"}`, "timestamp(...) needs a time such as"},
		{`json.a && true`, `{"a": 1}`, "conditions need true or false"},
		{`json.a.all(x, true)`, `{"a": 1.5}`, "loops need a list or a map"},
		{`{json.a: 1} == {}`, `{"a": []}`, "a list cannot be the key of a map"},
		{`topic.matches(json.a)`, `{"a": "(x{1000}){1000}"}`, "matches cannot use the pattern"},
	} {
		_, err := compile(t, c.text, expression.Bool).Bool(input(c.payload))
		assert.ErrorContains(t, err, c.want, c.text)
	}
	zipped := inputOf(&message.Decoded{Payload: []byte("\x1f\x8b"), Message: message.Message{ContentEncoding: "gzip"}})
	_, err := zipped.JSON()
	assert.ErrorContains(t, err, `its content encoding is "gzip", so set decoder.format`)
	_, err = compile(t, `json`, expression.Time).Time(input(`1700000000000000`))
	assert.ErrorContains(t, err, "is in the year 55840")
}
