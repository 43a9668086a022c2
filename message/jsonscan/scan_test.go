package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"subfleet/message/jsonscan"
)

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `{}`, `[ ]`, ` {"a" : [1, -0.5e+3, true, null], "b":{"c":"é\u00e9\n"}} `, `{"a":1,}`, `[1,]`, `01`, `-`,
		`1.`, `1e`, `"\x"`, `"\u12g4"`, "\"a long string with a \x01 in it\"", "\"a long string with \xff\"", `tru`, `{} {}`,
		`{"a"}`, `{1:2}`, `"a long string with \"quotes\" and \\"`, `"open`, "a\u2028b\u0085", "\"\x7f\"", "1\x00", `"\`,
		`"\ud83d\ude00\ud83d\u0041\ude00\/\b\f\r\t\ud83d"`, `[ 1 , "a b" ]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if len(text) > jsonscan.MaxDepth {
			return
		}
		err := jsonscan.Check(text)
		require.Equal(t, json.Valid(text) && utf8.Valid(text), err == nil, "%q: %v", text, err)
		if err == nil {
			assertReadAlike(t, jsonscan.Trim(text))
		}
		if utf8.Valid(text) {
			quoted := jsonscan.AppendString(nil, text)
			var back string
			require.NoError(t, json.Unmarshal(quoted, &back))
			require.Equal(t, string(text), back)
			require.Equal(t, back, jsonscan.Unquote(quoted))
			require.True(t, jsonscan.Equal(quoted, back))
			require.False(t, jsonscan.Equal(quoted, back+"x"))
		}
	})
}

// assertReadAlike compares what is made of checked text with what encoding/json makes of it.
func assertReadAlike(t *testing.T, text []byte) {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, text))
	require.Equal(t, compact.String(), string(jsonscan.AppendCompact(nil, text)))
	switch text[0] {
	case '"':
		var want string
		require.NoError(t, json.Unmarshal(text, &want))
		require.Equal(t, want, jsonscan.Unquote(text))
	case '{', '[':
		var walked []jsonscan.Part
		for parts := jsonscan.Walk(text); parts.More(); {
			walked = append(walked, parts.Next())
		}
		split, _ := jsonscan.Split(text, nil)
		require.Equal(t, split, walked)
	}
}

func TestSplitFindsTheOutermostParts(t *testing.T) {
	text := []byte(` {"a": [1, 2], "b" : "x"} `)
	parts, err := jsonscan.Split(text, nil)
	require.NoError(t, err)
	var found []string
	for _, part := range parts {
		found = append(found, string(part.Name.Of(text)), string(part.Value.Of(text)))
	}
	require.Equal(t, []string{`"a"`, `[1, 2]`, `"b"`, `"x"`}, found)
}

func TestNestingIsBounded(t *testing.T) {
	nested := func(n int) []byte { return []byte(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	require.NoError(t, jsonscan.Check(nested(jsonscan.MaxDepth)))
	require.ErrorContains(t, jsonscan.Check(nested(jsonscan.MaxDepth+1)), "nested more than 256")
}

func TestEveryByteIsSeenAnywhereInALongString(t *testing.T) {
	const length = 120
	for place := 1; place <= length; place++ {
		for c := range 256 {
			text := []byte(`"` + strings.Repeat("x", length) + `"`)
			text[place] = byte(c)
			require.Equal(t, json.Valid(text) && utf8.Valid(text), jsonscan.Valid(text), "%q", text)
		}
	}
}
