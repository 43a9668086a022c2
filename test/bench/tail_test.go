package main

import (
	"io"
	"net/http"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/servers"
)

// BenchmarkTail drains one backlog unwatched, watched, and watched through a
// filter that reads every payload. They take turns, three times.
func BenchmarkTail(b *testing.B) {
	const messages = 500_000
	stream := backlog(b, "jetstream", servers.NewNATS(b), messages, 256, 1000)
	r, config := newRig(b), stream.Config(serve(b, func() int { return http.StatusOK }), nil)
	for range 3 {
		for _, watch := range []struct{ name, query string }{{"none", ""}, {"all", "?"}, {"filter", "?filter=" + url.QueryEscape("json.seq < 0")}} {
			b.Run(watch.name, func(b *testing.B) {
				r.b = b
				var reading sync.WaitGroup
				defer reading.Wait()
				r.Do("POST subscribers", object{"id": "orders", "startOnCreation": false, "config": config})
				// Deleting the subscriber ends its tail.
				defer r.Do("DELETE subscribers/orders?purge=true", nil)
				defer r.Stop("orders")
				r.measure(messages, func() {
					r.Start("orders")
					if watch.query != "" {
						response, err := http.Get(r.URL + wire.Prefix + "/subscribers/orders/tail" + watch.query)
						require.NoError(b, err)
						reading.Go(func() {
							defer response.Body.Close()
							_, _ = io.Copy(io.Discard, response.Body)
						})
					}
				})
			})
		}
	}
}
