package fleet

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"subfleet/api/wire"
	"subfleet/test/servers"
)

// Patience bounds each wait. It allows for a badly overloaded machine.
const Patience = 2 * time.Minute

// Object is a JSON object in a request.
type Object = map[string]any

// Client calls the REST API, and fails the test on an answer that it did not expect.
type Client struct {
	// URL is the node's root.
	URL  string
	t    servers.T
	http *http.Client
}

// NewClient returns a client of the node or load balancer at url.
func NewClient(t servers.T, url string) Client {
	return Client{URL: url, t: t, http: &http.Client{Timeout: Patience}}
}

// For returns the same client for another test.
func (c Client) For(t servers.T) Client {
	c.t = t
	return c
}

// Try sends a request such as "GET subscribers/orders". A path with no leading
// slash is under /ambss/v1. A body that is not a string is sent as JSON.
func (c Client) Try(route string, body any) (status int, answer []byte, err error) {
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/ambss/v1/" + path
	}
	text, isText := body.(string)
	content := []byte(text)
	if !isText && body != nil {
		if content, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Do is Try for a request that must succeed.
func (c Client) Do(route string, body any) []byte {
	c.t.Helper()
	status, answer, err := c.Try(route, body)
	if err != nil || status/100 != 2 {
		c.t.Fatalf("%s: %d %s %v", route, status, answer, err)
	}
	return answer
}

// Get decodes the answer to a GET.
func Get[T any](c Client, path string) (value T) {
	c.t.Helper()
	if err := json.Unmarshal(c.Do("GET "+path, nil), &value); err != nil {
		c.t.Fatalf("GET %s: %v", path, err)
	}
	return value
}

// State is a subscriber's state.
type State = wire.State

// Create creates a started subscriber with one replica.
func (c Client) Create(id string, config Object) {
	c.t.Helper()
	c.Do("POST subscribers", Object{"id": id, "config": config})
}

// Start starts a subscriber.
func (c Client) Start(id string) {
	c.t.Helper()
	c.Do("POST subscribers/"+id+"/start", nil)
}

// Stop stops a subscriber, and waits until it reads stopped.
func (c Client) Stop(id string) {
	c.t.Helper()
	c.Do("POST subscribers/"+id+"/stop", nil)
	c.AwaitPhase(id, "stopped")
}

// State reads a subscriber's state.
func (c Client) State(id string) State {
	c.t.Helper()
	return Get[struct{ State State }](c, "subscribers/"+id).State
}

// Await polls a subscriber's state until it is as wanted, and returns it.
func (c Client) Await(id, what string, wanted func(State) bool) State {
	c.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(25 * time.Millisecond) {
		var read struct{ State State }
		status, answer, err := c.Try("GET subscribers/"+id, nil)
		if status == http.StatusOK && json.Unmarshal(answer, &read) == nil && wanted(read.State) {
			return read.State
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("waited in vain for %s of %s; the last answer: %d %s %v", what, id, status, answer, err)
		}
	}
}

// AwaitPhase waits for any of the phases.
func (c Client) AwaitPhase(id string, phases ...string) State {
	c.t.Helper()
	return c.Await(id, "the phase "+strings.Join(phases, " or "), func(s State) bool { return slices.Contains(phases, s.Phase) })
}

// Eventually polls until the condition holds.
func Eventually(t servers.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
