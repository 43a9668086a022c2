package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// group is a subscriber's consumer group on one stream.
type group struct {
	server       *server
	master       *node
	sub          drivers.Subscription
	stream, name string
	// countingTime is this stream's share of the time for counting entries.
	countingTime time.Duration
}

func (g group) String() string { return fmt.Sprintf("group %q of stream %q", g.name, g.stream) }

func (g group) setupFailure(doing string, err error) error {
	code := codeSubscribe
	if !errors.Is(err, drivers.ErrOtherFleet) && (!answered(g.server.noteFailure(err)) || redis.IsAuthError(err)) {
		code = codeConnect
	}
	return drivers.Errorf(code, "%s %s: %w", doing, g, g.master.explain(err))
}

// failure is for an error of a subscription that is running.
func (g group) failure(doing string, err error) error {
	return failure(doing+" "+g.String(), g.server.noteFailure(g.master.explain(err)))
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

// info runs XINFO, and returns nil if the stream or the group does not exist.
func (g group) info(ctx context.Context, arguments ...any) (any, error) {
	reply, err := g.master.Do(ctx, append([]any{"xinfo"}, arguments...)...).Result()
	if redis.HasErrorPrefix(err, "no such key") || redis.HasErrorPrefix(err, "NOGROUP") {
		return nil, nil
	}
	return reply, err
}

func (g group) state(ctx context.Context) (groupState, error) {
	groups, err := g.info(ctx, "groups", g.stream)
	return g.findState(groups), err
}

// groupConsumer is a row of XINFO CONSUMERS.
type groupConsumer struct {
	pending int64
	idle    time.Duration
}

// consumers returns the group's consumers by name, or nil if there is no group.
func (g group) consumers(ctx context.Context) (map[string]groupConsumer, error) {
	rows, err := g.info(ctx, "consumers", g.stream, g.name)
	if rows == nil {
		return nil, err
	}
	named := map[string]groupConsumer{}
	for _, row := range list(rows) {
		about := pairs(row)
		named[text(about["name"])] = groupConsumer{number(about["pending"]), time.Duration(number(about["idle"])) * time.Millisecond}
	}
	return named, err
}

// streamState is the reply of XINFO STREAM. It is zero if there is no stream.
type streamState struct {
	length, added int64
	// first is the oldest entry that is kept, and last the newest that was ever
	// added. lastDeleted is the newest that XDEL removed.
	first, last, lastDeleted entryID
}

func (g group) describeStream(ctx context.Context) (streamState, error) {
	reply, err := g.info(ctx, "stream", g.stream)
	about := pairs(reply)
	return streamState{
		length: number(about["length"]), added: number(about["entries-added"]), first: idOf(item(about["first-entry"], 0)),
		last: idOf(about["last-generated-id"]), lastDeleted: idOf(about["max-deleted-entry-id"]),
	}, err
}

func (g group) hasEntry(ctx context.Context, from, to string) (bool, error) {
	entries, err := g.master.XRangeN(ctx, g.stream, from, to, 1).Result()
	return len(entries) > 0, err
}
