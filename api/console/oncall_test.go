package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
)

func TestFindingAndClearingABlockedMessage(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	healthy := s.subscribe("accounts", "a", "b")
	s.subscribe("orders", "fine", "poison "+hostile)
	s.addUnrunnable("reports", true)
	b := openBrowser(t, s.URL)

	b.sees("1 failing message holds up its key", "No worker can run it: none has program:missing.py", "See workers", "On w1")
	assert.Equal(t, "accounts", b.texts("td.title a")[2], "the healthy one comes last")
	b.click("Need attention")
	b.lacks("accounts")
	b.click("See messages", "orders")
	b.sees("Blocked messages", "cannot take poison "+hostile)
	b.click("Skip", "poison")
	b.click("Skip")
	b.lacks("Blocked messages")
	s.Await(`SELECT EXISTS (SELECT FROM dead_letters)`)
	assert.Equal(t, 1, s.storedLetters())
	b.click("History")
	b.sees("starting", "w1", "so far")

	b.visit("#/")
	b.until("isLoaded")
	b.do(chromedp.KeyEvent("/" + kb.Backspace + "ACC"))
	b.lacks("orders")
	b.sees("accounts")
	evaluate[bool](b, `document.querySelector('td.title a').focus(), true`)
	s.publish(healthy, slices.Repeat([]string{"more"}, 40)...)
	b.waitFor(`document.querySelector('td[data-title=Delivered]').textContent === '42'`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.sees("Throughput", "Failures")
	b.until("has", `svg[aria-label^=Throughput]:not([aria-label$="at most 0/s"]) polyline`)

	b.click("Stop")
	b.click("Stop")
	// The toast says "stopping" if the worker takes longer than the API waits.
	b.waitFor(`(sees('accounts is stopped') || sees('accounts is stopping')) && document.querySelector('h1 .badge').textContent === 'stopped'`)
	b.click("Seek")
	b.fill("to", "earliest")
	b.click("Seek")
	b.click("Start")
	s.Await(`SELECT delivered = 84 FROM reporting.subscribers WHERE id = 'accounts'`)

	b.click("Workers")
	b.sees("2 replicas")
	b.click("Drain", "w1")
	b.sees("will stop", "no other worker is active")
	b.click("Drain")
	b.sees("drained", "0 replicas")
	b.click("Undrain")
	b.sees("active", "2 replicas")
	assert.Empty(t, b.refusals())
}

func TestDeadLettersAreShownExactlyAndRedriven(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.startWorker("w1")
	s.subscribe("orders", `{"2":9007199254740993,"1":1.10,"1":[{ },"invalid, \"\u0041\" <b>"]}`, "invalid\xff\x00", "invalid "+hostile)
	s.Await(`SELECT count(*) = 3 FROM dead_letters`)
	s.AddDeadLetters("orders", hostile, 30)
	b := openBrowser(t, s.URL)
	b.signIn(s.Token("admin-1", auth.Admin))

	b.sees("33 dead letters stored")
	b.click("Review dead letters")
	b.sees("33 dead letters", hostile)
	open := func(part string) {
		b.click(apitest.Value[string](s.Node, `SELECT '#' || id FROM dead_letters WHERE position($1 IN body) > 0`, []byte(part)))
		b.until("has", ".payload")
	}
	payload := func() string {
		all := b.texts(".payload")
		return all[len(all)-1]
	}
	open("9007199254740993")
	assert.Equal(t, "{\n  \"2\": 9007199254740993,\n  \"1\": 1.10,\n  \"1\": [\n    { },\n    \"invalid, \\\"\\u0041\\\" <b>\"\n  ]\n}", payload())
	b.do(chromedp.KeyEvent(kb.Escape))
	open("\xff")
	assert.Equal(t, "00000000  69 6e 76 61 6c 69 64 ff 00"+strings.Repeat(" ", 23)+"invalid..", payload())
	b.do(chromedp.KeyEvent(kb.Escape))
	open("<img")
	assert.Equal(t, "invalid "+hostile, payload())
	assert.Empty(t, b.texts("main img, main script, dialog img, dialog script"))
	b.click("Delete")
	b.click("Delete")
	b.sees("32 dead letters")

	s.mended.Store(true)
	b.fill("Search in bodies", `{"n":3`)
	b.sees("2 dead letters found")
	b.click("Purge these")
	s.Exec(`INSERT INTO dead_letters (subscriber_id, message_id, topic, body, headers, content_type, cause, detail, attempts)
		VALUES ('orders', 'unseen', '', '{"n":300}', '{}', '', 'late', '', 1)`)
	b.click("Purge")
	b.sees("2 dead letters deleted", "1 dead letter found")
	b.fill("Search in bodies", "")
	b.lacks("dead letter found")
	b.sees("31 dead letters")

	b.click("Redrive", "onerror")
	b.fill("rate", "0.1")
	b.click("Redrive")
	b.sees("of 28 delivered")
	b.click("Cancel", "running")
	b.sees("cancelled")
	assert.Positive(t, s.storedLetters())
	b.click("Redrive all")
	b.click("Redrive")
	b.sees("done", "No dead letters")
	assert.Zero(t, s.storedLetters())
	assert.Empty(t, b.refusals())
}

func TestAUserIsOfferedNothingThatIsRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.startWorker("w1")
	s.subscribe("orders", "poison pill", "invalid")
	s.Do("POST configurations", `{"id": "slow", "delivery": {"concurrency": 1}}`).Is(201)
	s.Do("PUT bus/topics/invoices", `{}`).Is(201)
	s.Do("PUT bus/clients/billing", `{"rights": {"subscribe": ["invoices"]}, "subscriptions": [{"topic": "invoices"}]}`).Is(201)
	b := openBrowser(t, s.URL)
	b.signIn(s.Token(hostile, auth.User))
	assert.Equal(t, []string{hostile}, b.texts(".who"))

	for address, shown := range map[string]string{
		"#/": "holds up its key", "#/subscribers/orders": "Blocked messages", "#/subscribers/orders/settings": "handler.http.url",
		"#/subscribers/orders/history": "so far", "#/configurations": "slow", "#/configurations/slow": "concurrency", "#/workers": "active",
		"#/bus": "invoices", "#/bus/clients": "billing", "#/bus/queues": "client, pulls",
	} {
		b.visit(address)
		b.sees(shown)
		b.until("isLoaded")
		for _, control := range b.texts("#app a, #app button") {
			assert.NotRegexp(t, `^(New |Edit|Seek|Skip$|Delete|Duplicate|Drain|Export|Audit|Purge|Check |Who )|[dD]ead letters`, control, address)
		}
		b.lacks("pill")
	}
	b.visit("#/subscribers/orders/dead-letters")
	b.sees("Not for your role")
	b.visit("#/subscribers/orders")
	b.click("Stop")
	b.click("Stop")
	b.click("Start")
	s.Await(`SELECT count(*) = 2 FROM audit_log WHERE actor = $1`, hostile)
	assert.Empty(t, b.refusals())
}

func TestPagingDeletingAndOutlastingAnOutage(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addUnrunnable("reports", true)
	for i := range 50 {
		s.addUnrunnable("idle-"+strconv.Itoa(10+i), false)
	}
	// The proxy keeps the address through the outage, when another test could take a free port.
	var node atomic.Value
	node.Store(s.URL)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(node.Load().(string), "http://")
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	b := openBrowser(t, proxy.URL)
	b.sees("No worker is running", "1–50 of 51")
	b.click("Next")
	b.click("idle-59")
	b.click("Delete")
	b.click("Delete")
	b.sees("idle-59 is deleted", "reports")
	s.Do("GET subscribers/idle-59").Fails(404)

	node.Store("")
	s.Stop()
	b.sees("The API does not answer", "reports")
	node.Store(apitest.StartOn(t, s.database, apitest.NoAuth).URL)
	b.lacks("The API does not answer")

	b.visit("#/subscribers/nobody")
	b.sees("Not found", `subscriber "nobody"`)
}
