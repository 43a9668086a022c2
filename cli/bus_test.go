package cli_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/bus"
)

func TestBusCommands(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	sh := shellOf(t, node, auth.Admin)
	sh.run(4, "bus", "publish", "orders", "x")
	sh.run(0, "bus", "set-topic", "orders", "--name", "Orders", "--public")
	sh.run(0, "bus", "set-topic", "orders", "--no-public")
	assert.Regexp(t, `orders +private +Orders`, sh.run(0, "bus", "topics").out)

	sh.run(5, "bus", "set-client", "billing", "--password-stdin")
	sh.piping("marker\r\n").run(0, "bus", "set-client", "billing", "--password-stdin")
	sh.run(0, "bus", "grant", "billing", "publish", "orders")
	sh.run(0, "bus", "subscribe", "billing", "orders", "--max-messages", "3")
	sh.run(0, "bus", "set-client", "billing", "--address", "http://127.0.0.1:1")
	assert.Regexp(t, `billing +yes +no +http://127.0.0.1:1 +orders +orders`, sh.run(0, "bus", "clients").out)
	node.With("Authorization", "Basic YmlsbGluZzptYXJrZXI=").Do("GET bus/clients/billing/messages").Is(200)

	sh.run(0, "bus", "publish", "orders", "first")
	sh.piping("piped").run(0, "bus", "publish", "orders", "--priority", "2", "--tag", "a=b,c")
	var pulled []bus.Envelope
	require.NoError(t, json.Unmarshal([]byte(sh.run(0, "bus", "pull", "billing", "-o", "json").out), &pulled))
	require.Len(t, pulled, 2)
	assert.Equal(t, []string{"piped", "b,c"}, []string{*pulled[0].Body, pulled[0].Tags["a"]})
	sh.run(0, "bus", "ack", pulled[0].ID)
	assert.Contains(t, sh.run(0, "bus", "pull", "billing").out, "first")
	assert.Regexp(t, `1 +orders +billing +- +live +1 +3`, sh.run(0, "bus", "queues").out)
	sh.run(0, "bus", "publish", "orders", "second")
	sh.run(6, "bus", "unsubscribe", "billing", "orders", "--most", "1")
	sh.run(6, "bus", "delete", "client", "billing", "--most", "0")
	sh.run(5, "bus", "delete", "topic", "orders", "--most", "0")
	assert.Regexp(t, `Removed: +1`, sh.run(0, "bus", "purge", "1", "--most", "1").out)
	assert.Regexp(t, `Removed: +1`, sh.run(0, "bus", "purge", "1").out)

	sh.run(0, "bus", "withdraw", "billing", "subscribe", "orders")
	assert.Contains(t, sh.run(0, "bus", "queues").out, "suspended")
	sh.run(0, "bus", "unsubscribe", "billing", "orders")
	sh.run(6, "bus", "delete", "topic", "orders")
	sh.run(0, "bus", "delete", "client", "billing")
	sh.run(0, "bus", "delete", "topic", "orders")
}
