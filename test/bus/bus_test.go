package bus

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/test/fleet"
)

func TestASubscriberGetsWhatWasPublishedSinceItsCreation(t *testing.T) {
	s := newScene(t, noAuth)
	handler := newEndpoint(t, 200)
	curl := s.with("Content-Type", "application/x-www-form-urlencoded")
	const publish = "POST bus/topics/orders/messages"
	curl.do(publish, "early").is(404, `no topic "orders"`)
	s.do("POST subscribers", subscriberOf("orders", handler.url)).is(201)

	receipt := decode[wire.BusReceipt](curl.do(publish+"?key=k&tag.region=eu", `{"n":1}`).is(200))
	assert.Equal(t, 1, receipt.Copies)
	s.addWorker("w")
	first := handler.await(1, 200, "")[0]
	assert.Equal(t, []string{`{"n":1}`, receipt.ID, "orders", "k", "region=eu", "application/json"}, []string{
		first.body, first.header.Get("Ce-Id"), first.header.Get("Ce-Subject"), first.header.Get("Ce-Partitionkey"),
		first.header.Get("Subfleet-Headers"), first.header.Get("Content-Type"),
	})

	stop := func(options string) {
		s.do("POST subscribers/orders/stop", options).is(200)
		fleet.Eventually(t, "the stop", func() bool { return s.state("orders").Phase == "stopped" })
	}
	stop("")
	curl.do(publish, "while stopped").is(200)
	s.do("DELETE subscribers/orders").is(204)
	curl.do(publish+"?priority=-1", "while deleted, and last").is(200)
	curl.do(publish+"?priority=7", "urgent").is(200)
	s.do("GET bus/queues").is(200, `"status":"abandoned"`, `"depth":3`)
	s.do("POST subscribers", subscriberOf("orders", handler.url)).is(201)
	assert.Equal(t, []string{"urgent", "while stopped", "while deleted, and last"}, bodiesOf(handler.await(4, 200, "")[1:]))

	stop("")
	curl.do(publish, "purged").is(200)
	s.do("DELETE subscribers/orders?purge=true").is(204)
	s.do("POST subscribers", subscriberOf("orders", handler.url)).is(201)
	curl.do(publish, "after the purge").is(200)
	assert.Equal(t, "after the purge", handler.await(5, 200, "")[4].body)

	stop(`{"closeDurable": true}`)
	curl.do(publish, "forgotten").is(404)
	s.do("POST subscribers/orders/start").is(200)
	curl.do(publish, "started again").is(200)
	assert.Equal(t, "started again", handler.await(6, 200, "")[5].body)
	s.awaitEmptyBus()
}

func TestAHandlerPublishesToTheBusAndWaitsForRoom(t *testing.T) {
	s := newScene(t, noAuth)
	s.load(`
subscribers:
  - id: relay
    config:
      factory: {id: bus}
      subscribeTopic: {topics: [in]}
      handler: {publish: {factory: {id: bus}, topic: out}}
bus:
  topics: [{id: out, public: true}]
  clients: [{id: reader, subscriptions: [{topic: out, maxMessages: 2}]}]`)
	s.addWorker("w")
	for n := range 5 {
		s.do("POST bus/topics/in/messages", fmt.Sprint(n)).is(200)
	}
	var got []string
	fleet.Eventually(t, "all five", func() bool {
		messages := s.pull("reader")
		require.LessOrEqual(t, len(messages), 2)
		for _, message := range messages {
			got = append(got, *message.Body)
			s.do("DELETE bus/messages/" + message.ID).is(204)
		}
		return len(got) >= 5
	})
	assert.Equal(t, []string{"0", "1", "2", "3", "4"}, got)
	assert.Zero(t, s.state("relay").DeadLetters)
}

const shop = `
bus:
  topics: [{id: orders}]
  clients:
    - {id: shop, passwordHash: HASH, rights: {publish: [orders]}}
    - {id: billing, passwordHash: HASH, rights: {subscribe: [orders]}, subscriptions: [{topic: orders, maxMessages: 25}]}
    - {id: stock, passwordHash: HASH, rights: {subscribe: [orders]}, subscriptions: [{topic: orders}]}
`

func TestClientsPublishAndPullWithinTheirRights(t *testing.T) {
	s := newScene(t)
	s.load(shop)
	const publish = "POST bus/topics/orders/messages"
	s.nobody().do(publish).is(401)
	s.with("Authorization", "Basic "+credentials("shop", "wrong")).do(publish).is(401, "id or password is wrong")
	s.as("stranger").do(publish).is(401, "id or password is wrong")
	s.as("billing").do(publish).is(403, `"billing" has no right to publish`)
	s.as("shop").do(publish+"?prority=1").is(400, "priority")
	s.as("shop").do(publish+"?priority=high").is(400, "query.priority")
	s.as("shop").do(publish+"?key=k", strings.Repeat("x", bus.MaxMessageBytes)).is(413, "4MiB")
	s.as("shop").do("POST bus/topics/a%00b/messages").is(400)
	require.Empty(t, s.pull("billing"))

	s.as("shop").do(publish+"?attachment=a&tag.x=%00", "\xff\x00").is(200, `"copies":2`)
	copied := s.as("billing").pull("billing")[0]
	assert.Equal(t, []any{"shop", []byte("\xff\x00"), "a", "\x00"}, []any{copied.Sender, copied.BodyBase64, *copied.Attachment, copied.Tags["x"]})
	s.as("stock").do("GET bus/clients/billing/messages").is(403)
	s.as("stock").do("GET bus/messages/" + copied.ID).is(403)
	s.as("stock").do("DELETE bus/messages/" + copied.ID).is(403)
	s.as("billing").do("GET bus/messages/" + copied.ID).is(200)
	s.as("billing").do("DELETE bus/messages/" + copied.ID).is(204)
	s.as("billing").do("DELETE bus/messages/" + copied.ID).is(404)
	assert.Len(t, s.pull("stock"), 1)

	s.do("DELETE bus/clients/stock/rights/subscribe/orders").is(204)
	s.do(publish, "not for stock").is(200, `"copies":1`)
	assert.Empty(t, s.pull("stock"))
	s.do("PUT bus/clients/stock/rights/subscribe/orders").is(204)
	assert.Len(t, s.pull("stock"), 1)

	s.do("PUT bus/clients/billing", `{"password": "another"}`).is(204)
	for range s.urls {
		s.as("billing").do("GET bus/clients/billing/messages").is(401)
	}
	s.with("Authorization", "Basic "+credentials("billing", "another")).do("GET bus/clients/billing/messages").equals(200, `[]`)
	s.do("DELETE bus/clients/stock").is(204)
	s.awaitEmptyBus()
}

func TestACapHoldsAcrossNodesAndRefusesWholeMessages(t *testing.T) {
	s := newScene(t)
	s.load(shop)
	var accepted, refused atomic.Int32
	var senders sync.WaitGroup
	for range 20 {
		senders.Go(func() {
			for range 4 {
				switch a, err := s.as("shop").try("POST bus/topics/orders/messages", "x"); {
				case a.status == 200:
					accepted.Add(1)
				case assert.NoError(t, err) && assert.Equal(t, 429, a.status) && assert.Contains(t, a.body, "billing"):
					refused.Add(1)
				}
			}
		})
	}
	senders.Wait()
	assert.Equal(t, []int{25, 55, 25, 25}, []int{int(accepted.Load()), int(refused.Load()), len(s.pull("billing")), len(s.pull("stock"))})

	queue := decode[[]wire.BusQueue](s.do("GET bus/queues").is(200))[0]
	s.do(fmt.Sprint("DELETE bus/queues/", queue.ID)).is(405)
	s.do(fmt.Sprint("DELETE bus/queues/", queue.ID, "/messages")).equals(200, `{"removed": 25}`)
	s.as("shop").do("POST bus/topics/orders/messages", "x").is(200)
	assert.Equal(t, map[string]int{"billing": 1, "stock": 26}, value[map[string]int](s, `SELECT jsonb_object_agg(client_id, depth) FROM reporting.bus_queues`))
}

func TestForeignPagesReachNoDialect(t *testing.T) {
	for name, flags := range map[string][]string{"without auth": {noAuth}, "opened": {"--bus-open", "flexberry,rembus,des"}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, flags...)
			browser := s.nobody().with("User-Agent", "Mozilla/5.0").with("Accept-Language", "en")
			for _, page := range []caller{
				browser, browser.with("Sec-Fetch-Site", "cross-site"), browser.with("Origin", "http://other.example.com"),
				browser.with("Sec-Fetch-Site", "same-origin").with("Host", "rebound.example.com"),
			} {
				for _, route := range []string{"GET /rembus/version", "POST /RestService/Message", "POST /des/subscribe"} {
					page.do(route, `{"eventTypeName": "x"}`).is(403)
				}
			}
			s.nobody().do("GET /rembus/version").is(200)
			s.do("GET subscribers").equals(200, `[]`)
		})
	}
}
