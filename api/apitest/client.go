package apitest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"subfleet/api/wire"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Client makes requests, and fails the test if one gets no answer.
type Client struct {
	URL  string
	HTTP *http.Client

	t      testing.TB
	header http.Header
}

func newClient(t testing.TB, address string) Client {
	return Client{t: t, URL: address, header: http.Header{}, HTTP: &http.Client{Transport: &http.Transport{}, Timeout: 4 * WaitLimit}}
}

// With returns a client that also sends a header, or for "" leaves it out.
func (c Client) With(name, value string) Client {
	c.header = c.header.Clone()
	if c.header.Set(name, value); value == "" {
		c.header.Del(name)
	}
	return c
}

// Do sends a request such as "GET subscribers/orders". A path with no leading
// slash is under wire.Prefix, and a whole URL is taken as it is.
func (c Client) Do(route string, body ...string) Answer {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	base, err := url.Parse(c.URL + wire.Prefix + "/")
	require.NoError(c.t, err)
	target, err := base.Parse(path)
	require.NoError(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), method, target.String(), strings.NewReader(strings.Join(body, "")))
	require.NoError(c.t, err)
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	response, err := c.HTTP.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return Answer{t: c.t, route: route, path: target.Path, Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

// Answer is a response, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   string

	t           testing.TB
	route, path string
}

// Is requires the status.
func (a Answer) Is(status int) Answer {
	a.t.Helper()
	require.Equal(a.t, status, a.Status, "%s answered %s", a.route, a.Body)
	return a
}

// Fails requires AMBSS's error body, with the status and each part in its message.
func (a Answer) Fails(status int, parts ...string) {
	a.t.Helper()
	failure := Decode[wire.Error](a.Is(status))
	assert.Equal(a.t, "application/json", a.Header.Get("Content-Type"))
	assert.Equal(a.t, []any{status, http.StatusText(status), a.path}, []any{failure.Status, failure.Title, failure.Path})
	assert.WithinDuration(a.t, time.Now(), time.UnixMilli(failure.Timestamp), time.Hour)
	assert.NotEmpty(a.t, failure.Message)
	for _, part := range parts {
		assert.Contains(a.t, failure.Message, part, a.route)
	}
}

// Next returns the route of the next page, or "".
func (a Answer) Next() string {
	if target, found := strings.CutSuffix(a.Header.Get("Link"), `>; rel="next"`); found {
		return "GET " + strings.TrimPrefix(target, "<")
	}
	return ""
}

// Decode reads an answer's JSON.
func Decode[T any](a Answer) (value T) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.Body), &value), "%s answered %s", a.route, a.Body)
	return value
}
