// Package jetstream consumes from and publishes to NATS JetStream.
package jetstream

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/internal/setting"
)

// Factory is the broker "jetstream".
var Factory = drivers.Factory{
	ID:        "jetstream",
	Title:     "NATS JetStream",
	NewConfig: func() drivers.Config { return new(Config) },
	NewTarget: func() drivers.Target { return new(Connection) },
	Capabilities: drivers.Capabilities{
		Keeps: true, Headers: true, RepeatedHeaders: true, StableIDs: true,
		StartFrom: true, Lag: true, Seek: true, ConfirmedPublish: true,
	},
	ProgramCodes: drivers.ProgramCodes{CannotStart: natsconn.CodeCannotStart, StartRefused: natsconn.CodeStartRefused},
}

// AMBSS's error codes for JetStream, beside those of package natsconn.
const (
	codeConsumerOptions = -403
	codeContext         = -404
)

// Config is brokerConfig.
type Config struct {
	Connection Connection `json:"brokerConnection" doc:"How to reach the server."`
	Topic      Topic      `json:"subscribeTopic" required:"true" doc:"What to read."`
}

// Connection is brokerConnection.
type Connection struct {
	natsconn.Settings
	Domain string `json:"domain" doc:"JetStream domain, where leaf nodes have several."`
}

// Topic is subscribeTopic.
type Topic struct {
	Stream   string   `json:"stream" required:"true" doc:"The stream to read. It is never created."`
	Subjects []string `json:"subjects" doc:"Read only these of its subjects, with * and > as wildcards. They must not overlap."`
	Durable  string   `json:"durable" doc:"Name of the durable consumer. One that already exists is used with its own settings. Left out, it follows from the subscriber's id."`
	drivers.Start
	AckWait       setting.Duration `json:"ackWait" default:"10s" min:"1s" max:"1h" doc:"With several replicas, how long a dead one's messages wait before another gets them. A live one keeps extending it."`
	MaxAckPending int              `json:"maxAckPending" min:"0" doc:"Most messages that the server leaves unacknowledged. Left out or 0, the worker's own bounds alone apply."`
}

// Check implements setting.Checker.
func (c *Connection) Check() setting.Problems {
	problems := c.Settings.Check()
	natsconn.CheckName(&problems, "domain", c.Domain)
	return problems
}

// Check implements setting.Checker.
func (t *Topic) Check() setting.Problems {
	problems := t.CheckStart()
	natsconn.CheckName(&problems, "stream", t.Stream)
	natsconn.CheckName(&problems, "durable", t.Durable)
	problems.Nest("subjects", natsconn.CheckFilters(t.Subjects))
	return problems
}

// Traits implements drivers.Config.
func (c *Config) Traits() drivers.Traits {
	return drivers.Traits{Sharing: drivers.ByMessage, Window: c.Topic.MaxAckPending}
}

func (c *Connection) api(conn *natsconn.Conn, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	if c.Domain != "" {
		return jetstream.NewWithDomain(conn.Conn, c.Domain, options...)
	}
	return jetstream.New(conn.Conn, options...)
}

func (c *Connection) apiPrefix() string {
	if c.Domain != "" {
		return "$JS." + c.Domain + ".API."
	}
	return jetstream.DefaultAPIPrefix
}

// visit runs a call on the subscriber's durable, which need not exist.
func (c *Config) visit(ctx context.Context, sub drivers.Subscription, call func(*durable) error) error {
	conn, release, err := c.Connection.Acquire(ctx, sub.Env)
	if err != nil {
		return err
	}
	defer release()
	d, err := c.find(ctx, conn, sub)
	if err != nil {
		return err
	}
	return coded(call(d))
}

// coded gives an error without a code that of a failed subscription.
func coded(err error) error {
	if code, _ := drivers.Classify(err); err != nil && code == 0 {
		return &drivers.Error{Code: natsconn.CodeSubscribe, Err: err}
	}
	return err
}
