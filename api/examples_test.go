package api_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
)

// example is a request as Swagger UI fills it in.
type example struct {
	id, method, route, path, body string
}

func readExamples(t *testing.T, document apitest.Answer) (examples []example) {
	type shown struct{ Example json.RawMessage }
	paths := apitest.Decode[struct {
		Paths map[string]map[string]struct {
			OperationID string
			Parameters  []struct {
				shown
				Name, In string
				Required bool
			}
			RequestBody *struct{ Content map[string]shown }
		}
	}](document).Paths
	for _, route := range slices.Sorted(maps.Keys(paths)) {
		for method, operation := range paths[route] {
			e := example{id: operation.OperationID, method: strings.ToUpper(method), route: route, path: route}
			for _, parameter := range operation.Parameters {
				if value := strings.Trim(string(parameter.Example), `"`); parameter.In == "path" && value != "" {
					e.path = strings.Replace(e.path, "{"+parameter.Name+"}", value, 1)
				} else if parameter.In == "query" && (parameter.Required || e.method == "GET" && parameter.Name == "duration") {
					assert.NotEmpty(t, value, "%s has no example of %s", e.id, parameter.Name)
					e.path += "?" + parameter.Name + "=" + value
				}
			}
			if operation.RequestBody != nil {
				e.body = string(operation.RequestBody.Content["application/json"].Example)
				assert.NotEmpty(t, e.body, "%s has no example of its body", e.id)
			}
			examples = append(examples, e)
		}
	}
	return examples
}

// schemaChecker reports whether JSON fits the schema at a place in an operation.
func schemaChecker(t *testing.T, document string) func(e example, place, value string) {
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("urn:api", parsed))
	return func(e example, place, value string) {
		route := strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(e.route)
		schema, err := compiler.Compile("urn:api#/paths/" + route + "/" + strings.ToLower(e.method) + "/" + place + "/content/application~1json/schema")
		require.NoError(t, err, e.id)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader([]byte(value)))
		require.NoError(t, err, e.id)
		assert.NoError(t, schema.Validate(instance), "%s of %s", place, e.id)
	}
}

func TestTheSchemasOfDocumentsSuitGenerators(t *testing.T) {
	t.Parallel()
	schemas := apitest.Decode[struct {
		Components struct{ Schemas map[string]json.RawMessage }
	}](apitest.Start(t).Do("GET /ambss/v3/api-docs")).Components.Schemas
	for _, name := range []string{"Subscriber", "SubscriberWithState", "Configuration", "Config", "BrokerConfig", "Delivery", "HandlerPublish"} {
		require.Contains(t, schemas, name)
		assert.NotRegexp(t, `"(if|allOf|oneOf|default)":`, string(schemas[name]), name)
	}
	for _, setting := range []string{"topicPattern", "virtualHost", "ackWait", "qos"} {
		assert.Contains(t, string(schemas["BrokerConfig"]), `"`+setting+`":`)
	}
}

func TestEachExampleWorksAsItIsShown(t *testing.T) {
	t.Parallel()
	for suffix, subscriber := range map[string]string{"": "orders", "InNamespace": "payments/orders"} {
		node := apitest.Start(t)
		document := node.Do("GET /ambss/v3/api-docs").Is(200)
		fits := schemaChecker(t, document.Body)
		examples := map[string]example{}
		for _, e := range readExamples(t, document) {
			id, inNamespace := strings.CutSuffix(e.id, "InNamespace")
			if _, known := examples[id]; (!known && !inNamespace || e.id == id+suffix) && !strings.Contains(e.path, "{") {
				examples[id] = e
			}
		}
		tried := map[string]bool{}
		try := func(ids ...string) {
			for _, id := range ids {
				e := examples[id]
				answer := node.Do(e.method+" "+e.path, e.body)
				if tried[id] = true; e.body != "" {
					fits(e, "requestBody", e.body)
				}
				if id == "skip" {
					// Only a subscriber's state can tell the id of a message that blocks it.
					answer.Fails(404, "state.blocked")
				} else if id == "trySubscriber" {
					answer.Fails(503, "a try runs on a worker")
				} else if assert.Less(t, answer.Status, 300, "%s: %s", e.id, answer.Body) && answer.Status == 200 && json.Valid([]byte(answer.Body)) {
					fits(e, "responses/200", answer.Body)
				}
			}
		}
		tryTheRest := func(method string, except ...string) {
			for _, id := range slices.Sorted(maps.Keys(examples)) {
				if examples[id].method == method && !tried[id] && !slices.Contains(except, id) {
					try(id)
				}
			}
		}
		try("putNamespace", "putBusTopic", "putBusClient", "createConfiguration", "createSubscriber", "publishBusMessage")
		try("startSubscriber", "stopSubscriber", "startSubscriberByGet", "stopSubscriber")
		fillWithMessages(node, subscriber)
		tryTheRest("GET")
		tryTheRest("PUT")
		try("resend")
		tryTheRest("POST")
		node.Exec(`DELETE FROM redrives`)
		holders := []string{"deleteBusClient", "deleteBusTopic", "deleteSubscriber", "deleteConfiguration"}
		tryTheRest("DELETE", append(holders, "deleteNamespace")...)
		try(holders...)
		node.Do("DELETE " + strings.Replace(examples["deleteSubscriber"].path, "orders", "orders?purge=true", 1)).Is(204)
		try("deleteNamespace")
		assert.Len(t, tried, len(examples))
	}
}
