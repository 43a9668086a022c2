package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
)

const idleConfig = `config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}`

func TestAnImportShowsEachLossFirstAndDoesNoMoreThanItShowed(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import?set=team", `subscribers: [{id: old, startOnCreation: false, `+idleConfig+`}]`).Is(200)
	b := openBrowser(t, s.URL)
	b.click("Import")

	var many strings.Builder
	for i := range 510 {
		fmt.Fprintf(&many, "{id: c%d},", i)
	}
	b.fill("yaml", "configurations: ["+many.String()+"]")
	b.fill("set", "team")
	b.click("Prune")
	b.click("Preview")
	b.sees("511 changes", "This deletes 1 object.", "And 11 more, which delete nothing")
	assert.Equal(t, "deletesubscriber old", strings.TrimSpace(b.texts("tbody tr")[0]))

	s.Do("POST import?set=team", `subscribers: [{id: colleagues, startOnCreation: false, `+idleConfig+`}]`).Is(200)
	b.click("Apply")
	b.sees("Nothing was imported", "This deletes 2 objects.", "subscriber colleagues")
	s.Do("GET subscribers/colleagues").Is(200)
	b.photograph("import")

	s.Do("POST import?set=topics", `bus: {topics: [{id: t, public: true}]}`).Is(200)
	s.Do("PUT bus/clients/c", `{"subscriptions": [{"topic": "t"}]}`).Is(201)
	s.Do("POST bus/topics/t/messages", "waits").Is(200)
	b.fill("set", "topics")
	b.fill("yaml", "bus: {topics: [{id: other}]}")
	b.click("Preview")
	b.sees(`The topic "t" is used by clients (c)`)
	b.click("Prune")
	b.fill("set", "")

	b.fill("yaml", `{bus: {clients: [{id: c}]}, subscribers: [{id: old, startOnCreation: true, `+idleConfig+`},
  {id: begins, `+idleConfig+`}, {id: rests, startOnCreation: false, `+idleConfig+`}]}`)
	b.click("Preview")
	b.sees("This discards the queue of c on t, with 1 message waiting.", "old: it stays stopped, since startOnCreation counts only when it is created")
	assert.Equal(t, []string{"starts", "stays stopped"}, b.texts("td .tag"))

	file := filepath.Join(t.TempDir(), "fleet.yaml")
	for _, id := range []string{"mistyped", "corrected"} {
		require.NoError(t, os.WriteFile(file, []byte("configurations: [{id: "+id+"}]"), 0o600))
		b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
		b.until("holds", "textarea", "configurations: [{id: "+id+"}]")
		b.click("Preview")
		b.sees("configuration " + id)
	}

	// A preview is asked for while the import is under way, and is answered after it.
	evaluate[bool](b, `{
		const send = fetch;
		window.held = [];
		window.fetch = (...request) => new Promise(answer => held.push(() => answer(send(...request))));
		true
	}`)
	b.click("Apply")
	b.click("Preview")
	b.until("(() => held.length === 2)")
	evaluate[bool](b, `held[0](), true`)
	b.sees("The file is imported")
	evaluate[bool](b, `held[1](), true`)
	b.until("(() => !has('[aria-busy]'))")
	assert.Equal(t, []string{"The file is imported."}, b.texts(".notice.good"))
}

func TestSavingAsksAboutWhatTheServerWouldDo(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import", `{namespaces: [{id: team}], configurations: [{id: base, delivery: {concurrency: 2}}],
  bus: {topics: [{id: t, public: true}], clients: [{id: c, password: hunter2, subscriptions: [{topic: t}]}]},
  subscribers: [{id: shop, config: {$ref: [/configurations/base], factory: {id: kafka}, subscribeTopic: {topics: [t], group: g}, handler: {log: {}}}}]}`).Is(200)
	s.Do("POST namespaces/team/import", `subscribers: [{id: theirs, `+idleConfig+`}]`).Is(200)
	s.Do("POST bus/topics/t/messages", "waits").Is(200)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	b.visit("#/new-subscriber?copy=shop")
	b.sees("shop reads through the group “g”")
	b.fill("id", "copy")
	b.click("Create")
	b.until("has", ".cautions")
	assert.Contains(t, b.texts(".cautions")[0], "takes some of the messages of shop")
	b.click("Cancel")
	s.Do("GET subscribers/copy").Is(404)

	b.visit("#/configurations/base/edit")
	b.fill("delivery.concurrency", "3")
	b.click("Save")
	b.sees("This restarts or stops 1 started subscriber", "subscriber shop")
	s.Do("POST import", `subscribers: [{id: late, config: {$ref: [/configurations/base], factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	b.click("Save and restart")
	b.sees("has changed meanwhile", "2 started subscribers", "subscriber late")
	b.photograph("consent")
	assert.Contains(t, s.Do("GET configurations/base").Body, `"concurrency":2`)
	b.click("Save and restart")
	b.sees("base is saved", "Used by")

	b.visit("#/bus/clients/c/edit")
	b.fill("password", "")
	b.fill("subscriptions", "")
	b.click("Save")
	b.sees("Its password is removed", "This discards the queue of c on t, with 1 message waiting")
	b.click("Save")
	b.sees("c is saved", "New client")
	assert.Empty(t, apitest.Value[string](s.Node, `SELECT password_hash FROM bus_clients`))

	b.do(chromedp.Navigate(s.URL + "/?namespace=team#/namespaces/team/edit"))
	b.fill("allow.destinations", "*.example.com")
	b.click("Save")
	b.sees("This restarts 1 started subscriber of team, and stops those that no longer fit: theirs.")
	b.click("Save")
	b.sees("team is saved")
	assert.Contains(t, s.Do("GET namespaces/team").Body, "*.example.com")
}

func TestAnImportDiscardsLaterMessagesOnlyWithConsent(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import", `bus: {topics: [{id: t, public: true}], clients: [{id: billing, subscriptions: [{topic: t}]}]}`).Is(200)
	publish := func() { s.Do("POST bus/topics/t/messages", "m").Is(200) }
	publish()
	b := openBrowser(t, s.URL)
	b.click("Import")
	b.fill("yaml", `bus: {clients: [{id: billing}]}`)
	b.click("Preview")
	b.sees("with 1 message waiting")
	publish()
	b.click("Apply")
	b.sees("Nothing was imported", "with 2 messages waiting")
	b.click("Also discard the messages that arrive after this count")
	publish()
	b.click("Apply")
	b.sees("The file is imported")
}
