package api

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// The examples of the OpenAPI document fit together, so that each works as it is shown.
// The subscriber is created stopped, so that trying it out consumes nothing.
const (
	exampleConfiguration = `{"id": "quick", "delivery": {"timeout": "5s"}}`
	exampleSubscriber    = `{"id": "orders", "startOnCreation": false, "config": {"factory": {"id": "kafka"},
		"brokerConfig": {"brokerConnection": {"urls": ["kafka://kafka.example.com:9092"]}, "subscribeTopic": {"topics": ["orders"]}},
		"handler": {"log": {}}}}`
	exampleFile = `{"configurations": [` + exampleConfiguration + `], "subscribers": [` + exampleSubscriber + `]}`
)

// exampleBodies are by the operation's id.
var exampleBodies = map[string]string{
	"createConfiguration":   exampleConfiguration,
	"updateConfiguration":   `{"delivery": {"timeout": "10s"}}`,
	"rollBackConfiguration": `{"revision": 1}`,

	"createSubscriber":   exampleSubscriber,
	"validateSubscriber": exampleSubscriber,
	"trySubscriber":      `{"subscriber": {"id": "orders"}, "messages": [{"key": "42", "body": "{\"total\": 19.5}"}]}`,
	"updateSubscriber":   strings.Replace(exampleSubscriber, `"handler"`, `"delivery": {"filter": "json.total > 0"}, "handler"`, 1),
	"rollBackSubscriber": `{"revision": 1}`,
	"stopSubscriber":     `{"closeAfterBatch": true}`,
	"seekSubscriber":     `{"position": "earliest"}`,
	"scaleSubscriber":    `{"replicas": 2}`,
	"skip":               `{"id": "orders/0/42"}`,
	"redrive":            `{"rate": 100}`,
	"resend":             `{"body": "{\"total\": 19.5}"}`,
	"retryParked":        `{}`,
	"skipParked":         `{"ids": [1]}`,

	"import":       exampleFile,
	"importFiles":  `{"files": [{"name": "orders.json", "content": "` + base64.StdEncoding.EncodeToString([]byte(exampleFile)) + `"}]}`,
	"putNamespace": `{"groups": {"ADMIN": ["payments-dev"]}, "limits": {"subscribers": 500}}`,

	"putBusTopic":        `{"description": "Orders as they are placed", "public": true}`,
	"putBusClient":       `{"description": "Writes the invoices", "subscriptions": [{"topic": "orders"}]}`,
	"putBusSubscription": `{"maxMessages": 10000}`,
	"publishBusMessage":  `{"id": 42, "total": 19.5}`,
}

// exampleParameters are those of paths, by the segment before and the parameter's name. What only
// a list can tell, such as a worker's name, has none.
var exampleParameters = map[string]string{
	"configurations/{id}": `"quick"`, "subscribers/{id}": `"orders"`, "namespaces/{ns}": `"payments"`,
	"revisions/{revision}": `1`, "dead-letters/{letter}": `1`, "redrives/{redrive}": `1`, "parked/{n}": `1`,
	"topics/{topic}": `"orders"`, "subscriptions/{topic}": `"orders"`, "clients/{client}": `"billing"`,
	"rights/{right}": `"publish"`, "{right}/{topic}": `"orders"`,
}

// exampleQueries are by the operation's id and the parameter's name. A tail without a duration would never answer in full.
var exampleQueries = map[string]string{"findMessage id": `"orders/0/42"`, "tail duration": `"1s"`}

func addExamples(document *huma.OpenAPI) {
	for path, item := range document.Paths {
		for _, operation := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
			if operation != nil {
				addExamplesTo(operation, path)
			}
		}
	}
}

func addExamplesTo(operation *huma.Operation, path string) {
	if body, known := exampleBodies[strings.TrimSuffix(operation.OperationID, "InNamespace")]; known {
		for _, content := range operation.RequestBody.Content {
			content.Example = json.RawMessage(body)
		}
	}
	for i, parameter := range operation.Parameters {
		if value, known := exampleQueries[strings.TrimSuffix(operation.OperationID, "InNamespace")+" "+parameter.Name]; known && parameter.In == "query" {
			parameter.Example = json.RawMessage(value)
		}
		for place, value := range exampleParameters {
			if parameter.In == "path" && strings.HasSuffix(place, "/{"+parameter.Name+"}") && strings.Contains(path, place) {
				// Operations share their parameters.
				own := *parameter
				own.Example, operation.Parameters[i] = json.RawMessage(value), &own
			}
		}
	}
}
