package api_test

import (
	"bufio"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func TestTailAndFindRefuseWithTheCause(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	for query, cause := range map[string]string{
		"tail?filter=json.": "query.filter", "tail?filter=topic": "true or false", "tail?outcome=lost": "outcome",
		"tail?duration=soon": "query.duration", "tail?limit=-1": "limit", "messages": "id",
	} {
		node.Do("GET subscribers/orders/"+query).Fails(400, cause)
	}
	for _, route := range []string{"tail", "messages?id=m1"} {
		node.Do("GET subscribers/ordres/"+route).Fails(404, "ordres")
		node.As("user-1", auth.User).Do("GET subscribers/orders/" + route).Fails(403)
	}
}

func TestTailAndFindSayWhatTheyCannotSee(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	assert.Contains(t, node.Do("GET subscribers/orders/tail?duration=1ms").Is(200).Body, "no worker runs the subscriber")
	found := apitest.Decode[wire.Whereabouts](node.Do("GET subscribers/orders/messages?id=m1").Is(200))
	assert.Equal(t, wire.PlaceUnknown, found.Place)
	assert.Contains(t, found.Detail, "no active worker")

	node.AddWorker("old").Report("orders", "running", `{}`)
	assert.Contains(t, node.Do("GET subscribers/orders/tail?duration=1ms").Is(200).Body, "an older release")
	assert.Equal(t, 1, apitest.Value[int](node, `SELECT count(*) FROM audit_log WHERE action = 'tail' AND actor = 'admin-1'`))
}

func TestATailEndsWhenItsReaderLosesTheRight(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("PUT namespaces/blue", `{"groups": {"ADMIN": ["devs"]}}`).Is(201)
	node.Do("POST namespaces/blue/import", teamFile("blue")).Is(200)
	open := func(token string) (tail io.Reader, status int) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, node.URL+wire.Prefix+"/namespaces/blue/subscribers/orders/tail?duration=5m", nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := node.HTTP.Do(request)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		return response.Body, response.StatusCode
	}
	lastLine := func(tail io.Reader) (line string) {
		for lines := bufio.NewScanner(tail); lines.Scan(); {
			line = lines.Text()
		}
		return line
	}
	demoted, status := open(node.Token("dev-1", "", "devs"))
	require.Equal(t, http.StatusOK, status)
	staying, status := open(node.Token("dev-2", "", "blue:ADMIN"))
	require.Equal(t, http.StatusOK, status)
	// On a slow machine a short token may expire before its request arrives.
	var expiring io.Reader
	for lifetime := 2 * time.Second; lifetime < time.Minute; lifetime *= 2 {
		if expiring, status = open(node.TokenFor(lifetime, "admin-1", auth.Admin)); status != http.StatusUnauthorized {
			break
		}
	}
	require.Equal(t, http.StatusOK, status)
	assert.Regexp(t, `"type":"end".*expired.*"reason":"unauthorized"`, lastLine(expiring))
	node.Do("PUT namespaces/blue", `{}`).Is(204)
	assert.Regexp(t, `"type":"end".*blue:ADMIN.*"reason":"unauthorized"`, lastLine(demoted))
	node.Stop()
	assert.Regexp(t, `"type":"end".*shutting down.*"reason":"unavailable"`, lastLine(staying))
}
