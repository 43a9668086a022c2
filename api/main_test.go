package api_test

import (
	"fmt"
	"testing"

	"subfleet/api/apitest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// subscriber is a document that references nothing.
func subscriber(id string, started bool) string {
	return document(id, started, `{}`)
}

func withPassword(id, password string) string {
	return document(id, true, fmt.Sprintf(`{"username": "app", "password": %q}`, password))
}

func document(id string, started bool, connection string) string {
	return fmt.Sprintf(`{"id": %q, "startOnCreation": %t, "config": {
		"factory": {"id": "rabbitmq"},
		"brokerConfig": {"brokerConnection": %s, "subscribeTopic": {"queue": {"name": "orders"}}},
		"handler": {"http": {"url": "http://localhost:9000/orders"}}}}`, id, started, connection)
}

// startWithOrders returns a node that has the started subscriber "orders".
func startWithOrders(t testing.TB) *apitest.Node {
	t.Helper()
	node := apitest.Start(t)
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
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

// ids lists the objects of a list.
func ids(answer apitest.Answer) (ids []string) {
	for _, object := range apitest.Decode[[]struct{ ID string }](answer.Is(200)) {
		ids = append(ids, object.ID)
	}
	return ids
}
