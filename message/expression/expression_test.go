package expression_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/expression"
)

const order = `{"id": 9007199254740993, "huge": 18446744073709551615, "total": 12.5, "n": 7.0, "gone": null, "twice": 1,
	"twice": 2, "na\u006de": "Caf\u00e9", "customer": {"tier": "gold"}, "lines": [{"qty": 1}, {"qty": 3}], "at": 1700000000000}`

func input(payload string) *expression.Input {
	return inputOf(&message.Decoded{Payload: []byte(payload), Message: message.Message{
		ID: "m1", Topic: "orders.eu", Key: []byte("k\xff"), Time: time.Unix(1700000000, 0),
		Headers: []message.Header{{Name: "v", Value: []byte("1")}, {Name: "v", Value: []byte("2")}},
	}})
}

func inputOf(msg *message.Decoded) *expression.Input {
	var in expression.Input
	in.Reset(msg)
	return &in
}

func asJSON(t *testing.T, text string, in *expression.Input) string {
	t.Helper()
	value, err := compile(t, text, expression.Any).Eval(in)
	require.NoError(t, err, text)
	written, err := value.AppendJSON(nil)
	require.NoError(t, err, text)
	return string(written)
}

func compile(t testing.TB, text string, want expression.Type) *expression.Program {
	t.Helper()
	program, err := expression.Compile(text, want)
	require.NoError(t, err, text)
	return program
}

func TestFilters(t *testing.T) {
	in := input(order)
	for _, text := range []string{
		`json.id == 9007199254740993 && json.id != 9007199254740992`, `json.huge == 18446744073709551615u`,
		`json.total > 12 && json.total < 13 && json.n == 7 && json.twice > 1.5`, `json.name == "Café"`,
		`has(json.gone) && !has(json.absent) && json.gone == null`, `json.?absent.orValue("x") == "x"`,
		`json.customer == {"tier": "gold"} && {"tier": "gold"} == json.customer`, `"tier" in json.customer`,
		`json.lines.exists(l, l.qty > 2) && size(json.lines) == 2 && json.lines[1].qty == 3`,
		`json.lines.all(a, json.lines.exists(b, b.qty >= a.qty))`, `json.customer.tier in ["gold", "silver"]`,
		`topic.split(".")[1] == "eu" && id == "m1" && bytes(key) == b"k\xff"`, `headers.v == "2" && !("w" in headers)`,
		`headers.?region.orValue("none") == "none" && json.?customer.?tier.orValue("basic") == "gold"`,
		`double(json.twice) * 1.5 == 3.0 && topic.matches("^orders\\.[a-z]+$") && string(json.id) == "9007199254740993"`,
		`body.contains("gold") && !bodyIsNull`, `time == timestamp("2023-11-14T22:13:20Z") && time != null`,
		`topic.replace(".", "-") == "orders-eu" && ["a", "b"].join("/") == "a/b"`,
	} {
		for expr, want := range map[string]bool{text: true, "!(" + text + ")": false} {
			got, err := compile(t, expr, expression.Bool).Bool(in)
			require.NoError(t, err, expr)
			assert.Equal(t, want, got, expr)
		}
	}
}

func TestKeys(t *testing.T) {
	for text, want := range map[string]string{
		`json.id`: "9007199254740993", `json.n`: "7", `json.total`: "12.5", `json.gone`: "", `json.?absent`: "",
		`key`: "k\xff", `topic + "/" + json.customer.tier`: "orders.eu/gold", `json.n > 1`: "true",
	} {
		program, err := expression.Compile(text, expression.Key)
		require.NoError(t, err, text)
		got, err := program.Key(input(order))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestTimes(t *testing.T) {
	for _, text := range []string{`time`, `json.at`, `"2023-11-14T23:13:20+01:00"`} {
		at, err := compile(t, text, expression.Time).Time(input(order))
		require.NoError(t, err, text)
		assert.EqualValues(t, 1700000000, at.Unix(), text)
	}
}

func TestInputIsLazyAndReusable(t *testing.T) {
	program := compile(t, `topic == "skip" || json == null || json.a == 1`, expression.Bool)
	var in expression.Input
	for _, c := range []struct {
		msg  message.Decoded
		want bool
	}{
		{message.Decoded{Message: message.Message{Topic: "skip"}, Payload: []byte("not JSON")}, true},
		{message.Decoded{Payload: []byte(`{"b": 0, "a": 2}`)}, false},
		{message.Decoded{Payload: []byte("\xef\xbb\xbf" + `{"a": 1}`)}, true},
		{message.Decoded{}, true},
	} {
		in.Reset(&c.msg)
		got, err := program.Bool(&in)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func BenchmarkFilterOnAFieldOf1KiB(b *testing.B) {
	payload := "{"
	for i := 0; len(payload) < 1000; i++ {
		payload += fmt.Sprintf(`"field%d":"some text of a usual length","n%d":%d,`, i, i, i*1000)
	}
	msg := &message.Decoded{Payload: []byte(payload + `"status":"paid"}`)}
	program := compile(b, `json.n10 > 100`, expression.Bool)
	var in expression.Input
	b.ReportAllocs()
	for b.Loop() {
		in.Reset(msg)
		if pass, err := program.Bool(&in); !pass {
			b.Fatal(err)
		}
	}
}

func BenchmarkBodyOfFiveFields(b *testing.B) {
	msg := &message.Decoded{Payload: []byte(`{"id":1234,"name":"Ada Lovelace","email":"ada@example.com","total":12.50,"paid":true}`)}
	program := compile(b, `{"id": json.id, "name": json.name, "email": json.email, "total": json.total, "paid": json.paid}`, expression.Any)
	var in expression.Input
	var body []byte
	b.ReportAllocs()
	for b.Loop() {
		in.Reset(msg)
		value, err := program.Eval(&in)
		if err == nil {
			body, err = value.AppendJSON(body[:0])
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func TestKeysAndPositions(t *testing.T) {
	const text = `[jsonKey, partition, offset]`
	for want, msg := range map[string]*message.Decoded{
		`[null,null,null]`: {},
		`[{"id":7},3,0]`:   {Message: message.Message{Key: []byte(`{"id": 7}`), Position: message.Position{Partition: 3, Known: true}}},
		`["seven",0,9]`:    {DecodedKey: []byte(`"seven"`), Message: message.Message{Key: []byte{14}, Position: message.Position{Offset: 9, Known: true}}},
	} {
		assert.Equal(t, want, asJSON(t, text, inputOf(msg)))
	}
	assert.Equal(t, 2, expression.Since("", "topic", text))
	assert.Equal(t, 2, expression.Since(`bodyIsNull ? null : topic`))
	assert.Zero(t, expression.Since("", `json.offset == "partition"`))
}

func TestReadingJSONSparesHandlersTheirCheck(t *testing.T) {
	program, err := expression.Compile("json.a == 1", expression.Bool)
	require.NoError(t, err)
	for body, known := range map[string]bool{`{"a": 1}`: true, ` [1] `: true, `{"a": 1`: false, "\xef\xbb\xbf" + `{"a": 1}`: false} {
		msg := &message.Decoded{Payload: []byte(body)}
		var input expression.Input
		input.Reset(msg)
		_, _ = program.Bool(&input)
		assert.Equal(t, known, msg.KnownJSON, "%q", body)
		assert.Equal(t, known, msg.IsJSON(), "%q", body)
	}
}

func TestAMemberThatWasReadBeforeIsThatOfTheSameObject(t *testing.T) {
	in := input(`{"a": 1, "list": [{"a": 2}, {"a": 3}], "b": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8}`)
	assert.Equal(t, "[1,[2,3],1]", asJSON(t, `[json.a, json.list.map(json, json.a), json.a]`, in))
	for range 2 {
		assert.Equal(t, "[2,3,4,5,6,7,8]", asJSON(t, `[json.b, json.c, json.d, json.e, json.f, json.g, json.h]`, in))
	}
	in.Reset(&message.Decoded{Payload: []byte(`{"a": 9}`)})
	assert.Equal(t, "[9,false]", asJSON(t, `[json.a, has(json.b)]`, in))
}
