package spec

import (
	"encoding/json"
	"flag"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/internal/setting"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// choices are settings that are valid together, each with some of its values.
var choices = map[string][]any{
	"brokerConfig.brokerConnection.urls": {[]any{"amqp://one"}, []any{"amqp://u:p@two", "amqp://three"}},
	"brokerConnection.password":          {"first", "second", object{"secret": "file"}, nil},
	"subscribeTopic.autoAck":             {true, false},
	"name":                               {"a", "b"},
	"delivery.concurrency":               {json.Number("1"), json.Number("8"), nil},
	"delivery.batch":                     {object{}, object{"maxWait": "1s"}, object{"maxMessages": json.Number("5")}},
	"handler": {
		object{"log": object{}},
		object{"http": object{"url": "http://h", "headers": object{"A": "x"}}},
		object{"http": object{"url": "http://h?key=k", "headers": object{"secret": "y"}}},
		object{"adeliaPgm": object{"objectFileName": "p"}},
		object{"program": object{"name": "p", "args": []any{"-v"}}},
	},
}

func drawConfig(t *rapid.T) object {
	config := object{}
	for _, path := range sortedNames(choices) {
		if rapid.Bool().Draw(t, path) {
			addWithoutClash(config, clone(nested(path, rapid.SampledFrom(choices[path]).Draw(t, path))), nil, "")
		}
	}
	return config
}

func drawFragment(t *rapid.T) fragment {
	f, problems := normalise(drawConfig(t))
	require.Empty(t, problems)
	return f
}

func TestMergeProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lower, upper := drawFragment(t), drawFragment(t)
		before := string(encode([]object{lower.values, upper.values}))
		merged := merge(lower, upper)
		require.Equal(t, before, string(encode([]object{lower.values, upper.values})), "merging changes no source")
		require.Equal(t, merged.values, merge(lower, upper, upper).values, "repeating changes nothing")
		require.Equal(t, merged.values, merge(lower, merged).values, "the result holds all that is inherited")
		require.LessOrEqual(t, len(objectAt(merged.values, "handler")), 1)
		for _, leaf := range differences(nil, upper.values, configOutline(), "") {
			if string(leaf.After) != "{}" {
				require.Equal(t, valueAt(upper.values, leaf.Path), valueAt(merged.values, leaf.Path), "the later one wins")
			}
		}
		subtract(upper.values, lower.values, configOutline())
		require.Equal(t, merged.values, merge(lower, upper).values, "what subtract drops is not missed")
	})
}

func TestWritingBackAReadChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second, own := drawConfig(t), drawConfig(t), drawConfig(t)
		first["id"], second["id"] = "first", "second"
		own["$ref"] = []any{"/configurations/base", "/configurations/first", "/configurations/second"}
		in := configured(t, `{"id":"base",`+queueBroker+`,`+logHandler+`}`, string(encode(first)), string(encode(second)))
		former := deduce(t, in, string(encode(object{"id": "s", "config": own})))

		for _, shown := range []string{read(t, former), string(former.Masked(nil))} {
			next := deduce(t, replacing(in, former), shown)
			changes, err := next.ConfigDifferences(former.Config)
			require.NoError(t, err)
			require.Empty(t, changes)

			was, _ := former.own()
			is, _ := next.own()
			for _, leaf := range differences(nil, is.values, configOutline(), "") {
				require.True(t, leaf.Path == "" || valueAt(was.values, leaf.Path) != nil, "%s is no longer inherited", leaf.Path)
			}
		}
	})
}

func TestExportReadsBackExactly(t *testing.T) {
	text := rapid.OneOf(
		rapid.String().Filter(func(s string) bool { return !strings.ContainsRune(s, 0) }),
		rapid.StringOf(rapid.RuneFrom([]rune("a1 \n\t:#-'\"|>&*.\u0085\u2028\uFEFF"))),
		rapid.SampledFrom([]string{"no", "null", "~", "0123", "1e3", "<<", "---\n...\n", "a:", setting.Mask, strings.Repeat("k", 2000)}),
	)
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		scalars := rapid.OneOf(text.AsAny(), rapid.SampledFrom([]any{nil, true, json.Number("9007199254740993"), json.Number("-1.50")}))
		if depth == 0 {
			return scalars
		}
		return rapid.OneOf(scalars, rapid.SliceOfN(value(depth-1), 0, 3).AsAny(), rapid.MapOfN(text, value(depth-1), 0, 3).AsAny())
	}
	rapid.Check(t, func(t *rapid.T) {
		document := drawConfig(t)
		maps.Copy(document, object{"id": "c", "adeliaPoolName": text.Draw(t, "text"), "decoder": object{"schema": value(3).Draw(t, "any")}})
		exported, err := Export{Configurations: []json.RawMessage{encode(document)}}.YAML()
		require.NoError(t, err)
		require.Equal(t, []string{string(encode(document))}, entries(t, string(exported)), string(exported))
	})
}
