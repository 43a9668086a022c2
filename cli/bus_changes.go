package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"subfleet/api/wire"
	"subfleet/bus"
)

type busLabels struct {
	Name        *string `env:"-" help:"A name for people."`
	Description *string `env:"-" help:"What it is for."`
}

func set[T any](field, given *T) { *field = *cmp.Or(given, field) }

// amend changes what is stored, or else an empty document, and writes it back.
func amend[T any](ctx context.Context, s *Session, kind, id string, change func(*T)) error {
	document, err := fetch[T](ctx, s, get(busPath, kind, id))
	if failed, known := errors.AsType[*exitError](err); err != nil && (!known || failed.ExitCode() != exitNotFound) {
		return err
	}
	r := put(busPath, kind, id)
	if revised, has := any(document).(interface{ Revision() int64 }); has {
		r.ifMatch = strconv.Quote(number(revised.Revision()))
	}
	change(&document)
	return putDocument(ctx, s, r, document, fmt.Sprintf("Stored %s %s.", strings.TrimSuffix(kind, "s"), id))
}

func putDocument[T any](ctx context.Context, s *Session, r request, document T, done string) (err error) {
	if r.body, err = json.Marshal(document); err != nil {
		return fmt.Errorf("writing the request: %w", err)
	}
	return s.change(ctx, r, "%s", done)
}

type busSetTopicCommand struct {
	Topic string `arg:"" help:"The topic's id."`
	busLabels
	Public *bool `env:"-" negatable:"" help:"Let every client use it. A new topic is private."`
}

func (c *busSetTopicCommand) Run(ctx context.Context, s *Session) error {
	return amend(ctx, s, busTopics, c.Topic, func(topic *bus.Topic) {
		set(&topic.Name, c.Name)
		set(&topic.Description, c.Description)
		set(&topic.Public, c.Public)
	})
}

type busSetClientCommand struct {
	Client string `arg:"" help:"The client's id."`
	busLabels
	Address       *string `env:"-" placeholder:"URL" help:"Where it is called back, and answers calls."`
	Admin         *bool   `env:"-" negatable:"" help:"Let it act as any client, and administer."`
	PasswordStdin bool    `env:"-" help:"Set its password to the first line of the standard input."`
}

func (c *busSetClientCommand) Run(ctx context.Context, s *Session) error {
	var password *string
	if c.PasswordStdin {
		line, err := bufio.NewReader(io.LimitReader(s.in, 1024)).ReadString('\n')
		if password = new(strings.TrimRight(strings.TrimPrefix(line, "\uFEFF"), "\r\n")); *password == "" {
			return failf(exitInvalid, "the standard input holds no password (%v)", cmp.Or(err, io.EOF))
		}
	}
	return amend(ctx, s, busClients, c.Client, func(client *bus.Client) {
		set(&client.Name, c.Name)
		set(&client.Description, c.Description)
		set(&client.Address, c.Address)
		set(&client.Admin, c.Admin)
		set(&client.Password, password)
	})
}

type busRight struct {
	Client string `arg:"" help:"The client's id."`
	Right  string `arg:"" enum:"publish,subscribe,call,expose" help:"publish, subscribe, call or expose."`
	Topic  string `arg:"" help:"A declared topic."`
}

type busGrantCommand struct{ busRight }

func (c *busGrantCommand) Run(ctx context.Context, s *Session) error {
	return s.change(ctx, put(busPath, busClients, c.Client, "rights", c.Right, c.Topic), "Client %s has the right to %s on %s.", c.Client, c.Right, c.Topic)
}

type busWithdrawCommand struct{ busRight }

func (c *busWithdrawCommand) Run(ctx context.Context, s *Session) error {
	return s.change(ctx, remove(busPath, busClients, c.Client, "rights", c.Right, c.Topic), "Client %s has no right to %s on %s.", c.Client, c.Right, c.Topic)
}

type busSubscription struct {
	Client string `arg:"" help:"The client's id."`
	Topic  string `arg:"" help:"A declared topic."`
}

type busSubscribeCommand struct {
	busSubscription
	Expires       string `env:"-" placeholder:"TIME" help:"When it ends, such as 2030-01-31T08:00:00Z."`
	MaxMessages   int64  `env:"-" help:"Refuse to publish while this many wait. Left out, 1000000."`
	Callback      string `env:"-" placeholder:"ENCODING" help:"Post to the client's address, as body, envelope, flexberry or rembus."`
	Configuration string `env:"-" placeholder:"ID" help:"A configuration with more settings for the callback."`
}

func (c *busSubscribeCommand) Run(ctx context.Context, s *Session) error {
	return putDocument(ctx, s, put(busPath, busClients, c.Client, "subscriptions", c.Topic), bus.Subscription{
		ExpiresAt: c.Expires, MaxMessages: c.MaxMessages, Callback: bus.Encoding(c.Callback), Configuration: c.Configuration,
	}, fmt.Sprintf("Subscribed %s to %s.", c.Client, c.Topic))
}

type mostFlag struct {
	Most *int64 `env:"-" placeholder:"N" help:"Discard at most this many messages. If more wait, purge leaves the rest, and the other commands change nothing."`
}

func (f mostFlag) limit(r request) request {
	if f.Most == nil {
		return r
	}
	return r.with("most", number(*f.Most))
}

type busUnsubscribeCommand struct {
	busSubscription
	mostFlag
}

func (c *busUnsubscribeCommand) Run(ctx context.Context, s *Session) error {
	return s.change(ctx, c.limit(remove(busPath, busClients, c.Client, "subscriptions", c.Topic)), "Unsubscribed %s from %s.", c.Client, c.Topic)
}

type busPurgeCommand struct {
	Queue int32 `arg:"" help:"The id that queues shows."`
	mostFlag
}

func (c *busPurgeCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, c.limit(remove(busPath, "queues", number(c.Queue), "messages")), func(t *table, purge wire.BusPurge) {
		t.field("Removed", number(purge.Removed))
	})
}

type busDeleteCommand struct {
	Kind string `arg:"" enum:"topic,client,queue" help:"topic, client or queue."`
	ID   string `arg:"" help:"Its id."`
	mostFlag
}

func (c *busDeleteCommand) Run(ctx context.Context, s *Session) error {
	if c.Kind == "topic" && c.Most != nil {
		return failf(exitInvalid, "--most is for a client or a queue; deleting a topic discards no message")
	}
	return s.change(ctx, c.limit(remove(busPath, c.Kind+"s", c.ID)), "Deleted %s %s.", c.Kind, c.ID)
}
