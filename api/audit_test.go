package api_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func lastDifferences(node *apitest.Node, object string) string {
	return string(apitest.Decode[[]map[string]json.RawMessage](node.Do("GET audit?object=" + object).Is(200))[0]["differences"])
}

func TestAuditShowsThatASecretChanged(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `
configurations: [{id: broker, brokerConfig: {brokerConnection: {password: %[1]s}}}]
subscribers: [%[2]s]
bus: {clients: [{id: billing, password: %[1]s}]}`
	for _, password := range []string{"first-secret", "second-secret"} {
		node.Do("POST import?restart=true", fmt.Sprintf(file, password, withPassword("orders", password))).Is(200)
	}
	for object, path := range map[string]string{
		"configurations/broker": "brokerConfig.brokerConnection.password",
		"subscribers/orders":    "config.brokerConfig.brokerConnection.password",
		"billing":               "password",
	} {
		assert.JSONEq(t, `[{"path": "`+path+`", "before": "********", "after": "********"}]`, lastDifferences(node, object), object)
	}
	assert.NotContains(t, apitest.Value[string](node, `SELECT json_agg(a)::text FROM audit_log a`), "-secret")
}

func TestAuditShowsWhatIsInheritedBesideWhatIsWritten(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `
configurations: [{id: crm, handler: {http: {url: "http://%[1]s/in"}}}]
subscribers: [{id: orders, config: {$ref: /configurations/crm, factory: {id: rabbitmq}, name: %[1]s}}]`
	node.Do("POST import", fmt.Sprintf(file, "old")).Is(200)
	node.Do("POST import?restart=true", fmt.Sprintf(file, "new")).Is(200)
	assert.JSONEq(t, `[{"path": "config.name", "before": "old", "after": "new"},
		{"path": "config.handler.http.url", "before": "http://old/in", "after": "http://new/in", "inherited": true}]`,
		lastDifferences(node, "subscribers/orders"))
}

func TestAuditIsSearchedAsPeopleType(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.As("Dana", "ADMIN").Do("POST subscribers", subscriber("orders-eu", false)).Is(201)
	node.As("Dana", "ADMIN").Do("POST subscribers/orders/stop").Is(200)
	node.Do("PUT namespaces/team", `{}`).Is(201)
	node.Do("POST namespaces/team/configurations", `{"id": "orders"}`).Is(201)
	for query, want := range map[string][]string{
		"audit?object=subscribers/orders":               {"stop subscribers/orders", "create subscribers/orders"},
		"audit?object=ORDERS":                           {"stop subscribers/orders", "create subscribers/orders"},
		"audit?actor=dANA&action=Create":                {"create subscribers/orders-eu"},
		"audit?search=ORD%20%20dana":                    {"stop subscribers/orders", "create subscribers/orders-eu"},
		"audit?search=%25":                              nil,
		"namespaces/team/audit?object=orders":           {"create configurations/orders"},
		"namespaces/team/audit?search=configurations/o": {"create configurations/orders"},
	} {
		var found []string
		for _, entry := range apitest.Decode[[]struct{ Action, Object string }](node.Do("GET " + query).Is(200)) {
			found = append(found, entry.Action+" "+entry.Object)
		}
		assert.Equal(t, want, found, query)
	}
}
