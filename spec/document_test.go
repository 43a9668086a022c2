package spec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

func keyring(t require.TestingT, fills ...byte) *Keyring {
	var encoded []string
	for _, fill := range fills {
		encoded = append(encoded, base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, keyBytes)))
	}
	keys, err := NewKeyring(encoded)
	require.NoError(t, err)
	return keys
}

// configured accepts the configurations, and gives what a subscriber is accepted against.
func configured(t require.TestingT, documents ...string) AcceptOptions {
	in := AcceptOptions{Configurations: map[string]*Configuration{}, Keys: keyring(t, 1)}
	for _, document := range documents {
		given, err := ParseConfiguration([]byte(document), "")
		require.NoError(t, err)
		accepted, problems := given.Accept(nil, in.Keys)
		require.Empty(t, problems)
		in.Configurations[given.ID], err = StoredConfiguration(accepted.JSON())
		require.NoError(t, err)
	}
	return in
}

func try(t require.TestingT, in AcceptOptions, document string) (*Deduced, setting.Problems) {
	given, err := ParseSubscriber([]byte(document), "")
	require.NoError(t, err)
	return given.Accept(in)
}

func deduce(t require.TestingT, in AcceptOptions, document string) *Deduced {
	deduced, problems := try(t, in, document)
	require.Empty(t, problems)
	return deduced
}

func read(t require.TestingT, d *Deduced) string {
	shown, err := d.MaskedWith(d.Config, json.RawMessage(`{"code":1}`))
	require.NoError(t, err)
	return string(shown)
}

func replacing(in AcceptOptions, former *Deduced) AcceptOptions {
	in.FormerConfig, in.DropInherited = former.Config, true
	return in
}

func load(t require.TestingT, d *Deduced) *Plan {
	plan, err := Load(d.Config, Secrets{Keys: keyring(t, 1)})
	require.NoError(t, err)
	return plan
}

const (
	natsBroker  = `"factory":{"id":"nats"},"brokerConfig":{"subscribeTopic":{"subjects":["s"]}}`
	kafkaBroker = `"factory":{"id":"kafka"},"brokerConfig":{"subscribeTopic":{"topics":["t"]}}`
	queueBroker = `"factory":{"id":"rabbitmq"},"brokerConfig":{"subscribeTopic":{"queue":{"name":"q"}}}`
	logHandler  = `"handler":{"log":{}}`
)

func subscriber(parts ...string) string {
	return `{"id":"s","config":{` + strings.Join(parts, ",") + `}}`
}

func TestBadJSONIsRefused(t *testing.T) {
	for document, want := range map[string]string{
		``:                            "empty",
		`[]`:                          "must be an object, not a list",
		"{\n\"id\":}":                 "malformed JSON at line 2",
		`{"id":"a"`:                   "ends too early",
		`{"id":"a"}{}`:                "more text follows",
		`{"a":{"b":[{"c":1,"c":2}]}}`: "a.b[0].c: is given twice",
		`{"id":"a\u0000"}`:            "id: must not hold a NUL",
		`{"\u0000":1}`:                "name must not hold a NUL",
		"{\"id\":\"\xff\"}":           "not valid UTF-8",
		`{"n":1e999}`:                 "n: is out of range",
		`{"id":"a/b"}`:                "is not valid",
		`{"id":".."}`:                 "is not valid",
		`{"id":""}`:                   "is not valid",
		`{"id":7}`:                    "must be text",
		strings.Repeat(`{"a":`, 99):   "nested more than 32",
		strings.Repeat(" ", 2<<20):    "the limit is",
	} {
		_, err := ParseSubscriber([]byte(document), "")
		assert.ErrorContains(t, err, want, setting.Shorten(document))
	}
}

func TestIDs(t *testing.T) {
	given, err := ParseSubscriber([]byte("\uFEFF"+`{"id":"com.acme.Température_2"}`), "")
	require.NoError(t, err)
	assert.Equal(t, "com.acme.Température_2", given.ID)

	given, err = ParseSubscriber([]byte(`{}`), "")
	require.NoError(t, err)
	assert.Regexp(t, `^[a-z0-9]{20}$`, given.ID)

	_, err = ParseSubscriber([]byte(`{"id":"a"}`), "b")
	require.ErrorContains(t, err, "cannot be changed")
	_, err = ParseConfiguration([]byte(`{}`), "")
	require.ErrorContains(t, err, "id: is required")
}

func TestAMBSSSpellings(t *testing.T) {
	const broker = `{"id":"broker","brokerConfig":null,"factory":{"id":"com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"},
		"brokerConnection":{"password":"pass-marker","username":"guest"},
		"subscribeTopic":{"consumerPrefetchCount":50,"autoAck":false,"queue":null},"declarePassive":true,"name":"orders"}`
	in := configured(t, broker, `{"id":"pgm","adeliaPoolName":"erp","adeliaPgm":{"objectFileName":"EAP1","parameters":["-v"],"customObjectMapper":"json"}}`)
	assert.JSONEq(t, strings.Replace(broker, "pass-marker", setting.Mask, 1), string(in.Configurations["broker"].Masked()))

	deduced := deduce(t, in, subscriber(`"$ref":["/configurations/pgm","/configurations/broker"]`, `"handler":{"adeliaPgm":{"javaPackage":"com.acme"}}`))
	assert.JSONEq(t, `{"id":"s","state":{"code":1},"config":{"$ref":["/configurations/pgm","/configurations/broker"],
		"factory":{"id":"com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"},"adeliaPoolName":"erp",
		"adeliaPgm":{"objectFileName":"EAP1","parameters":["-v"],"customObjectMapper":"json","javaPackage":"com.acme"},
		"brokerConfig":{"brokerConnection":{"password":"********","username":"guest"},
		"subscribeTopic":{"consumerPrefetchCount":50,"autoAck":false,"queue":{"name":"orders","declarePassive":true}}}}}`, read(t, deduced))
	assert.Equal(t, []Need{"factory:rabbitmq", "handler:program", "key:" + in.Keys.IDs()[0], "program:EAP1", "version:1"}, deduced.Needs)

	plan := load(t, deduced)
	assert.Equal(t, "json", plan.Decoder.Format)
	assert.Equal(t, 50, plan.Broker.Traits().Window)
	assert.Equal(t, 1, plan.Delivery.Concurrency)
	assert.Contains(t, fmt.Sprintf("%+v", plan.Handler), "AdeliaPoolName:erp")

	assert.Contains(t, deduced.Origins(in.Configurations), Origin{Path: "adeliaPgm.objectFileName", Value: json.RawMessage(`"EAP1"`), Configuration: "pgm"})
	assert.Contains(t, deduced.Origins(in.Configurations), Origin{Path: "adeliaPgm.javaPackage", Value: json.RawMessage(`"com.acme"`)})
}

func TestJavaFactoryIDs(t *testing.T) {
	for class, want := range map[string]string{
		"kafka.KafkaFactory": "kafka", "mqtt.v3.Factory": "mqtt3", "mqtt.MqttV5Factory": "mqtt5", "nats.jetstream.Factory": "jetstream",
		"nats.streaming.Factory": "stan", "redis.pubsub.Factory": "redis-pubsub", "other.Factory": "",
	} {
		factory, _ := FindFactory("com.hardis.adelia.ambss." + class)
		assert.Equal(t, want, factory.ID, class)
	}
}

func TestInvalidSubscribers(t *testing.T) {
	in := configured(t)
	replicated := func(parts ...string) string { return `{"replicas":2,` + subscriber(append(parts, logHandler)...)[1:] }
	for document, want := range map[string]string{
		`{"id":"s","replica":2}`:                                                                                            `replica: unknown field; did you mean "replicas"?; config: is required`,
		subscriber(logHandler):                                                                                              "config.factory.id: is required",
		subscriber(natsBroker):                                                                                              "config.handler: is required",
		subscriber(`"factory":{"id":"kafak"}`, logHandler):                                                                  `did you mean "kafka"?`,
		subscriber(natsBroker, `"handler":{"htp":{}}`):                                                                      `config.handler.htp: unknown kind of handler; did you mean "http"?`,
		subscriber(natsBroker, logHandler, `"adeliaPgm":{"objectFileName":"p"}`):                                            "it has log and program",
		subscriber(natsBroker, `"adeliaPgm":{"objectFileName":"p","parameters":1}`):                                         "config.adeliaPgm.parameters: must be a list",
		subscriber(natsBroker, `"adeliaPgm":{"objectFilename":"p"}`):                                                        `did you mean "objectFileName"?`,
		subscriber(natsBroker, logHandler, `"adeliaPgm":{"customObjectMapper":"bean"}`):                                     "config.adeliaPgm.customObjectMapper: must be one of",
		subscriber(natsBroker, logHandler, `"subscribeTopic":{"startFrom":"latest"}`):                                       "config.subscribeTopic.startFrom: unknown field",
		subscriber(natsBroker, logHandler, `"subscribeTopic":{"subjects":["other"]}`):                                       "config.subscribeTopic: is another spelling",
		subscriber(natsBroker, logHandler, `"delivery":{"filter":"json.a ==","key":"x"}`):                                   "config.delivery.key: line 1",
		subscriber(`"$ref":["/configurations/gone"]`):                                                                       `config.$ref[0]: there is no configuration "gone"`,
		subscriber(`"$ref":["gone"]`):                                                                                       "of the form /configurations/ID",
		subscriber(natsBroker, logHandler, `"delivery":{"onDatabaseLoss":"continue"}`):                                      "onDatabaseLoss: cannot be continue",
		subscriber(queueBroker, logHandler, `"delivery":{"onDatabaseLoss":"continue"}`):                                     "set delivery.ordering to none",
		subscriber(natsBroker, logHandler, `"delivery":{"retry":{"backoff":"2s","maxBackoff":"1s"}}`):                       "at least retry.backoff",
		replicated(`"factory":{"id":"redis-pubsub"},"subscribeTopic":{"channels":["c"]}`, `"delivery":{"ordering":"none"}`): "replicas: must be 1",
		replicated(queueBroker):                                                                                             "replicas: must be 1",
		replicated(kafkaBroker, `"delivery":{"key":"json.id"}`):                                                             "one delivery.key may span several",
		replicated(kafkaBroker, `"delivery":{"ordering":"strict"}`):                                                         "one call at a time",
	} {
		deduced, problems := try(t, in, document)
		assert.Nil(t, deduced)
		assert.ErrorContains(t, problems, want, document)
	}
	deduce(t, in, replicated(kafkaBroker, `"delivery":{"onDatabaseLoss":"continue"}`))
	deduce(t, in, replicated(queueBroker, `"delivery":{"ordering":"none","onDatabaseLoss":"continue"}`))
}

func TestInvalidConfigurations(t *testing.T) {
	for fields, want := range map[string]string{
		`"brokerConnection":{"pasword":"x"}`:                         `brokerConnection.pasword: unknown field; did you mean "password"?`,
		`"brokerConfig":{"subscribeTopic":{"queue":{"nam":"q"}}}`:    `did you mean "name"?`,
		`"factory":{"id":"nats"},"subscribeTopic":{"topics":["t"]}`:  "subscribeTopic.topics: unknown field",
		`"handler":{"publish":{"brokerConnection":{"pasword":"x"}}}`: `did you mean "password"?`,
		`"handler":{"http":{"headers":{"A":{"secret":"../../x"}}}}`:  "directly in the workers' --secrets-dir",
		`"delivery":{"concurrency":0}`:                               "must be at least 1",
		`"$ref":["/configurations/a"]`:                               "cannot reference another",
	} {
		given, err := ParseConfiguration([]byte(`{"id":"c",`+fields+`}`), "")
		require.NoError(t, err)
		_, problems := given.Accept(nil, keyring(t, 1))
		assert.ErrorContains(t, problems, want)
	}
}

func TestMerging(t *testing.T) {
	in := configured(t,
		`{"id":"a",`+natsBroker+`,"handler":{"http":{"url":"http://h","bearerToken":"t"}},"delivery":{"timeout":"1s","concurrency":2},
			"decoder":{"format":"avro","schema":{"type":"array","items":"int"}}}`,
		`{"id":"b","subscribeTopic":{"subjects":["b"]},"delivery":{"timeout":"2s"},"handler":{"http":{"bearerToken":{"secret":"token"}}}}`)
	const schema = `{"type":"record","name":"R","fields":[{"name":"f","type":["null","int"],"default":null}]}`
	deduced := deduce(t, in, subscriber(`"$ref":["/configurations/a","/configurations/b"]`, `"delivery":{"concurrency":null}`, `"decoder":{"schema":`+schema+`}`))
	assert.JSONEq(t, `{"factory":{"id":"nats"},"brokerConfig":{"subscribeTopic":{"subjects":["b"]}},"delivery":{"timeout":"2s","concurrency":2},
		"handler":{"http":{"url":"http://h","bearerToken":{"secret":"token"}}},"decoder":{"format":"avro","schema":`+schema+`}}`, string(deduced.Config))

	deduced = deduce(t, in, subscriber(`"$ref":"/configurations/a"`, logHandler))
	assert.Equal(t, "log", load(t, deduced).Kind.Name)
}

func TestLoadFillsInDelivery(t *testing.T) {
	in := configured(t)
	const sql = `"adeliaPoolName":"erp","handler":{"sql":{"statement":"select 1"}}`
	plan := load(t, deduce(t, in, subscriber(natsBroker, logHandler, `"delivery":{"retry":{"backoff":"5m"}}`)))
	assert.Nil(t, plan.Delivery.Batch)
	assert.Equal(t, 5*time.Minute, plan.Delivery.Retry.MaxBackoff.Std())

	plan = load(t, deduce(t, in, subscriber(natsBroker, `"handler":{"http":{"url":"http://h"}}`)))
	assert.Equal(t, DefaultConcurrency, plan.Delivery.Concurrency)

	plan = load(t, deduce(t, in, subscriber(natsBroker, sql, `"delivery":{"ordering":"strict"}`)))
	assert.Equal(t, "erp", plan.Handler.Traits().Pool)
	assert.Equal(t, 1, plan.Delivery.Concurrency)
	assert.Equal(t, &Batch{MaxMessages: plan.Handler.Traits().BatchMessages, MaxBytes: 1 << 20}, plan.Delivery.Batch)

	plan = load(t, deduce(t, in, subscriber(natsBroker, sql, `"delivery":{"batch":{"maxMessages":7}}`)))
	assert.Equal(t, 7, plan.Delivery.Batch.MaxMessages)
}

func TestLoadErrorCodes(t *testing.T) {
	for config, want := range map[string]int{
		`{"factory":{"id":"other"},` + logHandler + `}`:                                     drivers.CodeUnknownFactory,
		`{` + natsBroker + `,` + logHandler + `,"adeliaPgm":{"customObjectMapper":"bean"}}`: drivers.CodeUnknownMapper,
		`{` + natsBroker + `,` + logHandler + `,"brokerConnection":{"urls":1}}`:             drivers.CodeInvalidConnection,
		`{"factory":{"id":"nats"},` + logHandler + `}`:                                      drivers.CodeInvalidTopic,
	} {
		_, err := Load(json.RawMessage(config), Secrets{})
		code, fatal := drivers.Classify(err)
		assert.Equal(t, want, code, config)
		assert.True(t, fatal, config)
	}
}

func FuzzSubscriber(f *testing.F) {
	f.Add(subscriber(natsBroker, logHandler))
	f.Add(subscriber(`"$ref":"/configurations/a"`, `"name":"q","adeliaPgm":{"objectFileName":"p"},"brokerConnection":{"urls":["amqp://u:p@h",{"secret":"s"}]}`))
	f.Add(subscriber(kafkaBroker, `"handler":{"publish":{"factory":{"id":"nats"},"topic":"t","brokerConnection":{"token":{"sealed":"v1:00:AA"}}}}`))
	in := configured(f, `{"id":"a","factory":{"id":"rabbitmq"}}`)
	f.Fuzz(func(t *testing.T, document string) {
		given, err := ParseSubscriber([]byte(document), "")
		if err != nil {
			return
		}
		deduced, problems := given.Accept(in)
		require.NotEqual(t, deduced == nil, len(problems) == 0)
		if deduced != nil {
			_, err := Load(deduced.Config, Secrets{Keys: in.Keys})
			_, fatal := drivers.Classify(err)
			require.False(t, fatal, "an accepted subscriber does not load: %v", err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	in := configured(b)
	deduced := deduce(b, in, secretive)
	for b.Loop() {
		if _, err := Load(deduced.Config, Secrets{Keys: in.Keys}); err != nil {
			b.Fatal(err)
		}
	}
}
