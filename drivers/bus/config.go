// Package bus consumes from and publishes to the built-in bus.
//
// Reading a copy does not change it: a consumer asks for the first copies that
// it does not hold yet, and deletes those that are settled. So a new owner has
// nothing to take over, and an id that commits late is never passed.
package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/setting"
)

// Factory describes the bus for drivers/registry.
var Factory = drivers.Factory{
	ID:        "bus",
	Title:     "the built-in bus",
	NewConfig: func() drivers.Config { return new(config) },
	NewTarget: func() drivers.Target { return new(target) },
	Capabilities: drivers.Capabilities{
		Keeps: true, Keys: true, Headers: true, RepeatedHeaders: true, BinaryHeaders: true, NullBody: true, StableIDs: true,
		Lag: true, ConfirmedPublish: true, BuiltIn: true,
	},
	// AMBSS has no such broker; these are the numbers of its Redis and MQTT ones.
	ProgramCodes: drivers.ProgramCodes{CannotStart: -405, StartRefused: -406},
}

const maxTopics = 1000

type config struct {
	Topic subscribeTopic `json:"subscribeTopic" doc:"What to consume."`
}

// The trigger bus_follow_subscriber reads topics, maxMessages and client too.
type subscribeTopic struct {
	Topics      []string     `json:"topics" required:"true" doc:"Topics to consume. They need not be declared."`
	MaxMessages int64        `json:"maxMessages" default:"1000000" min:"1" doc:"With this many of a topic's messages waiting, publishing to it is refused."`
	Encoding    bus.Encoding `json:"encoding" default:"body" enum:"body,envelope,flexberry,rembus" doc:"The payload: the body as published, or a JSON form of the whole message."`
	Client      string       `json:"client" doc:"Read this client's queues, one copy at a time. The bus sets it for callbacks."`
}

// Check implements setting.Checker.
func (s *subscribeTopic) Check() (problems setting.Problems) {
	if len(s.Topics) > maxTopics {
		problems.Add("topics", "has %d topics; the limit is %d", len(s.Topics), maxTopics)
		return problems
	}
	for i, topic := range s.Topics {
		if err := bus.CheckTopicID(topic); err != nil {
			problems.Add(fmt.Sprintf("topics[%d]", i), "%s", err)
		}
	}
	if err := bus.CheckClientID(s.Client); s.Client != "" && err != nil {
		problems.Add("client", "%s", err)
	}
	return problems
}

// Traits implements drivers.Config.
func (c *config) Traits() drivers.Traits {
	// A client's copies must stay in its queues, where it can count, expire and remove them.
	return drivers.Traits{Sharing: drivers.Exclusive, NeverParks: c.Topic.Client != ""}
}

func (c *config) queues(ctx context.Context, sub drivers.Subscription) ([]db.BusSubscription, error) {
	queries := db.New(sub.Database)
	if c.Topic.Client == "" {
		return queries.ListBusQueuesOfSubscriber(ctx, sub.Subscriber)
	}
	queues, err := queries.ListBusQueuesOfClient(ctx, c.Topic.Client)
	queues = slices.DeleteFunc(queues, func(queue db.BusSubscription) bool {
		return queue.Callback == "" || !slices.Contains(c.Topic.Topics, queue.Topic)
	})
	if err == nil && len(queues) == 0 {
		err = drivers.Errorf(drivers.CodeInvalidTopic, "the client %q has no subscription with a callback to these topics", c.Topic.Client)
	}
	return queues, err
}

// Subscribe implements drivers.Config.
func (c *config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	consumer, err := c.subscribe(ctx, sub)
	if err != nil {
		return nil, fmt.Errorf("subscribing to the bus: %w", err)
	}
	if consumer.isCallback() {
		return newCallback(consumer), nil
	}
	return consumer, nil
}

func (c *config) subscribe(ctx context.Context, sub drivers.Subscription) (*consumer, error) {
	if c.Topic.Client == "" {
		queries := db.New(sub.Database)
		missed, err := queries.ClearMissedBusQueues(ctx, sub.Subscriber)
		for _, topic := range missed {
			sub.Events.Gap(0, fmt.Sprintf("the queue for the topic %q filled up while the subscriber did not exist", topic))
		}
		if err = errors.Join(err, queries.EnsureBusQueues(ctx, db.EnsureBusQueuesParams{
			SubscriberID: sub.Subscriber, Topics: c.Topic.Topics, MaxMessages: c.Topic.MaxMessages,
		})); err != nil {
			return nil, err
		}
	}
	queues, err := c.queues(ctx, sub)
	if err != nil {
		return nil, err
	}
	return newConsumer(ctx, c.Topic, sub, queues)
}

// Probe implements drivers.Config.
func (c *config) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	queues, err := c.queues(ctx, sub)
	if err != nil {
		return "", fmt.Errorf("reading the bus's queues: %w", err)
	}
	if len(queues) == 0 {
		return "what is published after the subscriber is created", nil
	}
	return fmt.Sprintf("the head of its queues, where %d messages wait", depthOf(queues)), nil
}

func depthOf(queues []db.BusSubscription) (depth int64) {
	for _, queue := range queues {
		depth += queue.Depth
	}
	return depth
}

// Forget implements drivers.Forgetter. The queues of a subscriber that exists
// were dropped when that was asked for; those that it has now are newer.
func (*config) Forget(ctx context.Context, sub drivers.Subscription) error {
	if _, err := db.New(sub.Database).DropAbandonedBusQueues(ctx, sub.Subscriber); err != nil {
		return fmt.Errorf("dropping the subscriber's queues on the bus: %w", err)
	}
	return nil
}
