package spec

import (
	"regexp"

	"subfleet/drivers"
	brokers "subfleet/drivers/registry"
)

// ClassName matches the names of AMBSS's Java factory classes for one broker.
type ClassName struct {
	// Pattern ignores case, and means the same in JavaScript, where the console uses it.
	Pattern string `json:"pattern"`
	Broker  string `json:"broker"`

	compiled *regexp.Regexp
}

// ClassNames are tried in order. AMBSS publishes only RabbitMQ's class, so the
// others go by the words in a name.
var ClassNames = []ClassName{
	className("rabbitmq", "rabbitmq"),
	className("kafka", "kafka"),
	className("jetstream", "jetstream"),
	className("stan", `nats.*streaming|streaming.*nats|\bstan`),
	className("nats", "nats"),
	className("mqtt5", "mqtt.*5|5.*mqtt"),
	className("mqtt3", "mqtt"),
	className("redis-streams", "redis.*stream|stream.*redis"),
	className("redis-pubsub", "redis"),
}

func className(broker, words string) ClassName {
	pattern := `^com\.hardis\.adelia\.ambss\..*(` + words + `)`
	return ClassName{Pattern: pattern, Broker: broker, compiled: regexp.MustCompile("(?i)" + pattern)}
}

// FindFactory returns the broker that a factory.id names, in either spelling.
func FindFactory(id string) (drivers.Factory, bool) {
	if factory, known := brokers.Find(id); known {
		return factory, true
	}
	for _, class := range ClassNames {
		if class.compiled.MatchString(id) {
			return brokers.Find(class.Broker)
		}
	}
	return drivers.Factory{}, false
}
