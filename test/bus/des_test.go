package bus

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// kafkaTopic is a new topic of three partitions.
type kafkaTopic struct {
	t             *testing.T
	name, address string
	client        *kgo.Client
}

func newKafkaTopic(t *testing.T) kafkaTopic {
	topic := kafkaTopic{t: t, name: servers.Name("com.example.Event"), address: servers.Kafka(t).OpenAddr}
	var err error
	topic.client, err = kgo.NewClient(kgo.SeedBrokers(topic.address), kgo.ConsumeTopics(topic.name), kgo.DefaultProduceTopic(topic.name),
		kgo.MetadataMinAge(100*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(topic.client.Close)
	_, err = kadm.NewClient(topic.client).CreateTopic(t.Context(), 3, 1, nil, topic.name)
	require.NoError(t, err)
	return topic
}

func (k kafkaTopic) next() *kgo.Record {
	ctx, cancel := context.WithTimeout(k.t.Context(), fleet.Patience)
	defer cancel()
	for {
		records := k.client.PollRecords(ctx, 1).Records()
		require.NoError(k.t, ctx.Err())
		if len(records) > 0 {
			return records[0]
		}
	}
}

func (k kafkaTopic) produce(millis int64, key, value string) {
	record := &kgo.Record{Key: []byte(key), Value: []byte(value), Timestamp: time.UnixMilli(millis)}
	require.NoError(k.t, k.client.ProduceSync(k.t.Context(), record).FirstErr())
}

func TestDESForwardsToKafka(t *testing.T) {
	s := newScene(t, noAuth)
	plain, other := newKafkaTopic(t), newKafkaTopic(t)
	s.addWorker("w")
	subscribe := func(event, more string) {
		s.do("POST /des/subscribe", fmt.Sprintf(`{"eventTypeName": %q, "kafkaConfiguration": {"bootstrapServers": %q}%s}`, event, plain.address, more)).equals(200, `{}`)
	}
	const event = `{"id": 7, "at": "2031-01-02T03:04:05Z", "order": {"total": 1.50}}`
	publish := func(topic string) { s.do("POST bus/topics/"+topic+"/messages?key=own", event).is(200) }

	subscribe(plain.name, "")
	subscribe(plain.name, "")
	publish(plain.name)
	record := plain.next()
	assert.Equal(t, event, string(record.Value))
	assert.Nil(t, record.Key)
	assert.WithinDuration(t, time.Now(), record.Timestamp, time.Hour)
	publish(plain.name)
	assert.NotEqual(t, record.Partition, plain.next().Partition, "with no key, partitions take turns")

	past := time.Now().Add(-2 * time.Hour).UnixMilli()
	subscribe("{urn:x}Fields", fmt.Sprintf(`, "transformerConfiguration": {"topic": %q, "partition": 2, "keyField": "id", "timestampField": "at"}`, other.name))
	s.do("POST bus/topics/{urn:x}Fields/messages", fmt.Sprintf(`{"id": 7, "at": %d}`, past)).is(200)
	record = other.next()
	assert.Equal(t, []any{"7", int32(2), past}, []any{string(record.Key), record.Partition, record.Timestamp.UnixMilli()})

	subscribe("factories", fmt.Sprintf(`, "transformerConfiguration": {
		"topicFactoryClassName": "'%s'", "partitionFactoryClassName": "json.id %% 3", "keyFactoryClassName": "'k' + string(json.id)",
		"timestampFactoryClassName": "json.id * 1000 + %d", "valueFactoryClassName": "json.order"}`, other.name, past))
	publish("factories")
	record = other.next()
	assert.Equal(t, []any{"k7", int32(1), past + 7000, `{"total": 1.50}`}, []any{string(record.Key), record.Partition, record.Timestamp.UnixMilli(), string(record.Value)})

	source := newKafkaTopic(t)
	subscribe(source.name, fmt.Sprintf(`, "universalMessagingUrl": "kafka://%s", "transformerConfiguration": {"topic": %q}`, source.address, other.name))
	source.produce(past, "", "from another broker")
	assert.Equal(t, "from another broker", string(other.next().Value))

	unsubscription := fmt.Sprintf(`{"eventTypeName": %q}`, plain.name)
	s.do("POST /des/unsubscribe", unsubscription).equals(200, `{}`)
	s.do("POST /des/unsubscribe", unsubscription).is(404)
	s.do("POST bus/topics/"+plain.name+"/messages", event).is(404)
}

func TestDESDefaultsAndRefusals(t *testing.T) {
	s := newScene(t)
	s.loadComponents("http://127.0.0.1:1")
	s.nobody().do("POST /des/subscribe", `{"eventTypeName": "e"}`).is(401)
	s.as("user").do("POST /des/subscribe", `{"eventTypeName": "e"}`).is(403)
	s.as("admin").do("POST /des/subscribe", `{"eventTypeName": "e"}`).equals(200, `{}`)
	short := s.do("GET subscribers/des:e").is(200, "kafka://localhost:19004", `"acks":"all"`, `"batchSize":16384`, `"topic":"e"`).body
	spelledOut := func(acks string) string {
		return `{"kafkaConfiguration": {
			"bootstrapServers": "localhost:19004", "acks": "` + acks + `", "retries": 0, "batchSize": 16384, "lingerMs": 0, "bufferMemory": 33554432,
			"keySerializerClassName": "org.apache.kafka.common.serialization.StringSerializer",
			"valueSerializerClassName": "org.apache.kafka.common.serialization.ByteArraySerializer"},
		"transformerConfiguration": {"topic": "e", "valueFactoryClassName": "com.softwareag.va.des.factories.SerializedBytesValueFactory"},
		"universalMessagingUrl": "bus:", "eventTypeName": "e"}`
	}
	s.do("POST /des/subscribe", spelledOut("all")).equals(200, `{}`)
	s.do("GET subscribers/des:e").equals(200, short)
	s.do("POST /des/subscribe", spelledOut("1")).equals(200, `{}`)
	s.do("GET subscribers/des:e").is(200, `"acks":"1"`)

	for url, factory := range map[string]string{
		"amqp://u:marker@127.0.0.1:1": "rabbitmq", "nats://127.0.0.1:1": "nats", "jetstream+nats://127.0.0.1:1": "jetstream",
		"stan+nats://127.0.0.1:1/c": "stan", "mqtt://127.0.0.1:1": "mqtt3", "mqtt5+mqtt://127.0.0.1:1": "mqtt5",
		"redis://127.0.0.1:1": "redis-streams", "redis-pubsub+redis://127.0.0.1:1": "redis-pubsub",
	} {
		s.do("POST /des/subscribe", fmt.Sprintf(`{"eventTypeName": "e", "universalMessagingUrl": %q}`, url)).is(200)
		assert.NotContains(t, s.do("GET subscribers/des:e").is(200, `"id":"`+factory+`"`).body, "marker")
	}
	for more, cause := range map[string]string{
		`"universalMessagingUrl": "nsp://localhost:9000"`:                                       "proprietary, and is not spoken; give bus:",
		`"universalMessagingUrl": "ftp://h"`:                                                    "kafka://",
		`"kafkaConfiguration": {"acks": "2"}`:                                                   "acks",
		`"kafkaConfiguration": {"keySerializerClassName": "com.example.Own"}`:                   "no Java",
		`"transformerConfiguration": {"topic": "a b"}`:                                          "does not take",
		`"transformerConfiguration": {"topic": "t", "topicFactoryClassName": "topic"}`:          "cannot be given with topic",
		`"transformerConfiguration": {"partition": 0, "partitionFactoryClassName": "1"}`:        "cannot be given with partition",
		`"transformerConfiguration": {"keyField": "k", "keyFactoryClassName": "key"}`:           "cannot be given with keyField",
		`"transformerConfiguration": {"timestampField": "t", "timestampFactoryClassName": "1"}`: "cannot be given with timestampField",
		`"transformerConfiguration": {"keyFactoryClassName": "com.example.Keys"}`:               "names a Java class",
		`"transformer": {}`: "unknown",
	} {
		s.do("POST /des/subscribe", `{"eventTypeName": "refused", `+more+`}`).is(400, cause)
	}
	s.do("POST /des/subscribe", `{}`).is(400, "eventTypeName: is required")
	s.do("POST /des/deploy", `{"messageType": "refused"}`).is(400, "windowSize")
	s.do("POST /des/deploy", `{"messageType": "e", "windowSize": 60000}`).equals(200, `{}`)
	s.do("GET subscribers/des-source:e").is(200, "kafka://127.0.0.1:19004", `"topics":["e"]`)
	assert.Len(t, decode[[]object](s.do("GET subscribers").is(200)), 2)
	s.do("POST subscribers", `{"config": {"factory": {"id": "bus"}, "subscribeTopic": {"topics": ["t"]}, "handler": {"window": {"size": "1m"}}}}`).
		is(400, "needs the factory kafka")
}

func TestDESWindowsCountEachEventOnce(t *testing.T) {
	s := newScene(t, noAuth)
	topic := newKafkaTopic(t)
	s.addWorker("w")
	minute := time.Now().Add(-time.Hour).Truncate(time.Minute).UnixMilli()
	for i, event := range []string{`{"v": 0.1, "s": "x", "in": {"n": 9007199254740993}}`, `{"v": 0.2, "huge": 1e999}`, `{"v": -4, "tiny": 1e-99999}`, "not JSON"} {
		topic.produce(minute+int64(i)*19_999, fmt.Sprint(i), event)
	}
	topic.produce(minute+60_000, "", `{"v": 5}`)
	s.do("POST /des/deploy", fmt.Sprintf(`{"zookeeperInstances": "127.0.0.1:19003", "brokerInstances": %q, "topicName": %q,
		"repositoryRoot": "../types", "messageType": "event", "windowSize": 60000}`, topic.address, topic.name)).equals(200, `{}`)
	awaitCounts := func(want string) {
		fleet.Eventually(t, "the counts "+want, func() bool {
			return want == value[string](s, `SELECT coalesce(string_agg(count::text, ' ' ORDER BY starts_at), '') FROM reporting.windows`)
		})
	}
	awaitCounts("4 1")

	s.do("POST subscribers/des-source:event/seek", `{"position": "earliest"}`)
	topic.produce(minute+60_001, "", `{"v": 6}`)
	fleet.Eventually(t, "the replay", func() bool { return s.state("des-source:event").Delivered >= 11 })
	awaitCounts("4 2")
	assert.Equal(t, []string{
		"0 in.n 1 9007199254740993 9007199254740993 9007199254740993", "0 tiny 1 0 0 0", "0 v 3 -4 0.2 -3.7", "60 v 2 5 6 11",
	}, value[[]string](s, `
		SELECT array_agg(concat_ws(' ', extract(epoch FROM starts_at - $1)::integer, field, count, min, max, sum) ORDER BY starts_at, field)
		FROM reporting.window_fields WHERE subscriber_id = 'des-source:event' AND ends_at = starts_at + interval '1 minute'`, time.UnixMilli(minute)))
	s.do("POST /des/undeploy", `{"messageType": "event"}`).equals(200, `{}`)
	s.do("GET subscribers").equals(200, `[]`)
}
