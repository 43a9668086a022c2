// Package stan consumes from and publishes to NATS Streaming.
//
// The server ties a durable to a client id, so each owner of a replica connects
// under the same one, and is first sent what its predecessor left unacknowledged.
package stan

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/internal/setting"
)

// AMBSS's error codes for NATS Streaming.
const (
	codeConnect           = -402
	codeSubscribe         = -403
	codeLost              = -501
	codeCloseSubscription = -502
	codeCloseConnection   = -503
)

// Factory describes NATS Streaming for drivers/registry.
var Factory = drivers.Factory{
	ID:        "stan",
	Title:     "NATS Streaming",
	NewConfig: func() drivers.Config { return new(config) },
	NewTarget: func() drivers.Target { return new(connection) },
	Capabilities: drivers.Capabilities{
		Keeps: true, StableIDs: true, StartFrom: true, Lag: true, Seek: true, ConfirmedPublish: true,
	},
	ProgramCodes: drivers.ProgramCodes{CannotStart: -404, StartRefused: -405},
}

type config struct {
	Connection connection     `json:"brokerConnection" doc:"How to reach the cluster."`
	Topic      subscribeTopic `json:"subscribeTopic" doc:"What to consume."`
}

type connection struct {
	natsconn.Settings
	ClusterID string `json:"clusterId" required:"true" doc:"The streaming server's cluster id."`
}

// Check implements setting.Checker.
func (c *connection) Check() setting.Problems {
	problems := c.Settings.Check()
	if err := natsconn.CheckSubject(c.ClusterID, false); err != nil {
		problems.Add("clusterId", "%v", err)
	}
	if c.InboxPrefix != "_INBOX" {
		problems.Add("inboxPrefix", "cannot be changed for NATS Streaming")
	}
	return problems
}

type subscribeTopic struct {
	Channel     string `json:"channel" required:"true" doc:"Channel to consume. The server creates it if need be."`
	DurableName string `json:"durableName" doc:"Durable that holds the position. Left out, one named after the subscriber."`
	ClientID    string `json:"clientId" doc:"Client id that an existing durable belongs to. Left out, one named after the subscriber."`
	QueueGroup  string `json:"queueGroup" doc:"Durable queue group whose members share the messages. It allows several replicas."`
	drivers.Start
	MaxInflight int `json:"maxInflight" min:"0" max:"65536" doc:"Most unacknowledged messages of a replica. Left out, it follows from the delivery settings and the size of messages."`
}

var clientIDForm = regexp.MustCompile(`^[A-Za-z0-9_-]*$`)

// Check implements setting.Checker.
func (s *subscribeTopic) Check() setting.Problems {
	problems := s.CheckStart()
	if err := checkChannel(s.Channel); err != nil {
		problems.Add("channel", "%v", err)
	}
	if !clientIDForm.MatchString(s.ClientID) {
		problems.Add("clientId", "may hold only letters, digits, underscores and hyphens")
	}
	if s.QueueGroup != "" && s.ClientID != "" {
		problems.Add("clientId", "has no use with queueGroup, whose position belongs to no client")
	}
	if s.QueueGroup != "" && strings.Contains(s.DurableName, ":") {
		problems.Add("durableName", "may hold no colon in a queue group")
	}
	return problems
}

func checkChannel(name string) error {
	illegal := func(r rune) bool {
		return r == '*' || r == '>' || r == '/' || unicode.IsSpace(r) || unicode.IsControl(r)
	}
	// The file store names a directory after the channel.
	if len(name) > 255 || strings.ContainsFunc(name, illegal) || strings.Contains("."+name+".", "..") {
		return fmt.Errorf("%.260q is not a channel name: up to 255 bytes of words joined by dots, without wildcards, slashes or spaces", name)
	}
	return nil
}

func (s *subscribeTopic) durable(sub drivers.Subscription) string {
	return cmp.Or(s.DurableName, sub.DurableName())
}

func (s *subscribeTopic) clientID(sub drivers.Subscription) string {
	return cmp.Or(s.ClientID, sub.ReplicaName())
}

// Traits implements drivers.Config.
func (c *config) Traits() drivers.Traits {
	if c.Topic.QueueGroup != "" {
		return drivers.Traits{Sharing: drivers.ByMessage, NoSharedLag: true, Window: c.Topic.MaxInflight}
	}
	return drivers.Traits{Sharing: drivers.Exclusive, Unsharable: "subscribeTopic.queueGroup", Window: c.Topic.MaxInflight}
}
