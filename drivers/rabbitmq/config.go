// Package rabbitmq consumes from and publishes to RabbitMQ, over AMQP 0-9-1.
package rabbitmq

import (
	"encoding/json"
	"fmt"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// Factory is the broker "rabbitmq".
var Factory = drivers.Factory{
	ID:        "rabbitmq",
	Title:     "RabbitMQ",
	NewConfig: func() drivers.Config { return new(Config) },
	NewTarget: func() drivers.Target { return new(Target) },
	Capabilities: drivers.Capabilities{
		Keeps: true, Headers: true, RepeatedHeaders: true, BinaryHeaders: true, Lag: true, ConfirmedPublish: true,
	},
	ProgramCodes: drivers.ProgramCodes{CannotStart: -411, StartRefused: -412},
}

// AMBSS's error codes for RabbitMQ.
const (
	codeTLSKeys         = -401
	codeConnect         = -402
	codeOpenChannel     = -403
	codeFindQueue       = -404
	codeDeclareQueue    = -405
	codeConsume         = -406
	codePrefetch        = -407
	codeFindExchange    = -408
	codeDeclareExchange = -409
	codeBind            = -410
	codeCloseChannel    = -501
	codeCloseConnection = -502
	codeLost            = -503
	codeCancelled       = -504
)

// maxName is the length of AMQP's short string.
const maxName = 255

var schemes = drivers.Schemes{{Name: "amqp", Port: 5672, Path: true}, {Name: "amqps", Port: 5671, TLS: true, Path: true}}

// Config is brokerConfig.
type Config struct {
	Connection Connection `json:"brokerConnection" doc:"How to reach the broker."`
	Topic      Topic      `json:"subscribeTopic" required:"true" doc:"What to read."`
}

// Connection is brokerConnection.
type Connection struct {
	drivers.Connection
	VirtualHost string           `json:"virtualHost" doc:"Virtual host. Left out, the URL's path, or else /."`
	Heartbeat   setting.Duration `json:"heartbeat" default:"3s" min:"1s" max:"10m" doc:"The broker drops a frozen worker after two to three of these, and only then can another go on in order. subfleet leaves a silent node after two, and 6s at least."`
	NetTickTime setting.Duration `json:"netTickTime" since:"2" default:"1m" min:"1s" max:"1h" doc:"The cluster's net_ticktime, if it is not the usual one. To keep order, a subscriber whose node freezes waits a quarter longer than this, and 8s more."`
}

// Topic is subscribeTopic.
type Topic struct {
	Queue           Queue            `json:"queue" required:"true" doc:"The queue to read."`
	Exchange        *Exchange        `json:"exchange" doc:"An exchange to declare or check."`
	Bindings        []Binding        `json:"bindings" doc:"Bindings of the queue. With an exchange and none of these, one for the routing key #, which a direct exchange does not allow."`
	Prefetch        int              `json:"consumerPrefetchCount" min:"0" max:"65535" doc:"Most messages held unacknowledged. Left out or 0, it follows from delivery.concurrency."`
	AutoAck         bool             `json:"autoAck" doc:"Acknowledge each message before it is handled, so that a crash can lose it."`
	ConsumerTimeout setting.Duration `json:"consumerTimeout" default:"30m" min:"1s" doc:"The broker's consumer_timeout, if it is not the usual one. subfleet keeps it from running out on messages that wait."`
}

// Declaration is what queues and exchanges have in common.
type Declaration struct {
	Name       string    `json:"name" required:"true" doc:"Its name."`
	Passive    bool      `json:"declarePassive" doc:"Never create it; wait until it exists."`
	Durable    bool      `json:"durable" default:"true" doc:"Declare it to survive a restart of the broker."`
	AutoDelete bool      `json:"autoDelete" doc:"Declare it to be deleted once it is no longer used."`
	Arguments  Arguments `json:"arguments" doc:"Arguments to declare it with."`
}

// Queue is subscribeTopic.queue.
type Queue struct {
	Declaration
	Type string `json:"type" enum:"classic,quorum" doc:"Type to declare it as. Left out, the broker's default."`
}

// Exchange is subscribeTopic.exchange.
type Exchange struct {
	Declaration
	Type string `json:"type" doc:"Type to declare it as: direct, fanout, topic, headers or a plugin's. Left out, a missing one becomes topic."`
}

// Binding routes an exchange's messages to the queue.
type Binding struct {
	Exchange   string    `json:"exchange" doc:"The exchange. Left out, subscribeTopic.exchange."`
	RoutingKey string    `json:"routingKey" doc:"Routing key or pattern."`
	Arguments  Arguments `json:"arguments" doc:"Arguments of the binding, as a headers exchange needs."`
}

// Arguments is an AMQP table as JSON.
type Arguments map[string]json.RawMessage

// Check implements setting.Checker.
func (c *Connection) Check() setting.Problems {
	problems := c.CheckURLs(schemes)
	checkName(&problems, "virtualHost", c.VirtualHost)
	return problems
}

// Check implements setting.Checker.
func (t *Topic) Check() (problems setting.Problems) {
	problems.Nest("queue", t.Queue.check())
	switch kind := t.Queue.Arguments.table()[queueTypeArgument]; {
	case kind == "stream":
		problems.Add("queue.arguments", "a stream %s", streamsUnsupported)
	case kind != nil && t.Queue.Type != "" && kind != t.Queue.Type:
		problems.Add("queue.type", "differs from the argument %s", queueTypeArgument)
	}
	if t.Queue.Type == "quorum" && (!t.Queue.Durable || t.Queue.AutoDelete) {
		problems.Add("queue.type", "a quorum queue is always durable, and never autoDelete")
	}
	if t.Exchange != nil {
		problems.Nest("exchange", t.Exchange.check())
		checkName(&problems, "exchange.type", t.Exchange.Type)
	}
	for i, binding := range t.Bindings {
		path := fmt.Sprintf("bindings[%d].", i)
		if binding.Exchange == "" && t.Exchange == nil {
			problems.Add(path+"exchange", "is required, as subscribeTopic.exchange is not set")
		}
		checkName(&problems, path+"exchange", binding.Exchange)
		checkName(&problems, path+"routingKey", binding.RoutingKey)
	}
	for _, binding := range t.bindings() {
		if binding.hasWildcard() && t.exchangeOf(binding).Type == "direct" {
			problems.Add("bindings", wildcardOnDirect, binding.Exchange, binding.RoutingKey)
		}
	}
	return problems
}

func (d *Declaration) check() (problems setting.Problems) {
	checkName(&problems, "name", d.Name)
	for name := range d.Arguments {
		checkName(&problems, "arguments", name)
	}
	return problems
}

func checkName(problems *setting.Problems, path, name string) {
	if len(name) > maxName {
		problems.Add(path, "is longer than AMQP's %d bytes", maxName)
	}
}

// Traits implements drivers.Config.
func (c *Config) Traits() drivers.Traits {
	traits := drivers.Traits{Sharing: drivers.ByMessage, Window: c.Topic.Prefetch}
	switch queue := c.Topic.Queue; {
	case c.Topic.AutoAck:
		traits.Lossy = "autoAck acknowledges messages before they are handled"
	case queue.AutoDelete:
		traits.Lossy = "an autoDelete queue is removed with its messages whenever the subscriber stops or moves"
	case !queue.Durable:
		traits.Lossy = "a queue that is not durable is lost when the broker restarts"
	}
	return traits
}
