package redis

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// pageSize is how many pending ids are asked for at once.
const pageSize = 1000

// sweep takes over the pending entries of replicas that no longer exist, once they
// have been idle for grace, and those of any other consumer after claimAfter. Only
// the first replica does so. It never deletes a consumer, which might be reading.
func (r *reader) sweep(ctx context.Context, grace time.Duration) error {
	r.swept = time.Now()
	if r.sub.Replica > 0 {
		return nil
	}
	r.allow(1)
	summary, err := r.client.XPending(ctx, r.stream, r.name).Result()
	if err != nil {
		return err
	}
	for owner := range summary.Consumers {
		idle := r.topic.ClaimAfter.Std()
		if owner == r.sub.ReplicaName() {
			continue
		} else if r.isRemovedReplica(owner) {
			idle = min(idle, grace)
		}
		err := r.eachIdlePage(ctx, r.client, owner, idle, "+", func(ids []string) error { return r.claim(ctx, ids, idle) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) isRemovedReplica(consumer string) bool {
	suffix, ours := strings.CutPrefix(consumer, r.sub.DurableName()+"-r")
	replica, err := strconv.Atoi(suffix)
	return ours && err == nil && replica >= r.sub.Replicas
}

// eachIdlePage walks over owner's pending entries, up to the id end, that have been idle so long.
func (r *reader) eachIdlePage(ctx context.Context, client redis.Cmdable, owner string, idle time.Duration, end string, act func(ids []string) error) error {
	for start := "-"; ; {
		page, err := client.XPendingExt(ctx, &redis.XPendingExtArgs{
			Stream: r.stream, Group: r.name, Consumer: owner, Idle: idle, Start: start, End: end, Count: pageSize,
		}).Result()
		if err != nil || len(page) == 0 {
			return err
		}
		ids := make([]string, len(page))
		for i, entry := range page {
			ids[i] = entry.ID
		}
		if err := act(ids); err != nil || len(page) < pageSize {
			return err
		}
		start = "(" + ids[len(ids)-1]
	}
}

// claimCounting runs XCLAIM, which drops trimmed entries from the pending list
// without a word; the list's length before and after tells how many.
func (r *reader) claimCounting(ctx context.Context, ids []string, idle time.Duration, options ...any) ([]any, error) {
	claim := []any{"xclaim", r.stream, r.name, r.sub.ReplicaName(), idle.Milliseconds()}
	for _, id := range ids {
		claim = append(claim, id)
	}
	count := []any{"xpending", r.stream, r.name}
	replies, err := r.transact(ctx, nil, count, append(claim, options...), count)
	if err != nil {
		return nil, err
	}
	r.reportLost(number(item(replies[0], 0))-number(item(replies[2], 0)), "while they were pending")
	return list(replies[1]), nil
}

func (r *reader) claim(ctx context.Context, ids []string, idle time.Duration) error {
	won, err := r.claimCounting(ctx, ids, idle, "justid")
	for _, id := range won {
		if idOf(id).after(r.cursor) {
			r.recovering = true
		} else {
			r.claimed = append(r.claimed, text(id))
		}
	}
	return err
}

func (r *reader) fetchClaimed(ctx context.Context) error {
	count := min(r.count, len(r.claimed))
	entries, err := r.claimCounting(ctx, r.claimed[:count], 0)
	if err != nil {
		return err
	}
	r.claimed = r.claimed[count:]
	return r.deliver(ctx, entries)
}

// keepHeld resets the idle time of the entries that wait for the handler, so that
// no other consumer takes them for abandoned.
func (r *reader) keepHeld(ctx context.Context) error {
	cursor := r.published.Load()
	if cursor == nil || r.unsettled.Load() == 0 {
		return nil
	}
	name, idle := r.sub.ReplicaName(), r.topic.ClaimAfter.Std()/4
	return r.eachIdlePage(ctx, r.server.UniversalClient, name, idle, cursor.String(), func(ids []string) error {
		return r.server.XClaimJustID(ctx, &redis.XClaimArgs{Stream: r.stream, Group: r.name, Consumer: name, MinIdle: idle, Messages: ids}).Err()
	})
}
