package rabbitmq_test

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/drivers/rabbitmq"
	"subfleet/message"
	"subfleet/test/servers"
)

func scene(t *testing.T, arguments amqp.Table) (*drivertest.Scene, *amqp.Channel) {
	t.Parallel()
	return harness(nil, arguments).Scene(t, drivertest.Plain), admin(t, servers.RabbitMQ(t))
}

func TestAMBSSSampleFits(t *testing.T) {
	config := rabbitmq.Factory.NewConfig()
	require.NoError(t, drivertest.Decode(object{
		"brokerConnection": object{"username": "guest", "password": "guest"},
		"subscribeTopic": object{
			"consumerPrefetchCount": 1000, "autoAck": false,
			"queue": object{"declarePassive": true, "name": "order_event_queue"},
		},
	}, config))
	assert.Equal(t, drivers.Traits{Sharing: drivers.ByMessage, Window: 1000}, config.Traits())
}

func TestInvalidSettings(t *testing.T) {
	for path, topic := range map[string]object{
		"queue.name":            {"queue": object{"name": strings.Repeat("q", 256)}},
		"queue.arguments":       {"queue": object{"name": "q", "arguments": object{"x-queue-type": "stream"}}},
		"queue.type":            {"queue": object{"name": "q", "type": "quorum", "autoDelete": true}},
		"bindings[0].exchange":  {"queue": object{"name": "q"}, "bindings": []object{{"routingKey": "k"}}},
		"consumerPrefetchCount": {"queue": object{"name": "q"}, "consumerPrefetchCount": 65536},
	} {
		err := drivertest.Decode(object{"subscribeTopic": topic}, rabbitmq.Factory.NewConfig())
		assert.ErrorContains(t, err, "subscribeTopic."+path+":")
	}
}

func TestDeclaresAndBinds(t *testing.T) {
	s, channel := scene(t, nil)
	queue, exchange := s.Name+"q", s.Name+"x"
	s.SubscribeTopic = object{
		"queue":    object{"name": queue, "type": "quorum", "arguments": object{"x-max-length": 1000}},
		"exchange": object{"name": exchange, "type": "direct", "durable": false, "arguments": object{"alternate-exchange": "amq.fanout"}},
		"bindings": []object{{"routingKey": "wanted"}, {"exchange": "amq.headers", "arguments": object{"for": s.Name}}},
	}
	position, err := s.Worker().Probe()
	require.NoError(t, err)
	assert.Contains(t, position, "will be created")
	r := s.Subscribe()

	// Declaring again succeeds only with equal properties.
	_, err = channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-max-length": 1000})
	require.NoError(t, err)
	require.NoError(t, channel.ExchangeDeclare(exchange, "direct", false, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
	publish := func(exchange, key, body string, headers amqp.Table) {
		require.NoError(t, channel.Publish(exchange, key, false, false, amqp.Publishing{Body: []byte(body), Headers: headers}))
	}
	publish(exchange, "other", "no", nil)
	publish(exchange, "wanted", "0", nil)
	publish("amq.headers", "", "no", amqp.Table{"for": "others"})
	publish("amq.headers", "", "1", amqp.Table{"for": s.Name})
	assert.Equal(t, "wanted", r.Expect(0, 2)[0].Topic)
}

func TestExchangeAloneBindsEverythingAndTakesPublishing(t *testing.T) {
	s, _ := scene(t, nil)
	s.SubscribeTopic["exchange"] = object{"name": s.Name}
	r := s.Subscribe()
	w := s.Worker()
	w.Connection["exchange"] = s.Name
	publisher, err := w.Connect()
	require.NoError(t, err)
	defer publisher.Close()
	errs := make([]error, 1)
	publisher.Publish(t.Context(), []drivers.Outgoing{{Message: message.Message{Topic: "any.key"}}}, errs)
	require.NoError(t, errs[0])
	msg := r.Take(1)[0]
	assert.Equal(t, "any.key", msg.Topic)
	assert.Equal(t, []string{s.Name}, drivertest.HeaderValues(msg)["amqp-exchange"])
}

func TestErrorCodes(t *testing.T) {
	s, _ := scene(t, nil)
	queue := object{"name": s.Name}
	for code, topic := range map[int]object{
		-404: {"queue": object{"name": "missing", "declarePassive": true}},
		-405: {"queue": object{"name": s.Name, "type": "quorum"}},
		-408: {"queue": queue, "exchange": object{"name": "missing", "declarePassive": true}},
		-409: {"queue": queue, "exchange": object{"name": "amq.topic", "type": "fanout"}},
		-410: {"queue": queue, "bindings": []object{{"exchange": "missing"}}},
	} {
		s.SubscribeTopic = topic
		_, err := s.Worker().TrySubscribe()
		drivertest.RequireRetried(t, err, code, "Reason")
	}
	w := s.Worker()
	w.Connection["tls"] = object{"cert": servers.TLS(t).ClientCert.Text, "key": "not a key"}
	_, err := w.TrySubscribe()
	drivertest.RequireRetried(t, err, -401, "tls.key")
}

func TestVirtualHost(t *testing.T) {
	s, _ := scene(t, nil)
	named := s.Worker()
	named.Connection["virtualHost"] = servers.RabbitMQVirtualHost
	position, err := named.Probe()
	require.NoError(t, err)
	assert.Contains(t, position, "will be created")
	named.Subscribe()

	inURL := s.Worker()
	inURL.Connection["urls"] = []string{servers.RabbitMQ(t).URL + "/" + url.PathEscape(servers.RabbitMQVirtualHost)}
	position, err = inURL.Probe()
	require.NoError(t, err)
	assert.Contains(t, position, "1 consumers")
}

func TestPrefetchCount(t *testing.T) {
	s, channel := scene(t, nil)
	s.SubscribeTopic["consumerPrefetchCount"] = 3
	s.Send(0, 10)
	r := s.Subscribe()
	r.Expect(0, 3)
	assert.Equal(t, 3, r.Consumer.(drivers.Windowed).Window())
	state, err := channel.QueueDeclarePassive(s.Name, true, false, false, false, nil)
	require.NoError(t, err)
	assert.Equal(t, 7, state.Messages)
}

func TestAutoAckLosesOnlyWhatWasReceived(t *testing.T) {
	s, _ := scene(t, nil)
	s.SubscribeTopic["autoAck"] = true
	assert.NotEmpty(t, s.Worker().Config().Traits().Lossy)
	s.Send(0, 10)
	r := s.Subscribe()
	r.Ack(r.Expect(0, 2))
	r.Expect(2, 4)
	r.Close(drivers.Leaving)
	s.Subscribe().Expect(4, 10)
}

func TestAutoDelete(t *testing.T) {
	s, _ := scene(t, nil)
	s.SubscribeTopic["queue"] = object{"name": s.Name + "q", "autoDelete": true}
	assert.NotEmpty(t, s.Worker().Config().Traits().Lossy)
	s.Subscribe().Close(drivers.Leaving)
	s.Eventually(func(t *assert.CollectT) {
		position, _ := s.Worker().Probe()
		assert.Contains(t, position, "will be created")
	})
}

func TestFedByAMQPPublish(t *testing.T) {
	s, _ := scene(t, nil)
	r := s.Subscribe()
	output, err := exec.CommandContext(t.Context(), servers.Program(t, "amqp-publish"), "--server", servers.RabbitMQ(t).Addr,
		"--username", servers.Username, "--password", servers.Password,
		"-r", s.Name, "-C", "text/plain", "-t", "answers", "-H", "colour: red", "-b", "hello").CombinedOutput()
	require.NoError(t, err, "%s", output)
	msg := r.Take(1)[0]
	assert.Equal(t, "hello", string(msg.Body))
	assert.Equal(t, "text/plain", msg.ContentType)
	assert.Equal(t, map[string][]string{"colour": {"red"}, "amqp-reply-to": {"answers"}}, drivertest.HeaderValues(msg))
}

func TestPropertiesAndTypedHeadersSurviveForwarding(t *testing.T) {
	s, channel := scene(t, nil)
	r := s.Subscribe()
	at := time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC)
	require.NoError(t, channel.Publish("", s.Name, false, false, amqp.Publishing{
		MessageId: "m1", Timestamp: at, CorrelationId: "c", ContentEncoding: "gzip", Type: "t", AppId: "a", Priority: 4,
		Headers: amqp.Table{"n": int64(9007199254740993), "at": at, "table": amqp.Table{"ok": true}, "list": []any{"a", "b"}},
	}))
	first := r.Take(1)[0]
	s.Publish(first)
	for _, msg := range []message.Message{first, r.Take(1)[0]} {
		assert.Equal(t, "m1", msg.ID)
		assert.True(t, at.Equal(msg.Time))
		assert.Equal(t, map[string][]string{
			"n": {"9007199254740993"}, "at": {"2026-01-31T08:00:00Z"}, "table": {`{"ok":true}`}, "list": {"a", "b"},
			"amqp-correlation-id": {"c"}, "amqp-content-encoding": {"gzip"}, "amqp-type": {"t"}, "amqp-app-id": {"a"}, "amqp-priority": {"4"},
		}, drivertest.HeaderValues(msg))
	}
}
