package redis

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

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
	log     *slog.Logger
	// stores is true for streams. anyNodeWillDo is true for the channels of a cluster.
	stores, anyNodeWillDo bool
	waitRefused           atomic.Bool
}

func newPublisher(ctx context.Context, env drivers.Env, connection *Connection, need need, command func(*message.Message) []any) (drivers.Publisher, error) {
	server, err := connection.connect(ctx, env, need)
	if err != nil {
		return nil, err
	}
	return &publisher{server: server, command: command, log: env.Log, stores: need == keyOwners, anyNodeWillDo: server.clustered && need != keyOwners}, nil
}

// Publish sends to the masters one after the other, in one round trip each.
func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	byNode := map[*node][]int{}
	for i := range messages {
		if messages[i].Topic == "" {
			errs[i] = fmt.Errorf("%w: it has no topic", drivers.ErrRefused)
		} else if node, err := p.server.nodeFor(messages[i].Topic); err != nil {
			errs[i] = publishFailure(messages[i].Topic, err)
		} else {
			byNode[node] = append(byNode[node], i)
		}
	}
	for node, indexes := range byNode {
		p.publishTo(ctx, node, indexes, messages, errs)
	}
}

func (p *publisher) publishTo(ctx context.Context, node *node, indexes []int, messages []drivers.Outgoing, errs []error) {
	if p.anyNodeWillDo {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, clusterPatience)
		defer cancel()
	}
	// WAIT speaks of what its own connection has written.
	conn := node.Conn()
	defer conn.Close()
	pipeline := conn.Pipeline()
	replies := make([]*redis.Cmd, len(indexes))
	for place, i := range indexes {
		replies[place] = pipeline.Do(ctx, p.command(&messages[i].Message)...)
	}
	_, unsent := pipeline.Exec(ctx)
	unconfirmed := p.awaitReplica(ctx, node, conn)
	for place, i := range indexes {
		err := replies[place].Err()
		if err == nil && replies[place].Val() == nil {
			// The pipeline ended before this command was answered.
			err = unsent
		}
		errs[i] = publishFailure(messages[i].Topic, node.explain(cmp.Or(err, unconfirmed)))
	}
}

// awaitReplica waits until a replica has what was written, for as long as one is
// up. Redis answers before it replicates, so a failover could lose the entries.
func (p *publisher) awaitReplica(ctx context.Context, node *node, conn *redis.Conn) error {
	for p.stores && node.mastership.replicated.Load() && !p.waitRefused.Load() {
		replicas, err := conn.Do(ctx, "wait", 1, layoutInterval.Milliseconds()).Int()
		if redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command") {
			p.waitRefused.Store(true)
			p.log.Warn("Redis refuses WAIT, so a failover may lose the last entries published; give the user +wait", "error", err)
		} else if err != nil || replicas > 0 {
			return err
		}
	}
	return nil
}

func publishFailure(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return fmt.Errorf("%w: the key %q is not a stream", drivers.ErrRefused, topic)
	}
	return failure(fmt.Sprintf("publishing to %q", topic), err)
}

func (p *publisher) Close() error {
	p.server.Close()
	return nil
}
