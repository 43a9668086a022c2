package redis

import (
	"context"
	"fmt"
	"time"
)

// XINFO GROUPS lists every group. With more than fewGroups, a reader that keeps
// up asks only once in gapCheckInterval, or the work would grow with their square.
const (
	fewGroups        = 8
	gapCheckInterval = time.Second
)

// gapCheck is what the last look for a gap found.
type gapCheck struct {
	at     time.Time
	groups int
	state  groupState
	// unchecked counts the entries fetched since, and may be unknown.
	unchecked int64
}

func (c *gapCheck) skip(fetched int) {
	if c.unchecked != unknown {
		c.unchecked += int64(fetched)
	}
}

func (r *reader) gapCheckDue() bool {
	return r.lastCheck.groups <= fewGroups || r.behind || r.empty || time.Since(r.lastCheck.at) > gapCheckInterval
}

// checkForGap reports entries that were removed before the group had read them.
// It compares Redis's count of the entries read, just before and after a fetch.
func (r *reader) checkForGap(ctx context.Context, groupsBefore, groupsAfter any, length int64, fetched int) error {
	before, after, former := r.findState(groupsBefore), r.findState(groupsAfter), r.lastCheck
	r.lastCheck = gapCheck{at: time.Now(), groups: len(list(groupsAfter)), state: after}
	if before.read == unknown || after.read == unknown {
		return r.checkWithoutCount(ctx, before, after)
	}
	// Newer servers make the count jump over the entries that were trimmed.
	since, lost := before.lastDelivered, after.read-before.read-int64(fetched)
	if alone := r.replicas.Load() == 1 && r.topic.Group == ""; alone && former.unchecked > 0 && former.state.read != unknown {
		since, lost = former.state.lastDelivered, after.read-former.state.read-former.unchecked-int64(fetched)
	}
	if lost <= 0 {
		var err error
		if lost, err = r.correctCount(ctx, before, after, length); err != nil || lost == 0 {
			return err
		}
	}
	// The count alone proves nothing: another consumer may have read in between,
	// and Redis 7.0 forgets it in a restart or a failover.
	stream, err := r.describeStream(ctx)
	if err == nil && (stream.trimmedBeyond(since) || stream.lastDeleted.after(since)) {
		r.reportLostUnread(lost)
	}
	return err
}

// correctCount mends a lag that counts entries which are not there, as Redis 7.0
// would do for good. It returns how many of them may have been trimmed.
func (r *reader) correctCount(ctx context.Context, before, after groupState, length int64) (trimmed int64, err error) {
	trimmed = max(before.lag-length, 0)
	excess := trimmed
	if excess == 0 && !r.behind && after.lag > 0 {
		if more, err := r.hasEntry(ctx, "("+after.lastDelivered.String(), "+"); more || err != nil {
			return 0, err
		}
		excess = after.lag
	}
	if excess == 0 {
		return 0, nil
	}
	r.lastCheck.state.read += excess
	return trimmed, r.master.Do(ctx, r.setPosition(after.lastDelivered, after.read+excess)...).Err()
}

// checkWithoutCount reports gaps of unknown size. Redis drops its count when it
// comes upon deleted entries, and finds it again at the stream's first entry,
// which a group in the middle reaches only if the stream is trimmed beyond it.
func (r *reader) checkWithoutCount(ctx context.Context, before, after groupState) error {
	dropped, found := before.read != unknown, after.read != unknown && before.lastDelivered != entryID{}
	if !dropped && !found {
		return nil
	}
	stream, err := r.describeStream(ctx)
	if err == nil && (stream.trimmedBeyond(before.lastDelivered) || dropped && stream.lastDeleted.after(before.lastDelivered)) {
		r.reportLostUnread(0)
	}
	return err
}

// noteNewest remembers an entry that the stream has held.
func (r *reader) noteNewest(id entryID) {
	for known := r.newest.Load(); known == nil || id.after(*known); known = r.newest.Load() {
		r.newest.CompareAndSwap(known, &id)
	}
}

// lookAtEnd notes the stream's last entry, which a reader with a backlog has not seen.
func (r *reader) lookAtEnd(ctx context.Context) error {
	if r.unsettled.Load() == 0 {
		return nil
	}
	last, err := r.master.XRevRangeN(ctx, r.stream, "+", "-", 1).Result()
	if len(last) > 0 {
		r.noteNewest(idOf(last[0].ID))
	}
	return err
}

// checkForRollback reports a gap if an entry that the stream has held is missing
// and was neither trimmed nor deleted: Redis has gone back to an earlier state.
func (r *reader) checkForRollback(ctx context.Context, newest string) error {
	id, noted := parseID(newest)
	if !noted {
		return nil
	}
	if kept, err := r.hasEntry(ctx, newest, newest); kept || err != nil {
		return err
	}
	stream, err := r.describeStream(ctx)
	if err == nil && (id.after(stream.last) || id.after(stream.lastDeleted) && !stream.trimmedBeyond(id)) {
		r.sub.Events.Gap(0, fmt.Sprintf("Redis lost the last entries of stream %q in a crash or a failover", r.stream))
	}
	return err
}

// trimmedBeyond reports whether the entries after id may have been trimmed.
// Trimming goes from the oldest, so none were while an earlier one is left.
func (s streamState) trimmedBeyond(id entryID) bool {
	return s.added > s.length && (s.length == 0 || s.first.after(id))
}

// reportLostUnread takes 0 for a count that is not known.
func (r *reader) reportLostUnread(count int64) {
	r.sub.Events.Gap(count, fmt.Sprintf("entries of stream %q were trimmed or deleted before they were read", r.stream))
}

func (r *reader) reportLostWhilePending(count int64) {
	if count > 0 {
		r.sub.Events.Gap(count, fmt.Sprintf("entries of stream %q were trimmed or deleted while they were pending", r.stream))
	}
}
