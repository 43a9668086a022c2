// Package registry lists the brokers that subfleet speaks.
package registry

import (
	"subfleet/drivers"
	"subfleet/drivers/bus"
	"subfleet/drivers/jetstream"
	"subfleet/drivers/kafka"
	"subfleet/drivers/mqtt"
	"subfleet/drivers/nats"
	"subfleet/drivers/rabbitmq"
	"subfleet/drivers/redis"
	"subfleet/drivers/stan"
)

// All holds every broker, in the order of the docs.
var All = []drivers.Factory{
	kafka.Factory,
	rabbitmq.Factory,
	jetstream.Factory,
	nats.Factory,
	stan.Factory,
	mqtt.Factory5,
	mqtt.Factory3,
	redis.Streams,
	redis.PubSub,
	bus.Factory,
}

// Find returns the broker with the given factory id.
func Find(id string) (drivers.Factory, bool) {
	for _, factory := range All {
		if factory.ID == id {
			return factory, true
		}
	}
	return drivers.Factory{}, false
}
