package des

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"subfleet/internal/setting"
	"subfleet/message/expression"
)

const (
	serializers     = "org.apache.kafka.common.serialization."
	sameBytesValues = "com.softwareag.va.des.factories.SerializedBytesValueFactory"
)

type subscription struct {
	EventTypeName string      `json:"eventTypeName" required:"true"`
	SourceURL     string      `json:"universalMessagingUrl" default:"bus:"`
	Kafka         kafka       `json:"kafkaConfiguration"`
	Transformer   transformer `json:"transformerConfiguration"`
}

type unsubscription struct {
	EventTypeName string `json:"eventTypeName" required:"true"`
}

type kafka struct {
	BootstrapServers string `json:"bootstrapServers" default:"localhost:19004"`
	Acks             string `json:"acks" default:"all" enum:"all,-1,1,0"`
	// Retries has no effect, since a failed write is always retried.
	Retries         int    `json:"retries" min:"0"`
	BatchSize       int    `json:"batchSize" default:"16384" min:"0" max:"67108864"`
	LingerMs        int    `json:"lingerMs" min:"0" max:"20000"`
	BufferMemory    int    `json:"bufferMemory" default:"33554432" min:"1024" max:"1073741824"`
	KeySerializer   string `json:"keySerializerClassName"`
	ValueSerializer string `json:"valueSerializerClassName"`
}

type transformer struct {
	Topic            string `json:"topic"`
	TopicFactory     string `json:"topicFactoryClassName"`
	Partition        *int32 `json:"partition" min:"0"`
	PartitionFactory string `json:"partitionFactoryClassName"`
	TimestampField   string `json:"timestampField"`
	TimestampFactory string `json:"timestampFactoryClassName"`
	KeyField         string `json:"keyField"`
	KeyFactory       string `json:"keyFactoryClassName"`
	ValueFactory     string `json:"valueFactoryClassName"`
}

// Check implements setting.Checker.
func (k *kafka) Check() (problems setting.Problems) {
	for i, class := range []string{k.KeySerializer, k.ValueSerializer} {
		if class != "" && class != serializers+"StringSerializer" && class != serializers+"ByteArraySerializer" {
			problems.Add([]string{"keySerializerClassName", "valueSerializerClassName"}[i],
				"must be %[1]sStringSerializer or %[1]sByteArraySerializer, since no Java is run", serializers)
		}
	}
	return problems
}

var (
	javaClass = regexp.MustCompile(`^(\w+\.)+[A-Z][\w$]*$`)
	// kafkaTopic is what Kafka takes as a name.
	kafkaTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

// Check implements setting.Checker.
func (t *transformer) Check() (problems setting.Problems) {
	for _, rule := range []struct {
		name, other string
		otherGiven  bool
		text        string
		gives       expression.Type
	}{
		{"topicFactoryClassName", "topic", t.Topic != "", t.TopicFactory, expression.Key},
		{"partitionFactoryClassName", "partition", t.Partition != nil, t.PartitionFactory, expression.Int},
		{"timestampFactoryClassName", "timestampField", t.TimestampField != "", t.TimestampFactory, expression.Time},
		{"keyFactoryClassName", "keyField", t.KeyField != "", t.KeyFactory, expression.Key},
		{"valueFactoryClassName", "", false, t.value(), expression.Any},
	} {
		if rule.text == "" {
			continue
		}
		switch _, err := expression.Compile(rule.text, rule.gives); {
		case rule.otherGiven:
			problems.Add(rule.name, "cannot be given with %s", rule.other)
		case err != nil && javaClass.MatchString(rule.text):
			problems.Add(rule.name, "names a Java class, and no Java is run; give a CEL expression such as json.customer.id")
		case err != nil:
			problems.Add(rule.name, "%s", err)
		}
	}
	return problems
}

func (t *transformer) value() string {
	if t.ValueFactory == sameBytesValues {
		return ""
	}
	return t.ValueFactory
}

// Check implements setting.Checker.
func (s *subscription) Check() (problems setting.Problems) {
	if _, _, err := s.source(); err != nil {
		problems.Add("universalMessagingUrl", "%s", err)
	}
	if topic := cmp.Or(s.Transformer.Topic, s.EventTypeName); s.Transformer.TopicFactory == "" && !kafkaTopic.MatchString(topic) {
		problems.Add("transformerConfiguration.topic", "Kafka does not take %q as a topic; give 1 to 249 letters, digits, dots, dashes and underscores", setting.Shorten(topic))
	}
	return problems
}

// usualFactories says which broker a URL's scheme stands for.
var usualFactories = map[string]string{
	"kafka": "kafka", "kafkas": "kafka", "amqp": "rabbitmq", "amqps": "rabbitmq", "nats": "nats",
	"mqtt": "mqtt3", "mqtts": "mqtt3", "redis": "redis-streams", "rediss": "redis-streams",
}

const sourceForms = "bus:, or a URL that begins with kafka://, amqp://, nats://, mqtt://, redis:// or, " +
	"to choose the factory, such as jetstream+nats://"

// source never quotes the URL, which may hold a password.
func (s *subscription) source() (factory string, brokerConfig object, err error) {
	name := s.EventTypeName
	if s.SourceURL == "bus:" || s.SourceURL == "bus://" {
		return "bus", object{"subscribeTopic": object{"topics": []string{name}}}, nil
	}
	scheme, rest, _ := strings.Cut(s.SourceURL, "://")
	factory, scheme, chosen := strings.Cut(strings.ToLower(scheme), "+")
	if !chosen {
		factory, scheme = usualFactories[factory], factory
	}
	if strings.HasPrefix(scheme, "nsp") || strings.HasPrefix(scheme, "nhp") {
		return "", nil, errors.New("Universal Messaging's own protocol is proprietary, and is not spoken; give " + sourceForms)
	}
	topic := map[string]object{
		"kafka": {"topics": []string{name}}, "mqtt3": {"topics": []string{name}}, "mqtt5": {"topics": []string{name}},
		"rabbitmq": {"queue": object{"name": name}}, "nats": {"subjects": []string{name}}, "jetstream": {"stream": name},
		"stan": {"channel": name}, "redis-streams": {"streams": []string{name}}, "redis-pubsub": {"channels": []string{name}},
	}[factory]
	if topic == nil {
		return "", nil, errors.New("must be " + sourceForms)
	}
	connection := object{}
	if factory == "stan" {
		if rest, connection["clusterId"], chosen = strings.Cut(rest, "/"); !chosen {
			return "", nil, errors.New("must end with the cluster's id, as in stan+nats://host:4222/test-cluster")
		}
	}
	connection["urls"] = []string{scheme + "://" + rest}
	return factory, object{"brokerConnection": connection, "subscribeTopic": topic}, nil
}

func (s *subscription) config() object {
	factory, brokerConfig, _ := s.source() // Check has passed.
	t, k := s.Transformer, s.Kafka
	publish := object{
		"factory": object{"id": "kafka"},
		"brokerConnection": object{"urls": kafkaURLs(k.BootstrapServers), "producer": object{
			"acks": strings.Replace(k.Acks, "-1", "all", 1), "batchSize": k.BatchSize, "linger": fmt.Sprint(k.LingerMs, "ms"), "bufferMemory": k.BufferMemory,
		}},
		// null gives no key, and the time of sending.
		"key":       cmp.Or(t.KeyFactory, field(t.KeyField), "null"),
		"timestamp": cmp.Or(t.TimestampFactory, field(t.TimestampField), "null"),
	}
	optional := map[string]string{"topicExpression": t.TopicFactory, "partition": t.PartitionFactory, "body": t.value()}
	if t.TopicFactory == "" {
		optional["topic"] = cmp.Or(t.Topic, s.EventTypeName)
	}
	if t.Partition != nil {
		optional["partition"] = strconv.Itoa(int(*t.Partition))
	}
	for name, value := range optional {
		if value != "" {
			publish[name] = value
		}
	}
	return object{"factory": object{"id": factory}, "brokerConfig": brokerConfig, "handler": object{"publish": publish}}
}

// field is the expression for one of an event's fields.
func field(name string) string {
	if name == "" {
		return ""
	}
	return "json[" + strconv.Quote(name) + "]"
}

func kafkaURLs(servers string) (urls []string) {
	for server := range strings.SplitSeq(servers, ",") {
		server = strings.TrimPrefix(strings.TrimSpace(server), "PLAINTEXT://")
		if !strings.Contains(server, "://") {
			server = "kafka://" + server
		}
		urls = append(urls, server)
	}
	return urls
}
