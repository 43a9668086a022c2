package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/message"
	"subfleet/test/fleet"
)

// checkDialog requires the open dialog to fit a wide and a narrow screen.
func (b *browser) checkDialog(name string) {
	b.t.Helper()
	for _, screen := range screens {
		b.resize(screen.width, screen.scheme)
		assert.True(b.t, evaluate[bool](b, `[...document.querySelectorAll('dialog')].every(dialog => dialog.scrollWidth <= dialog.clientWidth)`), name)
		b.photograph(name + "-" + screen.scheme)
	}
}

func TestFindingCorrectingAndResendingADeadLetter(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	stream := s.subscribe("orders", `{"city": "K\u00f6ln", "total": "invalid"}`)
	assert.NoError(t, stream.Publish(t.Context(), message.Message{Body: []byte("invalid Z\xfcrich"), ContentType: "text/plain; charset=ISO-8859-1"}))
	s.Await(`SELECT count(*) = 2 FROM dead_letters`)
	s.Exec(`UPDATE dead_letters SET key = 'customer-7' WHERE content_type <> ''`)
	const latin = ` FROM dead_letters WHERE key IS NOT NULL`
	number, id := apitest.Value[int](s.Node, `SELECT id`+latin), string(apitest.Value[[]byte](s.Node, `SELECT message_id`+latin))
	b := openBrowser(t, s.URL)

	b.visit("#/subscribers/orders/dead-letters")
	for _, search := range [][3]string{{"customer", "Zürich", "city"}, {"Köln", "city", "Zürich"}, {id, "Zürich", "city"}} {
		b.fill("Search in bodies", search[0])
		b.lacks(search[2])
		b.sees("1 dead letter found", search[1])
	}
	b.click("Find")
	b.fill("id", id)
	b.click("Find it")
	b.click(fmt.Sprint("Read dead letter #", number))
	b.sees("14 bytes of ISO-8859-1", "Last calls")
	b.do(chromedp.Reload())
	b.click("Correct and resend")
	b.until("holds", "textarea", "invalid Zürich")

	b.fill("body", "5 €")
	b.sees("a character that ISO-8859-1 does not have")
	b.fill("body", "invalid still")
	b.sees("What the http handler will get", "POST "+s.handlerURL)
	b.click("Resend")
	b.sees("It was not delivered, and the dead letter stays")
	b.checkDialog("resend")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.click(fmt.Sprint("#", number))
	b.click("Correct and resend")
	b.sees("Your unsaved work is back")
	b.until("holds", "textarea", "invalid still")
	b.fill("body", "Zürich")
	b.click("Resend")
	b.sees("The corrected message was delivered", "corrected: 1 of 1 delivered")
	assert.Equal(t, 1, s.storedLetters())
	b.tour("messages", "#/subscribers/orders/dead-letters")
}

func TestABinaryLetterIsResentOnlyWithABodyThatWasGiven(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	stream, handler := s.newStream(), newRecorder(t)
	s.publish(stream, "\xff\xfe")
	s.create("subscribers", fleet.Object{"id": "orders", "config": stream.Config(handler.URL+"/in", fleet.Object{
		"key": "topic", "filter": `body in ["", "mended"] || json.ok`,
	})})
	s.Await(`SELECT count(*) = 1 FROM dead_letters`)
	b := openBrowser(t, s.URL)
	b.visit("#/subscribers/orders/dead-letters")
	b.click("#1")
	b.click("Correct and resend")
	b.click("Resend")
	b.until("has", ".outcome .notice.bad")
	b.sees("Nothing was sent")
	assert.Empty(t, handler.taken())
	assert.Equal(t, 1, s.storedLetters())

	file := filepath.Join(t.TempDir(), "corrected.bin")
	require.NoError(t, os.WriteFile(file, []byte("mended"), 0o600))
	b.do(chromedp.SetUploadFiles(chromedp.CSS("dialog input[type=file]"), []string{file}))
	b.sees("The 6 bytes of the chosen file are sent")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.click("#1")
	b.click("Correct and resend")
	b.sees("Your unsaved work is back", "The 6 bytes of the chosen file are sent")
	b.click("Resend")
	b.sees("The corrected message was delivered")
	assert.Equal(t, []string{"/in mended"}, handler.taken())
}

func TestARedriveOfLettersThatAreTakenOrGoneSaysSo(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addUnrunnable("orders", false)
	s.AddDeadLetters("orders", "bad", 2)
	b := openBrowser(t, s.URL)

	b.visit("#/subscribers/orders/dead-letters?letter=1")
	b.sees("Dead letter #1")
	s.Do("DELETE subscribers/orders/dead-letters/1").Is(204)
	b.click("Redrive")
	b.sees("has no dead letter 1")
	b.do(chromedp.KeyEvent(kb.Escape))

	b.click("Redrive all")
	s.Do("POST subscribers/orders/dead-letters/redrive", `{}`).Is(202)
	b.click("Redrive")
	b.sees("None of them was redriven", "0 of 1 delivered")
	b.lacks("0 of 0", "has begun")
	b.click("Cancel")
	b.click("#2")
	b.sees("A running redrive has this letter")
}

func TestOnlyAMessageThatIsToBlameIsListedAsBlockingAndCanBeRead(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	subscribe := func(id, url string, bodies ...string) {
		stream := s.newStream()
		s.publish(stream, bodies...)
		s.create("subscribers", fleet.Object{"id": id, "config": stream.Config(url, fleet.Object{
			"key": "body", "maxParkedBytes": 0, "retry": fleet.Object{"onExhausted": "block"},
		})})
	}
	long := "poison " + strings.Repeat("word ", 60) + "the-end"
	subscribe("orders", s.handlerURL, "fine", long)
	outages := map[int]string{http.StatusServiceUnavailable: "The handler is unavailable", http.StatusInternalServerError: "fails one message after another"}
	for status := range outages {
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(down.Close)
		subscribe(fmt.Sprint("down-", status), down.URL, strings.Fields("a b c d e f g h i j k l")...)
	}
	b := openBrowser(t, s.URL)

	for status, reason := range outages {
		b.visit(fmt.Sprint("#/subscribers/down-", status))
		b.sees(reason, "Failed attempts")
		assert.NotContains(t, b.texts("main h2, main button"), "Blocked messages")
		assert.NotContains(t, b.texts("main button"), "Skip")
		assert.Contains(t, s.Do(fmt.Sprint("GET subscribers/down-", status)).Body, `"blocked":[]`)
	}
	b.visit("#/subscribers/orders")
	b.sees("Blocked messages")
	assert.True(t, evaluate[bool](b, `(answer => answer.innerText.includes('the-end') && answer.scrollHeight <= answer.clientHeight)(document.querySelector('td .answer'))`))
	b.click("Read", "poison")
	b.sees("In flight", "Last calls")
	assert.Contains(t, b.texts("dialog .payload"), long)
	b.checkDialog("blocking")
	assert.Zero(t, s.storedLetters())
}

func TestAFilterThatDropsEverythingIsFlaggedAndTailed(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	stream := s.subscribe("orders", `{"kind": "order"}`)
	s.Await(`SELECT delivered = 1 FROM reporting.subscribers`)
	s.replaceFilter(stream.Config(s.handlerURL, fleet.Object{"key": "body", "filter": `json.kind == "ordre"`}))
	s.publish(stream, `{"kind": "order"}`)
	b := openBrowser(t, s.URL)

	b.click("Need attention")
	b.sees("Its filter has dropped every message so far", "1 filtered")
	b.click("orders")
	b.click("See what it drops")
	b.sees("Watching 1 replica", "No message yet")
	s.publish(stream, `{"kind": "order", "note": "<img src=x>"}`)
	b.sees(`"note": "<img src=x>"`, "1 shown")

	b.fill("filter", "json.")
	b.click("Apply")
	b.sees("Query.filter")
	b.fill("filter", "json.total > 5")
	b.fill("outcome", "")
	b.sees("Watching 1 replica")
	s.publish(stream, `{"kind": "order"}`, `{"kind": "order", "total": 1}`, `{"kind": "ordre", "total": 6}`, `{"kind": "ordre", "total": 7, "note": "invalid"}`)
	b.sees("2 shown · 1 did not match", "The filter failed on 1 message", "the total is invalid")
	b.lacks("has dropped every message")
	b.click("Pause")
	s.Await(`SELECT NOT EXISTS (SELECT FROM questions)`)
	b.tour("messages", evaluate[string](b, "location.hash"))
	evaluate[bool](b, `document.querySelector('.tail td button').click(), true`)
	b.click("Where is it now?")
	b.sees("Find it", "/")
	b.until("has", ".live .notice")
	b.tour("messages", evaluate[string](b, "location.hash"))
}

// replaceFilter edits the subscriber orders, and waits until it runs with the edit.
func (s *scene) replaceFilter(config fleet.Object) {
	document, err := json.Marshal(fleet.Object{"config": config})
	require.NoError(s.t, err)
	assert.Less(s.t, s.Do("PUT subscribers/orders?restart=true", string(document)).Status, 300)
	s.Await(`SELECT generation = wanted_generation AND phase = 'running' FROM claims`)
}
