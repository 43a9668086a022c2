package httphandler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/handlers/handlertest"
)

// BenchmarkBuild measures the making of a request from JSON, with no I/O.
func BenchmarkBuild(b *testing.B) {
	for name, config := range map[string]Config{
		"plain": {},
		"shaped": {
			Path: `["items", json.seq]`, HeaderExpressions: map[string]string{"X-Key": "json.key"},
			Body: `{"seq": json.seq, "next": json.seq + 1, "key": json.key, "text": json.text, "source": "bench"}`,
		},
	} {
		for _, size := range []int{100, 1 << 10, 64 << 10} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				config.URL = "http://localhost"
				to, err := newDestination(&config, handlertest.Env())
				require.NoError(b, err)
				call := handlertest.Bodies(`{"seq":12345,"key":"7","text":"` + strings.Repeat("x", size-32) + `"}`)
				call.Messages[0].Key, call.Messages[0].Time = []byte("7"), time.Now()
				b.ReportAllocs()
				for b.Loop() {
					x := newExchange()
					x.to, call.Messages[0].KnownJSON = to, false
					if !x.add(call) {
						b.Fatal(call.Results[0])
					}
					x.release()
				}
			})
		}
	}
}
