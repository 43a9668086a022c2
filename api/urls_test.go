package api_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
)

func TestOnlyEditorsSeeMoreOfAURLThanItsHost(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `
configurations:
  chat: {handler: {http: {url: "https://chat.example.com/services/HIDDEN?team=HIDDEN"}}}
subscribers:
  alerts:
    config: {$ref: [/configurations/chat], factory: {id: rabbitmq}, name: q, brokerConnection: {urls: ["amqp://app:pw@rabbit/HIDDEN"]}}
bus:
  topics: [{id: t, public: true}]
  clients: [{id: c, address: "https://client.example.com/HIDDEN", subscriptions: [{topic: t, callback: body}]}]
`).Is(200)
	user := node.As("user-1", auth.User)
	for _, path := range []string{
		"configurations", "configurations/chat", "configurations/chat/subscribers", "subscribers", "subscribers/alerts",
		"subscribers/alerts?resolved=false", "subscribers/alerts/configurations", "subscribers/alerts/origins",
		"subscribers/bus-callback:c:t", "bus/clients", "bus/clients/c",
	} {
		assert.Contains(t, node.Do("GET "+path).Is(200).Body, "HIDDEN", path)
		assert.NotContains(t, user.Do("GET "+path).Is(200).Body, "HIDDEN", path)
	}
	stopped := user.Do("POST subscribers/alerts/stop").Is(200).Body
	assert.Contains(t, stopped, `"url":"https://chat.example.com/********"`)
	assert.Contains(t, stopped, `"urls":["amqp://rabbit/********"]`)
	assert.NotContains(t, user.Do("GET overview?search=HIDDEN").Is(200).Body, "alerts")

	reported := apitest.Value[string](node, `SELECT (SELECT json_agg(a) FROM reporting.audit_log a)::text || (SELECT json_agg(c) FROM reporting.bus_clients c)`)
	assert.NotContains(t, reported, "HIDDEN")
	assert.Contains(t, reported, "https://client.example.com/********")
}

func TestViewsCutURLsAsReadsDo(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	for written, shown := range map[string]string{
		"": "", "no URL/at@all": "no URL/at@all", "https://h": "https://h", "https://h:1/": "https://h:1/",
		"https://h?a=b": "https://h/********", `https://u:"\@h/a"b\`: "https://h/********", "redis://:57#word@host": "redis://********",
	} {
		document, err := json.Marshal([]string{written, "a@b/c"})
		assert.NoError(t, err)
		assert.Equal(t, []string{shown, "a@b/c"}, apitest.Value[[]string](node, `SELECT hide_url_details($1)`, document))
	}
}

func TestAmbiguousURLsAreSealed(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST configurations", `{"id": "c", "brokerConnection": {"urls": ["redis://:57#HIDDEN@host"]},
		"decoder": {"format": "avro", "registry": {"url": "https://app:57/HIDDEN@host"}},
		"handler": {"http": {"url": "https://app:57?HIDDEN@host"}}}`).Is(201)
	read := node.Do("GET configurations/c").Is(200).Body
	node.Do("PUT configurations/c", read).Is(204)
	stored := apitest.Value[string](node, `SELECT (SELECT document FROM configurations)::text || (SELECT json_agg(a) FROM audit_log a)`)
	assert.NotContains(t, read+stored+node.Do("GET export").Is(200).Body, "HIDDEN")
	node.Do("PUT bus/clients/c", `{"address": "http://app:57/word@host"}`).Fails(400, "address")
}
