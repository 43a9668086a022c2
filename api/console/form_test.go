package console_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	brokers "subfleet/drivers/registry"
	kinds "subfleet/handlers/registry"
	"subfleet/test/servers"
	"subfleet/worker"
)

// typeAt puts the cursor into a field after so many characters, and presses keys.
func (b *browser) typeAt(path string, at int, keys string) {
	b.t.Helper()
	b.until("has", `[id="field-`+path+`"]`)
	evaluate[bool](b, fmt.Sprintf(`{ const field = document.getElementById(%q); field.focus(); field.setSelectionRange(%d, %[2]d); true }`, "field-"+path, at))
	b.do(chromedp.KeyEvent(keys))
}

func TestTheFormLosesNothingAndSavesWhatItShows(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	s.Do("POST import", `{configurations: [{id: base, factory: {id: nats}, delivery: {concurrency: 4}},
    {id: kindless, brokerConfig: {brokerConnection: {urls: ["nats://u:stored@broker:4222"]}}}],
  subscribers: [{id: pinned, startOnCreation: false, config: {$ref: [/configurations/base],
    brokerConfig: {subscribeTopic: {subjects: [s]}}, handler: {log: {}}, delivery: {concurrency: 4}}}]}`).Is(200)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	before := s.stored("orders", "config")
	b.visit("#/subscribers/orders/edit")
	b.fill("config.factory.id", "rabbitmq")
	b.shows(urlsField, "kafka://broker:9092")
	b.sees("Set aside, and not saved: subscribeTopic.group, subscribeTopic.topics")
	b.fill("config.handler", "sql")
	b.sees("Set aside, and not saved: http.url")
	for _, kind := range []string{"bus", "", "kafka"} {
		b.fill("config.factory.id", kind)
	}
	b.fill("config.handler", "")
	b.fill("config.handler", "http")
	b.lacks("Set aside")
	b.fill("Where password", "Secret file")
	b.fill("Where password", "Value")
	b.fill("config.handler.http.url", "http://app/orders ")
	b.until("unfold")
	b.fill("maxReplicas", "3")
	b.fill("workerSelector", `{"zone": "eu"}`)
	b.click("Save")
	b.sees("orders is saved", "Throughput")
	assert.JSONEq(t, before, s.stored("orders", "config"))
	assert.Equal(t, "3", s.stored("orders", "maxReplicas"))
	assert.Equal(t, "eu", s.stored("orders", "workerSelector", "zone"))

	b.visit("#/subscribers/orders/edit")
	b.typeAt(passwordField, 3, "new")
	b.shows(passwordField, "new")
	b.fill(filterField, "json.total = 1")
	b.click("Save")
	b.until("hasProblem", filterField, "= is not expected here; compare with ==")
	b.click("JSON")
	b.fill("The document", `{"id": 2024, "config": {}}`)
	b.click("Form")
	b.sees(`id must be text; write it in quotes, as "2024"`)
	b.fill("The document", `{"id": "other", "config": {}}`)
	b.click("Save")
	b.sees("id must stay orders")
	b.fill("The document", `{"config": {"factory": {"id": "sqs"}, "handler": {"log": {}}}}`)
	b.click("Form")
	b.click("Save")
	b.until("hasProblem", "config.factory.id", "the valid ones are")
	b.click("Cancel")
	b.click("Discard")
	b.sees("Throughput")

	b.visit("#/configurations/kindless/edit")
	b.fill("factory.id", "nats")
	const urls = "brokerConfig.brokerConnection.urls"
	b.shows(urls, "nats://u:********@broker:4222")
	b.typeAt(urls, len("nats://u:****"), kb.Backspace+"new")
	b.shows(urls, "nats://u:new@broker:4222")

	b.visit("#/subscribers/pinned/edit")
	b.fill(filterField, "body != '\u2028'")
	b.click("Save")
	b.sees("pinned is saved")
	assert.JSONEq(t, `{"concurrency": 4, "filter": "body != '\u2028'"}`, s.stored("pinned", "config", "delivery"))
}

// filledIn holds, by kind, what is typed into the form, and the JSON that it must become.
type filledIn map[string]struct {
	typed map[string]string
	saved string
}

var brokerForms = filledIn{
	"kafka":         {map[string]string{"topics": "a\nb", "startFrom": "earliest"}, `{"topics": ["a", "b"], "startFrom": "earliest"}`},
	"rabbitmq":      {map[string]string{"queue.name": "q", "queue.declarePassive": "true"}, `{"queue": {"name": "q", "declarePassive": true}}`},
	"jetstream":     {map[string]string{"stream": "S"}, `{"stream": "S"}`},
	"nats":          {map[string]string{"subjects": "a.>"}, `{"subjects": ["a.>"]}`},
	"stan":          {map[string]string{"channel": "c"}, `{"channel": "c"}`},
	"mqtt5":         {map[string]string{"topics": "a/+"}, `{"topics": ["a/+"]}`},
	"mqtt3":         {map[string]string{"topics": "a/#"}, `{"topics": ["a/#"]}`},
	"redis-streams": {map[string]string{"streams": "s"}, `{"streams": ["s"]}`},
	"redis-pubsub":  {map[string]string{"channels": "c"}, `{"channels": ["c"]}`},
	"bus":           {map[string]string{"topics": "t"}, `{"topics": ["t"]}`},
}

var secureURLs = map[string]string{
	"kafka": "kafkas://b:9093", "rabbitmq": "amqps://b", "jetstream": "tls://b", "nats": "tls://b", "stan": "tls://b",
	"mqtt5": "mqtts://b", "mqtt3": "mqtts://b", "redis-streams": "rediss://b", "redis-pubsub": "rediss://b",
}

var handlerForms = filledIn{
	"http":    {map[string]string{"url": "https://app/in", "bearerToken": "t"}, `{"url": "https://app/in", "bearerToken": "********"}`},
	"program": {map[string]string{"name": "run.py", "args": "-v\n-q"}, `{"name": "run.py", "args": ["-v", "-q"]}`},
	"sql":     {map[string]string{"pool": "p", "statement": "SELECT\n$1", "params": "json.id"}, `{"pool": "p", "statement": "SELECT\n$1", "params": ["json.id"]}`},
	"table":   {map[string]string{"pool": "p", "name": "t"}, `{"pool": "p", "name": "t"}`},
	"publish": {map[string]string{"factory.id": "bus", "topic": "out"}, `{"factory": {"id": "bus"}, "topic": "out"}`},
	"window":  {map[string]string{"size": "1m"}, `{"size": "1m"}`},
	"log":     {nil, `{}`},
}

// handlerOf tries each handler with one broker. The window needs Kafka.
var handlerOf = map[string]string{
	"kafka": "window", "rabbitmq": "http", "jetstream": "program", "nats": "sql", "stan": "table", "mqtt5": "publish", "mqtt3": "log",
}

// fillSecurely switches TLS on, and takes the password and the key from secret files.
func (b *browser) fillSecurely(url string, certificates *servers.Certificates) {
	b.t.Helper()
	const connection = "config.brokerConfig.brokerConnection."
	b.fill(urlsField, url)
	b.fill(connection+"username", servers.Username)
	b.fill("Where password", "Secret file")
	b.fill(passwordField, "password")
	b.until("unfold")
	evaluate[bool](b, `document.getElementById('field-`+connection+`tls').click(), true`)
	b.fill(connection+"tls.ca", certificates.CA.Text)
	b.fill("Where cert", "Secret file")
	b.fill(connection+"tls.cert", "client.crt")
	b.fill("Where key", "Secret file")
	b.fill(connection+"tls.key", "client.key")
	assert.Empty(b.t, evaluate[[]string](b, `[...document.querySelectorAll('.field')]
		.filter(field => field.scrollWidth > field.clientWidth + 1).map(field => field.dataset.path)`), "these overflow")
}

func TestEveryBrokerAndHandlerIsSetUpInTheFormWithTLSAndSecretFiles(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	certificates := servers.TLS(t)
	ca, err := json.Marshal(certificates.CA.Text)
	require.NoError(t, err)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	for _, kind := range kinds.All {
		require.Contains(t, slices.Collect(maps.Values(handlerOf)), kind.Name)
	}
	for _, broker := range brokers.All {
		require.Contains(t, brokerForms, broker.ID)
		handler := cmp.Or(handlerOf[broker.ID], "log")
		b.visit("#/new-subscriber")
		b.fill("id", broker.ID)
		b.fill("config.factory.id", broker.ID)
		b.fill("config.handler", handler)
		b.until("unfold")
		for name, value := range brokerForms[broker.ID].typed {
			b.fill("config.brokerConfig.subscribeTopic."+name, value)
		}
		for name, value := range handlerForms[handler].typed {
			b.fill("config.handler."+handler+"."+name, value)
		}
		connection, delivery := "", ""
		if handler == "window" {
			b.fill("config.delivery.ordering", "strict")
			delivery = `, "delivery": {"ordering": "strict"}`
		}
		if url := secureURLs[broker.ID]; url != "" {
			b.fillSecurely(url, certificates)
			connection = fmt.Sprintf(`"urls": [%q], "username": %q, "password": {"secret": "password"},
				"tls": {"ca": %s, "cert": {"secret": "client.crt"}, "key": {"secret": "client.key"}}`, url, servers.Username, ca)
			if broker.ID == "stan" {
				b.fill("config.brokerConfig.brokerConnection.clusterId", "c")
				connection += `, "clusterId": "c"`
			}
			connection = `"brokerConnection": {` + connection + `},`
		}
		b.click("Create")
		b.sees(broker.ID+" is created", "Throughput")
		assert.JSONEq(t, fmt.Sprintf(`{"factory": {"id": %q}, "brokerConfig": {%s "subscribeTopic": %s}, "handler": {%q: %s}%s}`,
			broker.ID, connection, brokerForms[broker.ID].saved, handler, handlerForms[handler].saved, delivery),
			string(apitest.Decode[struct{ Config json.RawMessage }](s.Do("GET subscribers/"+broker.ID)).Config))
	}
	assert.Zero(t, apitest.Value[int](s.Node, `SELECT count(*) FROM subscribers WHERE started`))

	folder := t.TempDir()
	for name, content := range map[string]string{"password": servers.Password, "client.crt": certificates.ClientCert.Text, "client.key": certificates.ClientKey.Text} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	s.startWorker("w1", func(options *worker.Options) { options.SecretsDir = folder })
	s.Await(`SELECT EXISTS (SELECT FROM worker_keys)`)
	b.visit("#/subscribers/redis-streams/edit")
	b.fill(urlsField, servers.Redis(t).TLSURL)
	b.click("Test connection")
	b.sees("a worker reached the broker")
}
