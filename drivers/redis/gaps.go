package redis

import (
	"context"
	"fmt"
	"time"
)

// audit reports entries that were trimmed before the group had read them.
func (r *reader) audit(ctx context.Context, groupsBefore, groupsAfter any, length int64, fetched int) error {
	before, after := r.findState(groupsBefore), r.findState(groupsAfter)
	r.groups, r.audited, r.seen = len(list(groupsAfter)), time.Now(), after.lastDelivered
	if before.read == unknown || after.read == unknown {
		return nil
	}
	// Newer servers make the count of entries read jump over those trimmed.
	lost := after.read - before.read - int64(fetched)
	if lost <= 0 && before.lag > length {
		// Redis 7.0 leaves them in the lag for good, unless the count is corrected.
		lost = before.lag - length
		err := r.client.Do(ctx, "xgroup", "setid", r.stream, r.name, after.lastDelivered.String(), "entriesread", after.read+lost).Err()
		if err != nil {
			return err
		}
		// It also forgets that count when it replays its append-only file. Trimming
		// goes from the oldest, so nothing is lost while one that was read is left.
		if left, err := r.hasEntry(ctx, "-", before.lastDelivered.String()); left || err != nil {
			return err
		}
	}
	r.reportLost(lost, "before they were read")
	return nil
}

func (r *reader) reportLost(count int64, when string) {
	if count > 0 {
		r.sub.Events.Gap(count, fmt.Sprintf("entries of stream %q were trimmed or deleted %s", r.stream, when))
	}
}

// lag counts the entries that have not reached the inbox. Where Redis cannot count
// those left, the stream's length stands in.
func (r *reader) lag(ctx context.Context) (int64, error) {
	state, err := r.state(ctx)
	if err != nil {
		return 0, err
	}
	left, err := r.server.XLen(ctx, r.stream).Result()
	if state.lag != unknown {
		left = min(left, state.lag)
	}
	if left > 0 && err == nil {
		var more bool
		if more, err = r.hasEntry(ctx, "("+state.lastDelivered.String(), "+"); !more {
			left = 0
		}
	}
	return left + r.undelivered.Load(), err
}

func (r *reader) hasEntry(ctx context.Context, from, to string) (bool, error) {
	entries, err := r.server.XRangeN(ctx, r.stream, from, to, 1).Result()
	return len(entries) > 0, err
}
