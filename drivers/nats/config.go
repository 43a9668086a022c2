// Package nats consumes from and publishes to core NATS, which keeps nothing.
package nats

import (
	"context"
	"strings"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/internal/setting"
)

// Factory is the broker "nats".
var Factory = drivers.Factory{
	ID:           "nats",
	Title:        "Core NATS",
	NewConfig:    func() drivers.Config { return new(Config) },
	NewTarget:    func() drivers.Target { return new(Target) },
	Capabilities: drivers.Capabilities{Headers: true, RepeatedHeaders: true, Lag: true},
	ProgramCodes: drivers.ProgramCodes{CannotStart: natsconn.CodeCannotStart, StartRefused: natsconn.CodeStartRefused},
}

// Config is brokerConfig.
type Config struct {
	Connection natsconn.Settings `json:"brokerConnection" doc:"How to reach the server."`
	Topic      Topic             `json:"subscribeTopic" required:"true" doc:"What to read."`
}

// Topic is subscribeTopic.
type Topic struct {
	Subjects   []string `json:"subjects" required:"true" doc:"Subjects to read, with * and > as wildcards. They must not overlap."`
	QueueGroup string   `json:"queueGroup" doc:"Queue group to share the messages with. Left out, several replicas form one of their own."`
}

// Check implements setting.Checker.
func (t *Topic) Check() (problems setting.Problems) {
	problems.Nest("subjects", natsconn.CheckFilters(t.Subjects))
	if t.QueueGroup != "" && natsconn.CheckSubject(t.QueueGroup, false) != nil {
		problems.Add("queueGroup", "must be a name without spaces or wildcards")
	}
	return problems
}

// Traits implements drivers.Config.
func (*Config) Traits() drivers.Traits {
	return drivers.Traits{
		Sharing: drivers.ByMessage,
		Lossy:   "core NATS keeps nothing, so messages are lost while the subscriber is away or too far behind",
	}
}

// Probe implements drivers.Config.
func (c *Config) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	_, release, err := c.Connection.Acquire(ctx, sub.Env)
	if err != nil {
		return "", err
	}
	release()
	return "the next message on " + strings.Join(c.Topic.Subjects, ", "), nil
}
