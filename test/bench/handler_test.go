package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheHandlerCountsOnlyWholeFirstArrivalsAndSeesDisorder(t *testing.T) {
	o := &options{Size: 100, Keys: 2}
	h := startHandler(t, &trial{options: o, count: 4})
	post := func(bodies ...[]byte) {
		response, err := http.Post(h.url, "text/plain", bytes.NewReader(bytes.Join(bodies, []byte("\n"))))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
	}
	body := func(number int) []byte { return o.message(number).Body }
	require.True(t, json.Valid(body(0)))
	require.Len(t, body(0), o.Size)

	post(body(probe), body(1), body(2), body(2))
	post(body(3)[:90])
	require.EqualValues(t, 2, h.arrived.Load())
	require.Zero(t, h.outOfOrder.Load())

	post(body(0), body(3))
	<-h.complete
	require.EqualValues(t, 1, h.outOfOrder.Load())
}

func TestQuantile(t *testing.T) {
	require.InDelta(t, 2.5, quantile([]float64{4, 1, 3, 2}, 0.5), 1e-9)
	require.InDelta(t, 7, quantile([]float64{7}, 0.99), 1e-9)
}
