package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

// rabbit has the shape of AMBSS's sample configuration, stray fields and all.
const rabbit = `{
	"id": "rabbit", "brokerConfig": null,
	"factory": {"id": "com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"},
	"brokerConnection": {"password": "guest", "username": "guest"},
	"subscribeTopic": {"consumerPrefetchCount": 1000, "autoAck": false, "queue": null},
	"declarePassive": true, "name": "order_event_queue"}`

const program = `{"id": "program", "adeliaPoolName": "main",
	"adeliaPgm": {"objectFileName": "EAP12", "javaPackage": "com.example", "customObjectMapper": "json"}}`

func referencing(id string, started bool) string {
	return fmt.Sprintf(`{"id": %q, "startOnCreation": %t, "config": {"$ref": ["/configurations/program", "/configurations/rabbit"]}}`, id, started)
}

// startWithReferences has "sensor1", which is started, and "sensor2", which is not.
func startWithReferences(t *testing.T) *apitest.Node {
	node := apitest.Start(t)
	node.Do("POST configurations", rabbit).Is(201)
	node.Do("POST configurations", program).Is(201)
	node.Do("POST subscribers", referencing("sensor1", true)).Is(201)
	node.Do("POST subscribers", referencing("sensor2", false)).Is(201)
	return node
}

func TestEveryStatusOfTheConfigurationRoutes(t *testing.T) {
	t.Parallel()
	node := startWithReferences(t)

	created := node.Do("POST configurations?write=1", `{"id": "spare", "delivery": {"concurrency": 2}}`).Is(201)
	assert.Empty(t, created.Body)
	node.Do("POST configurations", `{"id": `).Fails(400)
	node.Do("POST configurations", `{"id": "x", "delivery": {"concurency": 2}}`).Fails(400, "delivery.concurency", "concurrency")
	node.Do("POST configurations?write=2", `{"id": "x"}`).Fails(400, "write")
	node.Do("POST configurations", rabbit).Fails(409, "rabbit")

	assert.JSONEq(t, `{"id": "spare", "delivery": {"concurrency": 2}}`, node.Do("GET "+created.Header.Get("Location")).Is(200).Body)
	assert.JSONEq(t, strings.Replace(rabbit, `"password": "guest"`, `"password": "********"`, 1), node.Do("GET configurations/rabbit").Body)
	node.Do("GET configurations/x").Fails(404, "x")
	assert.Equal(t, []string{"program", "rabbit", "spare"}, ids(node.Do("GET configurations")))

	assert.Equal(t, []string{"sensor1", "sensor2"}, ids(node.Do("GET configurations/rabbit/subscribers")))
	assert.NotContains(t, node.Do("GET configurations/rabbit/subscribers").Body, "order_event_queue")
	assert.JSONEq(t, `[]`, node.Do("GET configurations/spare/subscribers").Is(200).Body)
	node.Do("GET configurations/x/subscribers").Fails(404)

	renamed := strings.Replace(rabbit, "order_event_queue", "renamed", 1)
	node.Do("PUT configurations/rabbit", renamed).Fails(405, "sensor1")
	node.Do("POST subscribers/sensor1/stop").Is(200)
	node.Do("PUT configurations/rabbit", `[`).Fails(400)
	node.Do("PUT configurations/rabbit", `{"id": "rabbit"}`).Fails(400, "sensor1", "factory")
	node.Do("PUT configurations/x", `{"id": "x"}`).Fails(404)
	assert.Empty(t, node.Do("PUT configurations/rabbit?write=0", renamed).Is(204).Body)
	assert.Contains(t, node.Do("GET subscribers/sensor2").Body, "renamed")

	node.Do("DELETE configurations/rabbit").Fails(405, "sensor1")
	node.Do("DELETE configurations/spare?write=1").Is(204)
	node.Do("DELETE configurations/spare").Fails(404)
}

func TestEveryStatusOfTheSubscriberRoutes(t *testing.T) {
	t.Parallel()
	node := startWithReferences(t)

	created := node.Do("POST subscribers?write=0", `{"config": {"$ref": ["/configurations/program", "/configurations/rabbit"]}}`).Is(201)
	assert.Empty(t, created.Body)
	assert.Regexp(t, `/ambss/v1/subscribers/[A-Za-z0-9]+$`, created.Header.Get("Location"))
	assert.Equal(t, 2, stateOf(node.Do("GET "+created.Header.Get("Location"))).Code)
	node.Do("POST subscribers", `{"id": 1`).Fails(400)
	node.Do("POST subscribers").Fails(400)
	node.Do("POST subscribers", `{"id": "x", "config": {"$ref": ["/configurations/missing"]}}`).Fails(400, "missing")
	node.Do("POST subscribers", referencing("sensor1", true)).Fails(409, "sensor1")

	read := node.Do("GET subscribers/sensor2").Is(200)
	assert.Contains(t, read.Body, "order_event_queue")
	assert.Equal(t, []int{1, 21}, []int{stateOf(read).Code, stateOf(read).InternalCode})
	assert.NotContains(t, node.Do("GET subscribers/sensor2?resolved=false").Is(200).Body, "order_event_queue")
	node.Do("GET subscribers/x").Fails(404, "x")
	assert.Equal(t, []string{"program", "rabbit"}, ids(node.Do("GET subscribers/sensor2/configurations")))
	node.Do("GET subscribers/x/configurations").Fails(404)

	for _, stop := range []string{``, `{}`, `{"closeAfterBatch": true}`, `{"closeDurable": false}`} {
		started := node.Do("GET subscribers/sensor2/start")
		assert.Contains(t, started.Body, "order_event_queue")
		assert.Equal(t, []any{2, "pending", "no worker is running"}, []any{stateOf(started).Code, stateOf(started).Phase, stateOf(started).Reason})
		node.Do("POST subscribers/sensor2/start").Fails(405)
		assert.Equal(t, "stopped", stateOf(node.Do("POST subscribers/sensor2/stop", stop)).Phase)
	}
	node.Do("GET subscribers/x/start").Fails(404)
	node.Do("POST subscribers/x/stop", `{}`).Fails(404)
	node.Do("POST subscribers/sensor2/stop", `{}`).Fails(405)
	node.Do("POST subscribers/sensor1/stop", `{"closeDurabel": true}`).Fails(400, "closeDurabel")

	node.Do("PUT subscribers/sensor1", subscriber("sensor1", true)).Fails(405)
	node.Do("PUT subscribers/sensor2", `{`).Fails(400)
	node.Do("PUT subscribers/sensor2", `{"config": {"$ref": ["/configurations/missing"]}}`).Fails(400, "missing")
	node.Do("PUT subscribers/x", subscriber("x", true)).Fails(404)
	assert.Empty(t, node.Do("PUT subscribers/sensor2?write=1", subscriber("sensor2", true)).Is(204).Body)
	assert.JSONEq(t, `[]`, node.Do("GET subscribers/sensor2/configurations").Is(200).Body)

	node.Do("DELETE subscribers/sensor1").Fails(405)
	node.Do("DELETE subscribers/sensor2?write=1").Is(204)
	node.Do("DELETE subscribers/sensor2").Fails(404)
}

func TestEveryAMBSSRouteAnswers500WhenTheSchemaIsBroken(t *testing.T) {
	t.Parallel()
	node := startWithReferences(t)
	node.Exec(`DROP TABLE subscribers, configurations CASCADE`)
	for route, body := range map[string]string{
		"POST configurations": `{"id": "x"}`, "GET configurations": "", "GET configurations/rabbit": "",
		"GET configurations/rabbit/subscribers": "", "PUT configurations/rabbit": rabbit, "DELETE configurations/rabbit": "",
		"POST subscribers": subscriber("x", true), "GET subscribers": "", "GET subscribers/sensor2": "",
		"GET subscribers/sensor2/configurations": "", "GET subscribers/sensor2/start": "", "POST subscribers/sensor1/stop": `{}`,
		"PUT subscribers/sensor2": subscriber("sensor2", true), "DELETE subscribers/sensor2": "",
	} {
		answer := node.Do(route, body)
		answer.Fails(500)
		assert.NotContains(t, answer.Body, "relation")
	}
}

func TestListFiltersAndPages(t *testing.T) {
	t.Parallel()
	node := startWithReferences(t)
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
	sensors := []string{"sensor1", "sensor2"}

	for route, want := range map[string][]string{
		`configurations?id=rab.*`:                                    {"rabbit"},
		`configurations?id=rab`:                                      nil,
		`configurations?factory.id=.*Rabbitmq.*`:                     {"rabbit"},
		`configurations?adeliaPoolName=ma.n`:                         {"program"},
		`configurations?id=p.*&adeliaPgm.objectFileName=EAP\d+`:      {"program"},
		`configurations?adeliaPgm.javaPackage=com%5C..*`:             {"program"},
		`configurations?adeliaPgm.customObjectMapper=json`:           {"program"},
		`subscribers?id=sensor.*&adeliaPgm.objectFileName=EAP\d%2B`:  sensors,
		`subscribers?id=sensor.*&adeliaPgm.objectFileName=EAP\d+`:    sensors,
		`subscribers?id=sensor|orders`:                               {"orders"},
		`subscribers?factory.id=com.*`:                               sensors,
		`subscribers?adeliaPoolName=main`:                            sensors,
		`subscribers?adeliaPgm.javaPackage=com.example&state.code=2`: {"sensor1"},
		`subscribers?adeliaPgm.customObjectMapper=json&state.code=1`: {"sensor2"},
		`subscribers?state.code=3`:                                   nil,
		`subscribers?state.phase=pending`:                            {"orders", "sensor1"},
	} {
		assert.Equal(t, want, ids(node.Do("GET "+route)), route)
	}
	assert.JSONEq(t, `[]`, node.Do("GET subscribers?id=none").Body)
	node.Do("GET subscribers?id=(").Fails(400, "id")
	node.Do("GET configurations?factory.id=[").Fails(400, "factory.id")
	node.Do("GET subscribers?state.code=started").Fails(400, "state.code")

	for route, want := range map[string][]string{`subscribers?id=sensor\d+&limit=1`: sensors, `configurations?limit=1`: {"program", "rabbit"}} {
		first := node.Do("GET " + route)
		last := node.Do(first.Next())
		assert.Equal(t, want, append(ids(first), ids(last)...))
		assert.Empty(t, last.Next())
	}
}

func TestIfMatchGuardsAgainstLostUpdates(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST configurations", rabbit).Is(201)
	node.Do("POST subscribers", document("orders", false, `{"username": "guest", "password": "x"}`)).Is(201)

	for _, path := range []string{"configurations/rabbit", "subscribers/orders"} {
		read := node.Do("GET " + path)
		edit := strings.Replace(read.Body, `"order`, `"new-order`, 1)
		if path == "subscribers/orders" {
			edit = strings.Replace(read.Body, "/orders", "/new", 1)
		}
		first := node.With("If-Match", read.Header.Get("ETag"))
		first.Do("PUT "+path, edit).Is(204)
		first.Do("PUT "+path, read.Body).Fails(412)
		first.Do("DELETE " + path).Fails(412)
		node.With("If-Match", "nonsense").Do("DELETE " + path).Fails(412)
		node.With("If-Match", "*").Do("PUT "+path, read.Body).Is(204)
		// A proxy that compresses marks the tag as weak.
		node.With("If-Match", "W/"+node.Do("GET "+path).Header.Get("ETag")).Do("DELETE " + path).Is(204)
	}
}
