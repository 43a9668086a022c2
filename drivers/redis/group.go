package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// group is a consumer group on one stream.
type group struct {
	server       *server
	stream, name string
}

func (g group) String() string { return fmt.Sprintf("group %q of stream %q", g.name, g.stream) }

func (g group) setupFailure(doing string, err error) error {
	if !answered(g.server.failed(err)) || redis.IsAuthError(err) {
		return drivers.Errorf(codeConnect, "%s %s: %w", doing, g, err)
	}
	return drivers.Errorf(codeSubscribe, "%s %s: %w", doing, g, err)
}

// groupState is a row of XINFO GROUPS.
type groupState struct {
	exists        bool
	pending       int64
	lastDelivered entryID
	// Redis cannot always count the entries read and left; unknown stands for that.
	read, lag int64
}

const unknown = -1

func (g group) findState(groups any) groupState {
	count := func(reply any) int64 {
		if reply == nil {
			return unknown
		}
		return number(reply)
	}
	for _, row := range list(groups) {
		if text(item(row, 1)) != g.name {
			continue
		}
		about := pairs(row)
		return groupState{
			exists: true, pending: number(about["pending"]), lastDelivered: idOf(about["last-delivered-id"]),
			read: count(about["entries-read"]), lag: count(about["lag"]),
		}
	}
	return groupState{read: unknown, lag: unknown}
}

// info runs XINFO, and returns nil if the stream does not exist.
func (g group) info(ctx context.Context, subject string) (any, error) {
	reply, err := g.server.Do(ctx, "xinfo", subject, g.stream).Result()
	if redis.HasErrorPrefix(err, "no such key") {
		return nil, nil
	}
	return reply, err
}

func (g group) state(ctx context.Context) (groupState, error) {
	groups, err := g.info(ctx, "groups")
	return g.findState(groups), err
}

// creation returns the command that creates the group at a position. Where it can,
// it says how many entries come before: lag and gaps are reckoned from that.
func (g group) creation(ctx context.Context, at drivers.Position) ([]any, error) {
	reply, err := g.info(ctx, "stream")
	stream := pairs(reply)
	last, added := idOf(stream["last-generated-id"]), number(stream["entries-added"])

	var read entryID
	if start, ok := at.Time(); ok {
		read = entryID{millis: uint64(max(start.Add(time.Millisecond-1).UnixMilli(), 0))}.previous()
	} else if id, ok := parseID(string(at)); ok {
		read = id.previous()
	} else if at == drivers.Latest {
		read = last
	}
	command := []any{"xgroup", "create", g.stream, g.name, read.String(), "mkstream"}
	switch {
	case read == last:
		command = append(command, "entriesread", added)
	case read == entryID{} || idOf(item(stream["first-entry"], 0)).after(read):
		command = append(command, "entriesread", added-number(stream["length"]))
	}
	return command, err
}

// ensure creates the group unless it exists.
func (g group) ensure(ctx context.Context, at drivers.Position) error {
	if state, err := g.state(ctx); err != nil || state.exists {
		return err
	}
	create, err := g.creation(ctx, at)
	if err != nil {
		return err
	}
	if err := g.server.Do(ctx, create...).Err(); !redis.HasErrorPrefix(err, "BUSYGROUP") {
		return err
	}
	return nil
}

// move makes the group anew, since XGROUP SETID would leave its pending entries.
func (g group) move(ctx context.Context, to drivers.Position) error {
	if err := g.ensure(ctx, to); err != nil {
		return err
	}
	create, err := g.creation(ctx, to)
	if err != nil {
		return err
	}
	_, err = g.server.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.XGroupDestroy(ctx, g.stream, g.name)
		tx.Do(ctx, create...)
		return nil
	})
	return err
}

// node returns the options that reach the stream's master.
func (g group) node(ctx context.Context) (*redis.Options, error) {
	cluster, ok := g.server.UniversalClient.(*redis.ClusterClient)
	if !ok {
		return g.server.seed, nil
	}
	master, err := cluster.MasterForKey(ctx, g.stream)
	if err != nil {
		return nil, err
	}
	return master.Options(), nil
}
