package mqtt

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

var schemes = drivers.Schemes{
	{Name: "mqtt", Port: 1883},
	{Name: "mqtts", Port: 8883, TLS: true},
	{Name: "tcp", Port: 1883},
	{Name: "ssl", Port: 8883, TLS: true},
	{Name: "ws", Port: 80, Path: true},
	{Name: "wss", Port: 443, Path: true, TLS: true},
}

// Connection is brokerConnection.
type Connection struct {
	drivers.Connection
	KeepAlive setting.Duration `json:"keepAlive" default:"30s" min:"1s" max:"18h" doc:"How long either side may be silent. A broker that is silent half as long again counts as lost."`
}

// Check implements setting.Checker.
func (c *Connection) Check() setting.Problems { return c.CheckURLs(schemes) }

// The values of subscribeTopic.retained.
const (
	retainedFirst  = "first"
	retainedAlways = "always"
	retainedNever  = "never"
)

// Topics is the part of subscribeTopic that both versions take.
type Topics struct {
	Filters          []string `json:"topics" required:"true" doc:"Topic filters. + stands for one level, and a final # for any number."`
	QoS              int      `json:"qos" default:"1" min:"0" max:"2" doc:"The highest QoS at which to receive. With 0 the broker neither keeps nor repeats a message."`
	ClientID         string   `json:"clientId" doc:"Client id, under which the broker keeps the session. Replicas after the first add -r1, -r2 and so on. Left out, it is derived from the subscriber id."`
	Shared           bool     `json:"shared" doc:"Subscribe through $share, so that replicas divide the messages among them."`
	Group            string   `json:"group" doc:"Name of the shared subscription. Left out, it is derived from the subscriber id."`
	CleanSession     bool     `json:"cleanSession" doc:"Have the broker keep nothing while the subscriber is away."`
	Retained         string   `json:"retained" default:"first" enum:"first,always,never" doc:"When to receive the topics' retained messages: at the first subscription, at every connection, or never."`
	DeliverUnmatched bool     `json:"deliverUnmatched" doc:"Also deliver the messages that still wait for a filter that an edit has removed. Otherwise they are dropped, and counted as gaps."`
}

// Check implements setting.Checker.
func (t *Topics) Check() (problems setting.Problems) {
	for i, filter := range t.Filters {
		path := fmt.Sprintf("topics[%d]", i)
		if err := checkFilter(filter); err != nil {
			problems.Add(path, "%v", err)
		} else if t.Shared && isShared(filter) {
			problems.Add(path, "starts with $share, which shared: true would add again")
		}
	}
	if err := checkText(t.ClientID); err != nil {
		problems.Add("clientId", "%v", err)
	}
	if checkText(t.Group) != nil || strings.ContainsAny(t.Group, "/+#") {
		problems.Add("group", "must be printable text without /, + or #")
	}
	if t.Group != "" && !t.Shared {
		problems.Add("group", "has an effect only with shared: true")
	}
	return problems
}

func (t *Topics) traits() drivers.Traits {
	traits := drivers.Traits{Unsharable: "subscribeTopic.shared"}
	if t.sharesAll() {
		traits = drivers.Traits{Sharing: drivers.ByMessage}
	}
	switch {
	case t.QoS == 0:
		traits.Lossy = "at QoS 0 the broker keeps no message and repeats none"
	case t.CleanSession:
		traits.Lossy = "with cleanSession the broker keeps nothing while the subscriber is away"
	}
	return traits
}

func (t *Topics) sharesAll() bool {
	return t.Shared || !slices.ContainsFunc(t.Filters, func(filter string) bool { return !isShared(filter) })
}

func (t *Topics) clientID(sub drivers.Subscription, replica int) string {
	sub.Replica = replica
	switch {
	case t.ClientID == "":
		return sub.ReplicaName()
	case replica == 0:
		return t.ClientID
	}
	return fmt.Sprintf("%s-r%d", t.ClientID, replica)
}

// filters returns what to subscribe to, and what a stored session would hold
// in its place if shared has been switched since.
func (t *Topics) filters(sub drivers.Subscription) (wanted, switched []string) {
	prefix := sharePrefix + cmp.Or(t.Group, sub.DurableName()) + "/"
	for _, filter := range t.Filters {
		if _, plain := splitFilter(filter); plain != filter {
			wanted, switched = append(wanted, filter), append(switched, plain)
		} else if t.Shared {
			wanted, switched = append(wanted, prefix+filter), append(switched, filter)
		} else {
			wanted, switched = append(wanted, filter), append(switched, prefix+filter)
		}
	}
	slices.Sort(wanted)
	return slices.Compact(wanted), slices.DeleteFunc(switched, func(filter string) bool { return contains(wanted, filter) })
}

// Config3 is the brokerConfig of mqtt3.
type Config3 struct {
	Connection Connection `json:"brokerConnection" doc:"How to reach the broker."`
	Topics     Topics     `json:"subscribeTopic" doc:"What to subscribe to."`
}

func (c *Config3) subscriber(sub drivers.Subscription) *subscriber {
	return &subscriber{Subscription: sub, version: version3{}, connection: &c.Connection, topics: &c.Topics}
}

// Traits implements drivers.Config.
func (c *Config3) Traits() drivers.Traits { return c.Topics.traits() }

// Subscribe implements drivers.Config.
func (c *Config3) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	return c.subscriber(sub).subscribe(ctx)
}

// Probe implements drivers.Config.
func (c *Config3) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	return c.subscriber(sub).probe(ctx)
}

// Forget implements drivers.Forgetter.
func (c *Config3) Forget(ctx context.Context, sub drivers.Subscription) error {
	return c.subscriber(sub).forget(ctx)
}

// Topics5 is the subscribeTopic of mqtt5.
type Topics5 struct {
	Topics
	SessionExpiry  setting.Duration `json:"sessionExpiry" min:"1s" max:"87600h" doc:"How long the broker keeps the session of a subscriber that is away. Left out, for ever."`
	ReceiveMaximum int              `json:"receiveMaximum" default:"32768" min:"1" max:"65535" doc:"The most unacknowledged messages that the broker may send, and so how far delivery can run ahead of a message that is being retried."`
}

// Config5 is the brokerConfig of mqtt5.
type Config5 struct {
	Connection Connection `json:"brokerConnection" doc:"How to reach the broker."`
	Topics     Topics5    `json:"subscribeTopic" doc:"What to subscribe to."`
}

func (c *Config5) subscriber(sub drivers.Subscription) *subscriber {
	version := version5{
		// The largest interval means for ever.
		sessionExpiry:  cmp.Or(uint32(c.Topics.SessionExpiry.Std()/time.Second), math.MaxUint32),
		receiveMaximum: uint16(c.Topics.ReceiveMaximum),
	}
	return &subscriber{Subscription: sub, version: version, connection: &c.Connection, topics: &c.Topics.Topics}
}

// Traits implements drivers.Config.
func (c *Config5) Traits() drivers.Traits { return c.Topics.traits() }

// Subscribe implements drivers.Config.
func (c *Config5) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	return c.subscriber(sub).subscribe(ctx)
}

// Probe implements drivers.Config.
func (c *Config5) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	return c.subscriber(sub).probe(ctx)
}

// Forget implements drivers.Forgetter.
func (c *Config5) Forget(ctx context.Context, sub drivers.Subscription) error {
	return c.subscriber(sub).forget(ctx)
}
