// Package kafka consumes from and publishes to Apache Kafka.
//
// Each replica is a static member of a consumer group, named after the replica,
// so a new owner takes the old one's partitions without a rebalance.
package kafka

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// AMBSS has no Kafka code for a connection that fails or is lost. Its code for
// the consumer's configuration is the nearest.
const (
	codePattern    = -401
	codeConnection = -404
)

// Factory describes Kafka for drivers/registry.
var Factory = drivers.Factory{
	ID:        "kafka",
	Title:     "Apache Kafka",
	NewConfig: func() drivers.Config { return new(config) },
	NewTarget: func() drivers.Target { return new(target) },
	Capabilities: drivers.Capabilities{
		Keeps: true, Keys: true, Headers: true, RepeatedHeaders: true, BinaryHeaders: true, NullBody: true, StableIDs: true,
		StartFrom: true, Lag: true, Seek: true, ConfirmedPublish: true,
	},
	ProgramCodes: drivers.ProgramCodes{CannotStart: -402, StartRefused: -403},
}

type config struct {
	Connection connection     `json:"brokerConnection" doc:"How to reach the cluster."`
	Topic      subscribeTopic `json:"subscribeTopic" doc:"What to consume."`
}

type subscribeTopic struct {
	Topics       []string `json:"topics" doc:"Topics to consume. Give this or topicPattern."`
	TopicPattern string   `json:"topicPattern" doc:"Regular expression (RE2) that must match a topic's whole name. Topics created later are picked up."`
	Group        string   `json:"group" doc:"Consumer group to join, with the offsets that it has. Left out, one named after the subscriber."`
	drivers.Start
	IsolationLevel   string           `json:"isolationLevel" default:"read_committed" enum:"read_committed,read_uncommitted" doc:"Whether records of open and aborted transactions are held back."`
	StopImmediate    bool             `json:"stopImmediate" doc:"Make a stop finish only the handler calls in flight. Some finished messages may then repeat."`
	CommitInterval   setting.Duration `json:"commitInterval" default:"100ms" min:"1ms" max:"1m" doc:"Least time between offset commits, and so about how much work a crash repeats."`
	SessionTimeout   setting.Duration `json:"sessionTimeout" default:"45s" min:"3s" max:"30m" doc:"How long the group keeps the partitions of a replica that no worker runs."`
	RebalanceTimeout setting.Duration `json:"rebalanceTimeout" default:"1m" min:"1s" max:"1h" doc:"How long a rebalance waits for a member. Keep it above delivery.drainTimeout."`
	MetadataRefresh  setting.Duration `json:"metadataRefresh" default:"10s" min:"100ms" max:"1h" doc:"How often to look for new partitions, deleted topics and new matches of the pattern."`
	MaxBatchBytes    setting.ByteSize `json:"maxBatchBytes" default:"64MiB" min:"1KiB" max:"512MiB" doc:"Most memory that one compressed batch may take once it is read. A larger one halts the subscriber with an error."`
}

func checkTopic(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if name == "" || len(name) > 249 || strings.ContainsFunc(name, illegal) || name == "." || name == ".." {
		return fmt.Errorf("%.260q is not a topic name: use 1 to 249 letters, digits, dots, underscores and hyphens", name)
	}
	return nil
}

// Check implements setting.Checker.
func (s *subscribeTopic) Check() setting.Problems {
	problems := s.CheckStart()
	if (len(s.Topics) == 0) == (s.TopicPattern == "") {
		problems.Add("topics", "give either topics or topicPattern")
	}
	for i, topic := range s.Topics {
		if err := checkTopic(topic); err != nil {
			problems.Add(fmt.Sprintf("topics[%d]", i), "%v", err)
		}
	}
	if _, err := s.matcher(); err != nil {
		problems.Add("topicPattern", "%v", err)
	}
	return problems
}

func (s *subscribeTopic) wholeNamePattern() string { return "^(?:" + s.TopicPattern + ")$" }

// matcher returns the test for whether a topic is subscribed to.
func (s *subscribeTopic) matcher() (func(topic string) bool, error) {
	if s.TopicPattern == "" {
		return func(topic string) bool { return slices.Contains(s.Topics, topic) }, nil
	}
	// Alone first: "a)(b" is valid only once it is wrapped.
	if _, err := regexp.Compile(s.TopicPattern); err != nil {
		return nil, err
	}
	pattern, err := regexp.Compile(s.wholeNamePattern())
	if err != nil {
		return nil, err
	}
	return pattern.MatchString, nil
}

func (s *subscribeTopic) groupName(sub drivers.Subscription) string {
	return cmp.Or(s.Group, sub.DurableName())
}

func (s *subscribeTopic) readCommitted() bool { return s.IsolationLevel != "read_uncommitted" }

// Traits implements drivers.Config.
func (c *config) Traits() drivers.Traits {
	return drivers.Traits{Sharing: drivers.ByPartition, StopImmediate: c.Topic.StopImmediate}
}
