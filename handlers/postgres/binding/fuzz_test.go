package binding

import (
	"math/big"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/expression"
)

var longExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

// Any JSON is bound or refused for every family, and a number that becomes an integer keeps its value.
func FuzzAppend(f *testing.F) {
	for _, seed := range []string{`7.0`, `-12e3`, `1e-400`, `"2026-01-31T09:00:00.5+01:00"`, `[[1], null]`, `{"scale": -2, "value": "/w=="}`, `"AP8="`, `"(\"1\"\"\",[0:1]={2})"`, `true`} {
		f.Add([]byte(seed), uint8(0))
	}
	types := []*Type{{family: array, element: &Type{family: timestamp, modifier: -1}, delimiter: ','}, {family: span, element: oidType},
		{family: composite, fields: []field{{"a", coordinate}}}}
	for family := other; family < array; family++ {
		types = append(types, &Type{family: family, modifier: 6, bits: 64, element: coordinate})
	}
	f.Fuzz(func(t *testing.T, payload []byte, choice uint8) {
		var in expression.Input
		in.Reset(&message.Decoded{Payload: payload})
		value, err := in.JSON()
		if err != nil || value.Kind() == expression.KindNull {
			return
		}
		as := Encoding{Strings: StringForm(choice % 6), Debezium: choice&8 != 0, Unit: []time.Duration{0, day, time.Second, 1}[choice>>6]}
		for _, target := range types {
			text, err := target.Append([]byte("kept"), value, as)
			if err != nil {
				continue
			}
			require.Equal(t, "kept", string(text[:4]))
			target.AppendIdentity(nil, text[4:])
			if target.family == integer && value.Kind() == expression.KindNumber && !longExponent.Match(payload) {
				sent, _ := value.AppendText(nil)
				want, _ := new(big.Rat).SetString(string(sent))
				assert.Equal(t, want.RatString(), string(text[4:]))
			}
		}
	})
}
