package expression_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/message/expression"
)

// allocated counts garbage too, so it is above what run holds at any time.
func allocated(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestWorkOutOfProportionIsStopped(t *testing.T) {
	long := "[" + strings.Repeat(`"`+strings.Repeat("x", 1000)+`",`, 1000) + `""]`
	doubled := "[dyn(1)]" + strings.Repeat(".map(x, [x, x, x, x, x, x, x, x, x, x])", 10)
	for text, want := range map[string]string{
		`json.all(a, json.all(b, !(a + b).contains("y")))`: "bytes",
		`json.all(a, !body.contains("y"))`:                 "steps",
		`json.all(a, json == json)`:                        "steps",
		`body.indexOf(body.substring(500000) + "y")`:       "steps",
		`body.replace("x", body)`:                          "bytes",
		`body.split("")`:                                   "bytes",
		`json.join(body)`:                                  "bytes",
		`json.map(x, body)`:                                "bytes",
		`json.map(x, json)`:                                "bytes",
		`json.map(x, {x: json})`:                           "bytes",
		doubled:                                            "bytes",
		`json.encode(` + doubled + `)`:                     "bytes",
		`"%s".format(` + doubled + `)`:                     "bytes",
		"[json]" + strings.Repeat(".map(x, x + x + x + x + x + x)", 10): "bytes",
	} {
		program, in := compile(t, text, expression.Any), input(long)
		var err error
		bytes := allocated(func() { _, err = program.Eval(in) })
		assert.ErrorContains(t, err, want+", the limit for a message of this size", text)
		assert.Less(t, bytes, 64<<20, text)
	}
}

func TestALoopMayTakeAllOfALargeMessage(t *testing.T) {
	lines := `{"allowed": {"a": 1}, "lines": [` + strings.Repeat(`{"sku": "a", "quantity": 2, "price": 10.50},`, 20_000) + `{"sku": "a", "quantity": 1}]}`
	assert.Equal(t, "20001", asJSON(t, `size(json.lines.filter(l, l.sku in json.allowed).map(l, {"n": l.quantity}))`, input(lines)))
}
