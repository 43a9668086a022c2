package httphandler_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
	"subfleet/test/servers"
)

func TestAProbeConnectsAndSendsNoRequest(t *testing.T) {
	probe := func(given settings) error {
		config, err := handlertest.Decode(t, httphandler.Kind, given)
		require.NoError(t, err)
		require.Implements(t, (*handlers.Prober)(nil), config)
		return config.(handlers.Prober).Probe(t.Context(), handlertest.Env())
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Error("a request came for", r.URL) }))
	defer server.Close()
	trust := settings{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}

	assert.NoError(t, probe(settings{"url": server.URL, "tls": trust, "oauth2": settings{"tokenUrl": server.URL, "clientId": "app", "tls": trust}}))
	assert.ErrorContains(t, probe(settings{"url": server.URL}), "certificate")
	assert.ErrorContains(t, probe(settings{"url": fmt.Sprint("http://127.0.0.1:", servers.FreePort(t))}), "refused")
}
