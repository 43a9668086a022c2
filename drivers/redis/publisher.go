package redis

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
	"subfleet/message"
)

// StreamsTarget is a brokerConnection for adding entries to streams.
type StreamsTarget struct {
	Connection
	MaxLength int64 `json:"maxLength" min:"1" doc:"Trim each stream to about this many entries, read or not. Left out, never."`
}

// Connect implements drivers.Target.
func (t *StreamsTarget) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	return newPublisher(ctx, env, &t.Connection, keyOwners, func(msg *message.Message) []any {
		command := append(make([]any, 0, 10+2*len(msg.Headers)), "xadd", msg.Topic)
		if t.MaxLength > 0 {
			command = append(command, "maxlen", "~", t.MaxLength)
		}
		command = append(command, "*", defaultBodyField, msg.Body)
		if msg.ContentType != "" {
			command = append(command, contentTypeField, msg.ContentType)
		}
		for _, header := range msg.Headers {
			command = append(command, header.Name, header.Value)
		}
		return command
	})
}

// PubSubTarget is a brokerConnection for publishing to channels.
type PubSubTarget struct {
	Connection
}

// Connect implements drivers.Target.
func (t *PubSubTarget) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	return newPublisher(ctx, env, &t.Connection, anyMaster, func(msg *message.Message) []any {
		return []any{"publish", msg.Topic, msg.Body}
	})
}

type publisher struct {
	server  *server
	command func(*message.Message) []any
}

func newPublisher(ctx context.Context, env drivers.Env, connection *Connection, need need, command func(*message.Message) []any) (drivers.Publisher, error) {
	server, err := connection.connect(ctx, env, need)
	if err != nil {
		return nil, err
	}
	return &publisher{server: server, command: command}, nil
}

func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	pipeline := p.server.Pipeline()
	replies := make([]*redis.Cmd, len(messages))
	for i := range messages {
		if messages[i].Topic != "" {
			replies[i] = pipeline.Do(ctx, p.command(&messages[i].Message)...)
		}
	}
	_, failed := pipeline.Exec(ctx)
	for i, reply := range replies {
		if reply == nil {
			errs[i] = fmt.Errorf("%w: it has no topic", drivers.ErrRefused)
			continue
		}
		err := reply.Err()
		if err == nil && reply.Val() == nil {
			// The pipeline ended before this command was answered.
			err = failed
		}
		switch {
		case err == nil:
			errs[i] = nil
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			errs[i] = fmt.Errorf("%w: the key %q is not a stream", drivers.ErrRefused, messages[i].Topic)
		default:
			errs[i] = failure(fmt.Sprintf("publishing to %q", messages[i].Topic), err)
		}
	}
}

func (p *publisher) Close() error { return p.server.UniversalClient.Close() }
