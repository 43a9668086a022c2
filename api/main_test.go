package api_test

import (
	"testing"

	"subfleet/api/apitest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// startWithOrders returns a node that has the started subscriber "orders".
func startWithOrders(t testing.TB) *apitest.Node {
	t.Helper()
	node := apitest.Start(t)
	node.Exec(`INSERT INTO subscribers (id, document, config, needs, replicas, started) VALUES ('orders', '{}', '{}', '{}', 1, true)`)
	return node
}

// meanwhile sends a request that waits for the test to act, and returns a
// function that waits for the answer.
func meanwhile(client apitest.Client, route string, body ...string) func() apitest.Answer {
	answered := make(chan apitest.Answer, 1)
	go func() {
		defer close(answered)
		answered <- client.Do(route, body...)
	}()
	return func() apitest.Answer { return <-answered }
}
