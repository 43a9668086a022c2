package expression_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/message"
	"subfleet/message/expression"
)

func TestASelectedNumberKeepsEveryDigit(t *testing.T) {
	for _, number := range []string{"89014103211118510720", "90071992547409.93", "10.50", "1e400", "-0.0", "0.10000000000000000001"} {
		in := input(`{"v": ` + number + `, "list": [` + number + `]}`)
		for _, text := range []string{
			`json.v`, `json["v"]`, `json.?v`, `json.?v.orValue(0)`, `json.?none.orValue(json.v)`, `bodyIsNull ? null : json.v`,
			`[json.v][0]`, `{"a": json.v}.a`, `{topic: json.v}[topic]`, `{?"a": json.?v}.a`, `json.list.map(x, x)[0]`,
			`json.list.filter(x, x != 7)[0]`, `(json.list + [1])[0]`, `json.list.first()`, `json.?v.optMap(x, x)`, `dyn(json.v)`,
			`json.parse(body).value().v`,
		} {
			assert.Equal(t, number, asJSON(t, text, in), text)
		}
		assert.Equal(t, `{"b":`+number+`,"a":[`+number+`]}`, asJSON(t, `{"b": json.v, "a": json.list}`, in))
		assert.Equal(t, `"[`+number+`]"`, asJSON(t, `json.encode([json.v])`, in))
	}
}

func TestLongNumbersConvertAndCompareByTheirDigits(t *testing.T) {
	in := input(`{"a": 89014103211118510720, "b": 89014103211118510721, "c": 9007199254740993.5, "price": 10.50, "whole": 10}`)
	for text, want := range map[string]string{
		`[json.a == json.b, json.a < json.b, json.a in [json.b], [json.a] == [json.b]]`: `[false,true,false,false]`,
		`[string(json.a), string(json.price), "%s".format([json.b])]`:                   `["89014103211118510720","10.5","89014103211118510721"]`,
		`[int(json.c), json.c > 9007199254740993, json.price == 10.5]`:                  `[9007199254740993,true,true]`,
		`{json.a: 1, json.b: 2}`:      `{"89014103211118510720":1,"89014103211118510721":2}`,
		`"%.1f".format([json.price])`: `"10.5"`,
		`[json.whole * 1.5, json.price * 2, json.whole / 4.0, double(json.whole) * 1.2 == 12]`: `[15,21,2.5,true]`,
	} {
		assert.Equal(t, want, asJSON(t, text, in), text)
	}
}

func TestASignOrAChoiceChangesNoDigit(t *testing.T) {
	in := input(`{"a": 89014103211118510720, "b": 89014103211118510721, "debt": -90071992547409.93, "zero": 0.00, "hash": 18446744073709551615}`)
	for text, want := range map[string]string{
		`[-json.a, -json.debt, -json.zero, -json.debt > 1]`:                        `[-89014103211118510720,90071992547409.93,0.00,true]`,
		`[math.abs(json.debt), math.abs(json.a)]`:                                  `[90071992547409.93,89014103211118510720]`,
		`[math.greatest(json.a, json.b, 1), math.least([json.b, json.a])]`:         `[89014103211118510721,89014103211118510720]`,
		`[math.least(json.debt, 0), math.greatest(json.debt, 0)]`:                  `[-90071992547409.93,0]`,
		`[json.hash % 12, json.hash - 1, json.hash / 5, double(json.a) * 2.0 > 1]`: `[3,18446744073709551614,3689348814741910323,true]`,
	} {
		assert.Equal(t, want, asJSON(t, text, in), text)
	}
}

func TestArithmeticRefusesANumberWhoseUnitsADoubleWouldLose(t *testing.T) {
	in := input(`{"id": 89014103211118510720, "long": 9007199254740993, "round": 100000000000000000000, "mole": 6.02214076000000012e23}`)
	for _, text := range []string{`json.id + 1`, `1 - json.id`, `json.id / 2.0`, `math.floor(json.id)`, `json.long * 1.0`} {
		_, err := compile(t, text, expression.Any).Eval(in)
		assert.ErrorContains(t, err, "write double(...)", text)
	}
	assert.Equal(t, `[200000000000000000000,true]`, asJSON(t, `[json.round * 2, json.mole * 2 > 1e24]`, in))
}

func TestNumbersHaveTheOrderAndTheKeysOfTheirValues(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[19][09]{0,22})(\.[019]{1,22})?([eE][-+]?[0-2]?[0-9])?`)
	order, key := compile(t, `json[0] < json[1] ? -1 : json[0] == json[1] ? 0 : 1`, expression.Int), compile(t, `json[0]`, expression.Key)
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		exactA, _ := new(big.Rat).SetString(a)
		exactB, _ := new(big.Rat).SetString(b)
		in := input("[" + a + "," + b + "]")
		got, _, err := order.Int(in)
		require.NoError(t, err)
		assert.EqualValues(t, exactA.Cmp(exactB), got)
		text, err := key.Key(in)
		require.NoError(t, err)
		places, _ := exactA.FloatPrec()
		assert.Equal(t, exactA.FloatString(places), text)
	})
}

func TestMarksTellBytesAndLongIntegersFromText(t *testing.T) {
	const payload = `{"blob":"/w==","text":"/w==","long":"9007199254740993","micros":5,"list":["AA=="]}`
	mark := func(after string, meaning message.Meaning) message.Mark {
		return message.Mark{At: uint32(strings.Index(payload, after) + len(after)), Meaning: meaning}
	}
	in := inputOf(&message.Decoded{Payload: []byte(payload), PayloadMarks: []message.Mark{
		mark(`"blob":`, message.Base64), mark(`"long":`, message.Digits), mark(`"micros":`, message.Microseconds), mark(`[`, message.Base64),
	}})
	for _, c := range []struct {
		text string
		kind expression.Kind
		want string
	}{
		{`json.blob`, expression.KindBytes, "\xff"}, {`json.text`, expression.KindString, "/w=="},
		{`json.list.map(x, x)[0]`, expression.KindBytes, "\x00"}, {`bytes(json.blob)`, expression.KindBytes, "\xff"},
		{`base64.decode(json.blob)`, expression.KindBytes, "\xff"}, {`json.blob == json.text && json.blob == b"\xff"`, expression.KindBool, "true"},
		{`json.long`, expression.KindNumber, "9007199254740993"}, {`json.long + 1`, expression.KindNumber, "9007199254740994"},
		{`"id-" + json.long`, expression.KindString, "id-9007199254740993"}, {`[json.long]`, expression.KindList, `["9007199254740993"]`},
		{`json.long == 9007199254740993 && json.long == "9007199254740993" && json.long > 95`, expression.KindBool, "true"},
	} {
		value, err := compile(t, c.text, expression.Any).Eval(in)
		require.NoError(t, err, c.text)
		got, err := value.AppendText(nil)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.kind, value.Kind(), c.text)
		assert.Equal(t, c.want, string(got), c.text)
	}
	whole, err := in.JSON()
	require.NoError(t, err)
	in.Reset(nil)
	micros, _ := whole.Member("micros")
	assert.Equal(t, time.Microsecond, micros.Unit())
}

func TestTextIsNeverReplaced(t *testing.T) {
	in := input(`{"half": "a\ud83d", "whole": "\ud83d\ude00"}`)
	assert.Equal(t, `["a\ud83d","😀"]`, asJSON(t, `[json.half, json.whole]`, in))
	_, err := compile(t, `json.half`, expression.Key).Key(in)
	assert.ErrorContains(t, err, "half of a surrogate pair")
	for text, want := range map[string]string{`{"k": key}`: "not UTF-8", `[1.0 / 0.0]`: "JSON cannot hold"} {
		value, err := compile(t, text, expression.Any).Eval(in)
		require.NoError(t, err)
		_, err = value.AppendJSON(nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestAMapKeepsTheOrderInWhichItIsWritten(t *testing.T) {
	in := input(`{"z": {"y": 1, "x": 2}, "k": "b"}`)
	for text, want := range map[string]string{
		`{"b": 1, "a": json.z}`:                                `{"b":1,"a":{"y":1,"x":2}}`,
		`{"c": 1, ?"n": json.?none, ?"a": json.?k, json.k: 3}`: `{"c":1,"a":"b","b":3}`,
		`{"b": 1, "a": 2, "b": 3}`:                             `{"b":3,"a":2}`,
		`{"b": 1, "a": 2, json.k: 3}`:                          `{"b":3,"a":2}`,
		`{2: "two", 1: "one", "1": "text"}[json.z.y]`:          `"one"`,
	} {
		assert.Equal(t, want, asJSON(t, text, in), text)
	}
}

func TestKeysThatAreWrittenAlikeAreRefused(t *testing.T) {
	for _, text := range []string{`{json.n: 2, "1": 3}`, `[{1: 2, "1": json.n}]`, `{"a": {true: json.n, "true": 2}}`, `json.encode({1: 2, "1": json.n})`} {
		_, err := compile(t, text, expression.Any).Eval(input(`{"n": 1}`))
		assert.ErrorContains(t, err, "two keys that are both written", text)
	}
}
