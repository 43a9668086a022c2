package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"subfleet/api/wire"
	"subfleet/bus"
)

const busPath, busTopics, busClients = "bus", "topics", "clients"

func put(elements ...string) request { return newRequest(http.MethodPut, elements) }

type busCommand struct {
	Publish busPublishCommand `cmd:"" help:"Publish a message."`
	Pull    busPullCommand    `cmd:"" help:"Read a client's first messages."`
	Ack     busAckCommand     `cmd:"" help:"Delete a client's copies of messages."`

	Topics  busTopicsCommand  `cmd:"" help:"List the declared topics."`
	Clients busClientsCommand `cmd:"" help:"List the clients."`
	Queues  busQueuesCommand  `cmd:"" help:"List the queues, with their depths."`

	SetTopic    busSetTopicCommand    `cmd:"" help:"Declare a topic, or change it."`
	SetClient   busSetClientCommand   `cmd:"" help:"Create a client, or change it."`
	Grant       busGrantCommand       `cmd:"" help:"Give a client a right on a topic."`
	Withdraw    busWithdrawCommand    `cmd:"" help:"Withdraw a right."`
	Subscribe   busSubscribeCommand   `cmd:"" help:"Subscribe a client to a topic."`
	Unsubscribe busUnsubscribeCommand `cmd:"" help:"Remove a subscription, and discard its queue."`
	Purge       busPurgeCommand       `cmd:"" help:"Discard what waits in a queue."`
	Delete      busDeleteCommand      `cmd:"" help:"Delete a topic, a client, or the queues of a deleted subscriber."`
}

type busPublishCommand struct {
	Topic    string            `arg:"" help:"The topic."`
	Body     *string           `arg:"" optional:"" help:"The body. Left out, the standard input."`
	Priority int32             `env:"-" help:"Higher numbers are delivered first."`
	Key      string            `env:"-" help:"Messages with one key stay in order."`
	Tag      map[string]string `env:"-" mapsep:"none" placeholder:"NAME=VALUE" help:"A tag. Repeat it for more."`
}

func (c *busPublishCommand) Run(ctx context.Context, s *Session) (err error) {
	r := post(busPath, busTopics, c.Topic, "messages").with("priority", number(c.Priority)).with("key", c.Key)
	for name, value := range c.Tag {
		r.query.Set("tag."+name, value)
	}
	if c.Body != nil {
		r.body = []byte(*c.Body)
	} else if r.body, err = io.ReadAll(io.LimitReader(s.in, bus.MaxMessageBytes+1)); err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	return sendAndShow(ctx, s, r, func(t *table, receipt wire.BusReceipt) {
		t.row("ID", "COPIES")
		t.row(orDash(receipt.ID), number(receipt.Copies))
	})
}

type busPullCommand struct {
	Client string `arg:"" help:"The client's id."`
	Topic  string `env:"-" help:"Only this topic's."`
	Limit  int    `env:"-" default:"10" help:"The most messages to read."`
}

func (c *busPullCommand) Run(ctx context.Context, s *Session) error {
	r := get(busPath, busClients, c.Client, "messages").with("topic", c.Topic).with("limit", number(c.Limit))
	return sendAndShow(ctx, s, r, func(t *table, messages []bus.Envelope) {
		t.row("ID", "TOPIC", "PRIORITY", "PUBLISHED", "SENDER", "BODY")
		for _, m := range messages {
			body := cmp.Or(m.Body, new(string(m.BodyBase64)))
			t.row(m.ID, m.Topic, number(m.Priority), clock(m.PublishedAt), orDash(m.Sender), shorten(*body, 60))
		}
	})
}

type busAckCommand struct {
	IDs []string `arg:"" name:"id" help:"The ids that pull showed."`
}

func (c *busAckCommand) Run(ctx context.Context, s *Session) error {
	for _, id := range c.IDs {
		if err := s.change(ctx, remove(busPath, "messages", id), "Deleted message %s.", id); err != nil {
			return err
		}
	}
	return nil
}

// change sends a request, and says what it did.
func (s *Session) change(ctx context.Context, r request, format string, args ...any) error {
	_, err := s.send(ctx, r)
	if err == nil {
		s.notef(format, args...)
	}
	return err
}

type busTopicsCommand struct{}

func (*busTopicsCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get(busPath, busTopics), func(t *table, topics []bus.Topic) {
		t.row("ID", "ACCESS", "NAME")
		for _, topic := range topics {
			t.row(topic.ID, map[bool]string{true: "public", false: "private"}[topic.Public], orDash(topic.Name))
		}
	})
}

type busClientsCommand struct{}

func (*busClientsCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get(busPath, busClients), func(t *table, clients []bus.Client) {
		yes := map[bool]string{true: "yes", false: "no"}
		t.row("ID", "PASSWORD", "ADMIN", "ADDRESS", "MAY PUBLISH", "SUBSCRIBED TO")
		for _, client := range clients {
			var topics []string
			for _, subscription := range client.Subscriptions {
				topics = append(topics, subscription.Topic)
			}
			list := func(topics []string) string { return orDash(shorten(strings.Join(topics, ","), 40)) }
			t.row(client.ID, yes[client.Password != ""], yes[client.Admin], orDash(client.Address), list(client.Rights.Publish), list(topics))
		}
	})
}

type busQueuesCommand struct{}

func (*busQueuesCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get(busPath, "queues"), func(t *table, queues []wire.BusQueue) {
		t.row("ID", "TOPIC", "CLIENT", "SUBSCRIBER", "STATUS", "DEPTH", "MAX", "CALLBACK")
		for _, q := range queues {
			t.row(number(q.ID), q.Topic, orDash(q.Client), orDash(q.Subscriber), q.Status, number(q.Depth), number(q.MaxMessages), orDash(q.Callback))
		}
	})
}
