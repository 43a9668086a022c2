package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/test/servers"
	"subfleet/worker"
)

// recorder is a handler that takes every request, and remembers its path and body.
type recorder struct {
	URL   string
	mu    sync.Mutex
	calls []string
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, request.URL.Path+" "+string(body))
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *recorder) taken() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

func TestFromABrokersAddressToAFilteredAndReshapedSubscriber(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	s.Await(`SELECT EXISTS (SELECT FROM worker_keys)`)
	stream, handler := s.newStream(), newRecorder(t)
	s.publish(stream, `{"id": 9007199254740993, "total": 250, "customer": "c-1"}`, `{"id": 2, "total": 40, "customer": "c-2"}`,
		`{"id": 3, "total": 120, "customer": "c-1"}`)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	b.visit("#/new-subscriber")
	b.fill("config.factory.id", "rabbitmq")
	b.fill("config.brokerConfig.subscribeTopic.queue.name", "orders")
	b.fill(urlsField, "amqp://127.0.0.1:"+strconv.Itoa(servers.FreePort(t)))
	b.click("Peek")
	b.until("has", "[name=sample]")
	b.click("Paste a message")
	b.fill("config.brokerConfig.subscribeTopic.queue.name", "")

	b.fill("config.factory.id", "redis-streams")
	b.fill(urlsField, stream.URL)
	b.fill("config.brokerConfig.brokerConnection.username", servers.Username)
	b.fill(passwordField, "wrong")
	b.click("Peek")
	b.until("hasProblem", "config.brokerConfig.subscribeTopic.streams", "required")
	b.fill("config.brokerConfig.subscribeTopic.streams", stream.Name)
	b.click("Peek")
	b.sees("WRONGPASS")
	b.fill(passwordField, servers.Password)
	b.fill("config.brokerConfig.subscribeTopic.startFrom", "earliest")
	b.click("Peek")
	b.sees("3 of 3 would", "9007199254740993")
	assert.NotContains(t, b.texts(".preview")[0], "delivered", "it has no handler yet")
	b.sees("3 of 3 would go on to a handler")

	b.fill("id", "large-orders")
	b.fill("config.handler", "http")
	b.fill("config.handler.http.url", handler.URL+"/orders")
	b.sees("3 of 3 would be delivered")
	b.fill(filterField, "json.totl > 100")
	b.until("hasEffect", filterField, `Fails on 3 of 3`)
	b.fill(filterField, "json.total > 1000")
	b.until("hasEffect", filterField, "3 of 3 would be dropped")
	b.fill("config.brokerConfig.subscribeTopic.streams", "another")
	b.click("Create and start")
	b.until("has", ".cautions")
	assert.Contains(t, b.texts(".cautions")[0], "The filter drops every sample")
	assert.Contains(t, b.texts(".cautions")[0], "settings have changed since the samples were read")
	b.click("Cancel")
	b.fill("config.brokerConfig.subscribeTopic.streams", stream.Name)

	b.fill(filterField, "json.total > 100")
	b.fill("config.delivery.key", "json.customer")
	b.fill("config.handler.http.body", `{"order": json.id}`)
	b.until("hasEffect", filterField, "1 of 3 would be dropped")
	b.until("hasEffect", "config.delivery.key", "1 key among 2 messages")
	b.sees("POST "+handler.URL+"/orders", `{"order":9007199254740993}`)
	b.click("delivered")
	b.tour("preview", "#/new-subscriber")
	b.resize(1280, "dark")
	b.photograph("preview-wide-dark")

	b.click("Create")
	b.sees("created, and stopped until you start it", "Throughput")
	assert.Empty(t, handler.taken())
	assert.False(t, apitest.Value[bool](s.Node, `SELECT started FROM subscribers`))

	b.click("Start")
	require.Eventually(t, func() bool { return len(handler.taken()) >= 2 }, patience, 50*time.Millisecond)
	assert.Equal(t, []string{`/orders {"order":9007199254740993}`, `/orders {"order":3}`}, handler.taken())
}

// holdTries makes the answers of tries wait until letTriesGo() is called. heldTries counts them.
const holdTries = `{
	const fetchNow = fetch, gate = Promise.withResolvers();
	Object.assign(window, {heldTries: 0, letTriesGo: () => { gate.resolve(); return true; }});
	window.fetch = async (address, options) => {
		const answer = await fetchNow(address, options);
		if (address.endsWith('/try') && ++heldTries === 1) await gate.promise;
		return answer;
	};
	window.tallies = new Set();
	new MutationObserver(() => tallies.add(document.querySelector('.tally')?.firstChild.data)).observe(document.body, {subtree: true, childList: true, characterData: true});
	true
}`

func TestThePreviewOfPastedMessagesIsNeverStaleAndSendsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	handler := newRecorder(t)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	b.visit("#/subscribers/orders/edit")
	b.fill("config.handler.http.url", handler.URL+"/in")
	b.click("Paste a message")
	b.fill("sample", `{"n": 1, "note": "`+"<img src=x>"+`"}`+"\n"+`{"n": 2}`)
	b.fill("sampleHeaders", "region: eu")
	b.click("Add")
	b.sees("These could not be tried")

	s.Exec(`CREATE TABLE numbers (n integer PRIMARY KEY, note text)`)
	s.startWorker("w1", func(options *worker.Options) { options.SQLPools = map[string]*pgxpool.Pool{"main": s.Pool} })
	s.Await(`SELECT EXISTS (SELECT FROM worker_keys)`)
	b.click("Try again")
	b.sees("2 of 2 would be delivered", "<img src=x>")

	evaluate[bool](b, holdTries)
	b.fill(filterField, "false")
	b.waitFor(`heldTries === 1 && has('.results.stale') && sees('Trying…') && !document.querySelector('.send:enabled')`)
	b.fill(filterField, `json.n == 1 && headers.region == "eu"`)
	evaluate[bool](b, "letTriesGo()")
	b.sees("1 of 2 would be delivered, 1 dropped")
	assert.NotContains(t, evaluate[[]string](b, "[...tallies]"), "2 of 2 would be dropped")

	b.fill("config.handler.http.body", `{"n": json.n`)
	b.until("hasProblem", "config.handler.http.body", "ends too soon")
	b.fill("config.handler.http.body", `{"m": json.m}`)
	b.until("hasEffect", "config.handler.http.body", "Fails on 1 of 2")
	b.fill("config.handler.http.body", `{"m": json.n}`)
	b.sees(`{"m":1}`)

	// The keyboard alone opens the first result and sends it. Enter in the dialog cancels.
	b.waitFor(`!has('.trying')`)
	evaluate[bool](b, `document.querySelector('.result summary').focus(), true`)
	b.do(chromedp.KeyEvent(kb.Enter))
	for evaluate[string](b, "document.activeElement.textContent") != "Send it for real…" {
		require.True(t, evaluate[bool](b, "document.activeElement.closest('.result') !== null"))
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.do(chromedp.KeyEvent(kb.Enter))
	b.sees("Send this message for real?")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.lacks("Send this message for real?")
	assert.Empty(t, handler.taken())
	b.click("Send it for real…")
	b.click("Send")
	b.sees("The handler took it")
	assert.Equal(t, []string{`/in {"m":1}`}, handler.taken())

	b.fill("config.handler", "table")
	b.fill("config.handler.table.pool", "main")
	b.fill("config.handler.table.name", "numbers")
	b.sees("What the table handler gets", "integer")
	b.lacks("The handler took it")
	b.photograph("preview-table")
	b.fill("config.handler", "sql")
	b.fill("config.handler.sql.pool", "main")
	b.fill("config.handler.sql.statement", "INSERT INTO numbers (n) VALUES ($1)")
	b.fill("config.handler.sql.params", "json.n + 40")
	b.waitFor(`sees('What the sql handler gets') && visible('.pairs dd').some(value => value.firstChild?.data === '41')`)
	b.fill("config.handler", "publish")
	b.fill("config.handler.publish.factory.id", "bus")
	b.fill("config.handler.publish.topic", "copies")
	b.waitFor(`sees('What the publish handler gets') && document.querySelector('.result summary').innerText.includes('copies')`)
	assert.Zero(t, apitest.Value[int](s.Node, `SELECT count(*) FROM numbers`))

	b.click("Paste a message")
	b.fill("sample", "plain text")
	b.click("Add")
	b.fill("config.decoder.format", "json")
	b.until("hasEffect", "config.decoder.format", "Fails on 1 of 3")

	s.AddDeadLetters("orders", "HTTP 422", 2)
	b.fill(filterField, "false")
	b.fill("config.decoder.format", "")
	b.fill("which", "letters")
	b.click("Peek")
	b.sees("2 of 2 would be dropped")
	b.click("Save")
	b.until("has", "dialog .cautions")
	assert.Contains(t, b.texts(".cautions")[0], "The filter drops every sample")
}
