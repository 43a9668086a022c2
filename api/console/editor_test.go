package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	cdp "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/test/servers"
)

func TestCreatingASubscriberOnASharedConfiguration(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	s.Await(`SELECT EXISTS (SELECT FROM worker_keys)`)
	stream := s.newStream()
	s.publish(stream, "first")
	b := openBrowser(t, s.URL)
	b.sees("No subscribers yet")

	b.click("Configurations")
	b.click("Create a configuration")
	b.fill("id", "redis")
	b.fill("factory.id", "redis-streams")
	b.fill("brokerConfig.brokerConnection.urls", stream.URL)
	b.fill("brokerConfig.brokerConnection.username", servers.Username)
	b.fill("brokerConfig.brokerConnection.password", servers.Password)
	b.click("Create")
	b.sees("Used by", `"password": "********"`)

	b.visit("#/new-subscriber")
	b.fill("id", "café:orders")
	b.fill("config.$ref", "redis")
	b.fill("config.handler", "http")
	b.fill("config.handler.http.url", s.handlerURL)
	b.fill("config.delivery.concurrency", "0")
	b.fill("config.brokerConfig.subscribeTopic.streams", stream.Name)
	b.click("Create")
	b.until("hasProblem", "config.delivery.concurrency", "at least 1")
	assert.Equal(t, "field-config.delivery.concurrency", evaluate[string](b, "document.activeElement.id"))
	b.fill("config.delivery.concurrency", "4")
	b.fill("config.brokerConfig.brokerConnection.password", "wrong")
	b.click("Test connection")
	b.sees("The connection failed")
	b.fill("config.brokerConfig.brokerConnection.password", "")
	b.click("Test connection")
	b.sees("a worker reached the broker")
	b.fill("config.brokerConfig.brokerConnection.password", "another")
	b.lacks("a worker reached the broker")
	b.fill("config.brokerConfig.brokerConnection.password", "")
	b.click("Create and start")
	b.sees("It has not been tried on any message", "a worker reached the broker")
	b.click("Create and start")
	b.sees("café:orders is created", "running")
	s.Await(`SELECT delivered = 1 FROM reporting.subscribers`)
	assert.JSONEq(t, fmt.Sprintf(`{"$ref": ["/configurations/redis"], "brokerConfig": {"subscribeTopic": {"streams": [%q]}},
		"handler": {"http": {"url": %q}}, "delivery": {"concurrency": 4}}`, stream.Name, s.handlerURL),
		apitest.Value[string](s.Node, `SELECT document ->> 'config' FROM subscribers`))

	b.click("Settings")
	b.click("redis", "brokerConnection.password")
	b.sees("Used by")
	b.click("Edit")
	b.fill("delivery.filter", "body != ''")
	b.click("Save")
	b.sees("This restarts or stops 1 started subscriber", "subscriber café:orders")
	b.click("Save and restart")
	b.sees("redis is saved")
	s.publish(stream, "second")
	s.Await(`SELECT delivered = 2 FROM reporting.subscribers`)

	b.click("Audit")
	b.sees(`delivery.filter "body != ''"`)
}

func TestAnEditKeepsExactNumbersAndOthersChanges(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	document := func(queue string) string {
		return `{"id": "orders", "startOnCreation": false, "config": {"factory": {"id": "rabbitmq"}, "handler": {"log": {}},
			"brokerConfig": {"subscribeTopic": {"queue": {"name": "` + queue + `", "arguments": {"maxLength": 9007199254740993}}}}}}`
	}
	s.Do("POST subscribers", document("q")).Is(201)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	b.visit("#/subscribers/orders/edit")
	b.fill("config.brokerConfig.subscribeTopic.queue.name", hostile)
	b.click("JSON")
	b.click("Form")
	b.click("Save")
	b.sees("orders is saved")
	assert.Contains(t, s.Do("GET subscribers/orders").Body, "9007199254740993")
	b.click("Settings")
	b.sees(hostile, "9007199254740993")

	b.click("Edit")
	b.click("JSON")
	b.fill("The document", `{"id": `)
	b.click("Save")
	b.sees("This is not JSON")
	b.fill("The document", document("mine"))
	s.Do("PUT subscribers/orders", document("theirs")).Is(204)
	b.click("Save")
	b.sees("Someone else changed orders")
	assert.Contains(t, s.Do("GET subscribers/orders").Body, "theirs")
}

func TestEveryBrokerAndHandlerHasATemplateThatFits(t *testing.T) {
	t.Parallel()
	b := openBrowser(t, newScene(t, apitest.NoAuth).URL)
	b.until("isLoaded")
	assert.Empty(t, evaluate[[]string](b, `(async () => {
		const {brokerTemplates, handlerTemplates} = await import('./console/editor/templates.js');
		const {brokers, handlers} = await (await fetch('console/settings.json')).json();
		const fits = (field, [name, ...rest]) => field && (!name || field.kind === 'any' || fits(field.fields?.find(inner => inner.name === name), rest));
		const faults = (choices, templates) => choices.filter(({id}) => id !== 'log').flatMap(({id, settings}) =>
			Object.keys(templates[id] ?? {'no template': ''}).filter(path => !fits(settings, path.split('.'))).map(path => id + ': ' + path));
		return [...faults(brokers, brokerTemplates), ...faults(handlers, handlerTemplates)];
	})()`), "correct static/editor/templates.js")

	b.visit("#/new-subscriber")
	for _, path := range []string{"config.factory.id", "config.handler"} {
		b.fill(path, "")
		choices := evaluate[[]string](b, `[...document.getElementById(`+strconv.Quote("field-"+path)+`).options].map(option => option.value)`)
		assert.Greater(t, len(choices), 5)
		for _, choice := range choices {
			b.fill(path, choice)
		}
	}
}

func TestAnImportIsPreviewedFirst(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addUnrunnable("reports", true)
	file := func(field string) string {
		return `subscribers:
  - id: reports
    config:
      factory: {id: nats}
      brokerConfig: {subscribeTopic: {subjects: [s]}}
      handler: {program: {name: missing.py}}
      delivery: {` + field + `: 3}`
	}
	b := openBrowser(t, s.URL)
	b.click("Import")
	b.fill("yaml", file("concurency"))
	b.click("Preview")
	b.sees("Nothing was imported", "Line 7", "concurrency")

	b.fill("yaml", file("concurrency"))
	b.click("Preview")
	b.sees("1 change", "config.delivery.concurrency 3", "1 started subscriber")
	assert.NotContains(t, s.Do("GET subscribers/reports").Body, "concurrency")
	b.fill("set", "team")
	b.lacks("Apply and restart")
	b.click("Preview")
	b.click("Apply and restart")
	b.sees("The file is imported")
	assert.Contains(t, s.Do("GET export?set=team").Body, "concurrency: 3")

	folder := t.TempDir()
	_, err := chromedp.Call(b.ctx, cdp.SetDownloadBehavior, cdp.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
	require.NoError(t, err)
	b.click("Export all")
	saved, exported := filepath.Join(folder, "subscribers.yaml"), s.Do("GET export").Is(200).Body
	require.Eventually(t, func() bool {
		content, _ := os.ReadFile(saved)
		return string(content) == exported
	}, patience, 50*time.Millisecond)

	b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{saved}))
	b.until("holds", "textarea", exported)
	b.fill("set", "")
	b.click("Preview")
	b.sees("Nothing to change")
}
