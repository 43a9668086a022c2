package redis

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// pendingPageSize is how many pending ids are asked for at once.
const pendingPageSize = 1000

// sweep takes over the pending entries of replicas that no longer exist, once they
// have been idle for grace, and those of any other consumer after claimAfter. Only
// the first replica does so. It never deletes a consumer, which might be reading.
func (r *reader) sweep(ctx context.Context, grace time.Duration) error {
	r.swept = time.Now()
	if r.sub.Replica > 0 {
		return nil
	}
	summary, err := r.master.XPending(ctx, r.stream, r.name).Result()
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
		err := r.eachIdlePage(ctx, owner, idle, "+", func(ids []string) error { return r.claim(ctx, ids, idle) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) isRemovedReplica(consumer string) bool {
	replica, ours := r.sub.ReplicaOf(consumer)
	return ours && replica >= int(r.replicas.Load())
}

// Rescale implements drivers.Rescaler. The next sweep acts on it.
func (c *consumer) Rescale(_ context.Context, replicas int) error {
	for _, r := range c.readers {
		r.replicas.Store(int32(replicas))
	}
	return nil
}

// eachIdlePage walks over owner's pending entries, up to the id end, that have been idle so long.
func (r *reader) eachIdlePage(ctx context.Context, owner string, idle time.Duration, end string, act func(ids []string) error) error {
	for start := "-"; ; {
		page, err := r.master.XPendingExt(ctx, &redis.XPendingExtArgs{
			Stream: r.stream, Group: r.name, Consumer: owner, Idle: idle, Start: start, End: end, Count: pendingPageSize,
		}).Result()
		if err != nil || len(page) == 0 {
			return err
		}
		ids := make([]string, len(page))
		for i, entry := range page {
			ids[i] = entry.ID
		}
		if err := act(ids); err != nil || len(page) < pendingPageSize {
			return err
		}
		start = "(" + ids[len(ids)-1]
	}
}

func (r *reader) claim(ctx context.Context, ids []string, idle time.Duration) error {
	won, err := r.master.XClaimJustID(ctx, r.claimOf(ids, idle)).Result()
	if err != nil {
		return err
	}
	for _, id := range won {
		if idOf(id).after(r.cursor) {
			r.recovering = true
		} else {
			r.claimed = append(r.claimed, id)
		}
	}
	return r.reportUnclaimed(ctx, ids, won)
}

func (r *reader) claimOf(ids []string, idle time.Duration) *redis.XClaimArgs {
	return &redis.XClaimArgs{Stream: r.stream, Group: r.name, Consumer: r.sub.ReplicaName(), MinIdle: idle, Messages: ids}
}

// reportUnclaimed counts the entries that XCLAIM passed over because they were
// trimmed. It drops those from the pending list without a word.
func (r *reader) reportUnclaimed(ctx context.Context, asked, won []string) error {
	var lost int64
	for _, id := range asked {
		// XCLAIM answers in the order in which it was asked.
		if len(won) > 0 && won[0] == id {
			won = won[1:]
		} else if kept, err := r.hasEntry(ctx, id, id); err != nil {
			return err
		} else if !kept {
			lost++
		}
	}
	r.reportLostWhilePending(lost)
	return nil
}

func (r *reader) fetchClaimed(ctx context.Context) error {
	ids := r.claimed[:min(r.conn.pageSize, len(r.claimed))]
	command := []any{"xclaim", r.stream, r.name, r.sub.ReplicaName(), 0}
	for _, id := range ids {
		command = append(command, id)
	}
	entries, err := r.conn.Do(ctx, command...).Slice()
	if err != nil {
		return err
	}
	r.claimed = r.claimed[len(ids):]
	won := make([]string, len(entries))
	for i, entry := range entries {
		won[i] = text(item(entry, 0))
	}
	if err := r.reportUnclaimed(ctx, ids, won); err != nil {
		return err
	}
	return r.deliver(ctx, entries)
}

// keepHeld resets the idle time of the entries that wait for the handler, so that
// no other consumer takes them for abandoned.
func (r *reader) keepHeld(ctx context.Context) error {
	cursor := r.sharedCursor.Load()
	if cursor == nil || r.unsettled.Load() == 0 {
		return nil
	}
	name, idle := r.sub.ReplicaName(), r.topic.ClaimAfter.Std()/4
	return r.eachIdlePage(ctx, name, idle, cursor.String(), func(ids []string) error {
		return r.master.XClaimJustID(ctx, r.claimOf(ids, idle)).Err()
	})
}
