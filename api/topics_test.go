package api_test

import (
	"encoding/base64"
	"testing"

	"subfleet/api/apitest"
)

func TestATopicThatNobodyDeclaredIsPrivate(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", `
subscribers:
  relay: {config: {factory: {id: bus}, subscribeTopic: {topics: [read]}, handler: {publish: {factory: {id: bus}, topic: written}}}}
bus: {clients: [{id: c, password: pw}]}
`).Is(200)
	client := node.With("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("c:pw")))
	for _, path := range []string{"subscribe/read/c", "expose/read/c", "subscribe/written/c", "read"} {
		client.Do("POST /rembus/" + path).Is(403)
	}
	client.Do("POST bus/topics/read/messages", "forged").Fails(403, "not declared")
	client.Do("POST /RestService/Message", `{"ClientID": "c", "MessageTypeID": "read"}`).Is(403)
	node.Do("POST bus/topics/read/messages", "real").Is(200)

	client.Do("POST /rembus/new").Is(200)
	client.Do("POST /rembus/subscribe/new/c").Is(200)
	client.Do("POST bus/topics/new/messages", "anyone's").Is(200)

	node.Do("PUT bus/topics/read", `{"public": true}`).Is(201)
	client.Do("POST bus/topics/read/messages", "allowed").Is(200)
	node.Do("DELETE bus/topics/read").Is(204)
	client.Do("POST /rembus/subscribe/read/c").Is(403)
}
