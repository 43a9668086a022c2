// Package redis is the driver for Redis streams and Redis Pub/Sub.
package redis

import (
	"errors"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// AMBSS error codes.
const (
	codeConnect   = -403
	codeSubscribe = -404
	codeLost      = -503
	codeCommand   = -504
)

var programCodes = drivers.ProgramCodes{CannotStart: -405, StartRefused: -406}

// Streams describes Redis streams, read through a consumer group.
var Streams = drivers.Factory{
	ID:        "redis-streams",
	Title:     "Redis streams",
	NewConfig: func() drivers.Config { return &StreamsConfig{} },
	NewTarget: func() drivers.Target { return &StreamsTarget{} },
	Capabilities: drivers.Capabilities{
		Keeps: true, Headers: true, RepeatedHeaders: true, BinaryHeaders: true,
		StableIDs: true, StartFrom: true, Lag: true, Seek: true, ConfirmedPublish: true,
	},
	ProgramCodes: programCodes,
}

// PubSub describes Redis Pub/Sub.
var PubSub = drivers.Factory{
	ID:           "redis-pubsub",
	Title:        "Redis Pub/Sub",
	NewConfig:    func() drivers.Config { return &PubSubConfig{} },
	NewTarget:    func() drivers.Target { return &PubSubTarget{} },
	ProgramCodes: programCodes,
}

// answered reports whether err is the server's answer, and not a failure to get one.
func answered(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// failure gives its code to an error of a subscription that is running.
func failure(doing string, err error) error {
	if answered(err) {
		return drivers.Errorf(codeCommand, "%s: %w", doing, err)
	}
	return drivers.Errorf(codeLost, "%s: lost the connection: %w", doing, err)
}
