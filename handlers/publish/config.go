// Package publish forwards messages to a broker.
package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"subfleet/drivers"
	"subfleet/drivers/registry"
	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/expression"
)

// Kind is the publish handler.
var Kind = handlers.Kind{Name: "publish", Title: "Publish", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.publish.
type Config struct {
	Factory Factory `json:"factory" required:"true" doc:"The kind of broker to publish to."`
	// BrokerConnection has the shape of the factory's Target. Package spec
	// knows that, and finds the secrets in it.
	BrokerConnection  json.RawMessage           `json:"brokerConnection" doc:"That broker's connection settings, as for a subscriber."`
	Topic             string                    `json:"topic" doc:"The topic, subject, routing key, channel or stream, as plain text."`
	TopicExpression   string                    `json:"topicExpression" doc:"CEL expression for the topic, in place of topic."`
	Key               string                    `json:"key" doc:"CEL expression for the key. Left out, the message's own, or else its ordering key."`
	Partition         string                    `json:"partition" doc:"CEL expression for the Kafka partition. Left out or null, the key decides."`
	Timestamp         string                    `json:"timestamp" doc:"CEL expression for the time: a timestamp, RFC 3339 text or milliseconds since 1970. Left out or null, the time of forwarding."`
	Headers           map[string]setting.Secret `json:"headers" since:"2" doc:"Headers to set on every message."`
	HeaderExpressions map[string]string         `json:"headerExpressions" since:"2" private:"true" doc:"Headers to set, each with a CEL expression for its value. Null removes one."`
	Body              string                    `json:"body" doc:"CEL expression for the body: text or bytes as they are, a map or list as JSON. Left out, the payload."`
	OriginalBody      bool                      `json:"originalBody" doc:"Send the body as it came, even if the subscriber has a decoder."`
}

// Factory names a kind of broker.
type Factory struct {
	ID string `json:"id" required:"true" address:"true" doc:"The broker's id, such as kafka."`
}

// Traits implements handlers.Config. A batch waits for its confirmations once.
func (*Config) Traits() handlers.Traits { return handlers.Traits{Concurrency: 16, BatchMessages: 250} }

// Since implements setting.Versioned.
func (c *Config) Since() int {
	return expression.Since(c.TopicExpression, c.Key, c.Partition, c.Timestamp, c.Body)
}

// Check implements setting.Checker.
func (c *Config) Check() setting.Problems {
	_, problems := c.target()
	_, faults := c.mapping()
	return append(problems, faults...)
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	h := &handler{env: env}
	if err := h.Renew(c); err != nil {
		return nil, fmt.Errorf("in handler.publish: %w", err)
	}
	return h, nil
}

// Probe implements handlers.Prober. It connects, and publishes nothing.
func (c *Config) Probe(ctx context.Context, env handlers.Env) error {
	target, problems := c.target()
	if len(problems) > 0 {
		return problems
	}
	publisher, err := target.Connect(ctx, env.Env)
	if err != nil {
		return err
	}
	return publisher.Close()
}

func (c *Config) target() (target drivers.Target, problems setting.Problems) {
	factory, known := registry.Find(c.Factory.ID)
	if !known || factory.NewTarget == nil {
		var ids []string
		for _, factory := range registry.All {
			if factory.NewTarget != nil {
				ids = append(ids, factory.ID)
			}
		}
		problems.Add("factory.id", "%s", setting.Unknown("factory "+strconv.Quote(setting.Shorten(c.Factory.ID)), c.Factory.ID, ids))
		return nil, problems
	}
	target = factory.NewTarget()
	if faults, ok := errors.AsType[setting.Problems](setting.Decode(c.BrokerConnection, target)); ok {
		problems.Nest("brokerConnection", faults)
	}
	return target, problems
}

func (c *Config) mapping() (m *mapping, problems setting.Problems) {
	if (c.Topic == "") == (c.TopicExpression == "") {
		problems.Add("topic", "give either topic or topicExpression")
	}
	if c.Partition != "" && c.Factory.ID != "kafka" {
		problems.Add("partition", "only kafka has partitions")
	}
	if c.Body != "" && c.OriginalBody {
		problems.Add("body", "cannot be given with originalBody")
	}
	if setting.HasPlaceholder(c.Topic) {
		problems.Add("topic", "holds ${...}, which would be sent as it is; use topicExpression, or fill it in with subfleet import --var")
	}
	m = &mapping{
		fixedTopic:   c.Topic,
		originalBody: c.OriginalBody,
		topic:        shaping.Compile(&problems, "topicExpression", c.TopicExpression, expression.Key),
		key:          shaping.Compile(&problems, "key", c.Key, expression.Key),
		partition:    shaping.Compile(&problems, "partition", c.Partition, expression.Int),
		timestamp:    shaping.Compile(&problems, "timestamp", c.Timestamp, expression.Time),
		body:         shaping.Compile(&problems, "body", c.Body, expression.Any),
		headers:      shaping.CompileHeaders(&problems, c.HeaderExpressions),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		if _, twice := c.HeaderExpressions[name]; twice {
			problems.Add("headers."+name, "is in headerExpressions too; keep one")
		} else if name == "" {
			problems.Add("headers", "has a header with no name")
		} else if setting.HasPlaceholder(string(c.Headers[name])) {
			problems.Add("headers."+name, "%s", setting.UnfilledPlaceholder)
		}
		m.fixedHeaders = append(m.fixedHeaders, message.Header{Name: name, Value: []byte(c.Headers[name])})
	}
	return m, problems
}
