package redis

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// countingTime bounds how long a subscriber's streams are counted for one seek or start.
const countingTime = 5 * time.Second

// firstIDAt returns the lowest id that a time or an entry id stands for, and the
// zero id for any other position.
func firstIDAt(at drivers.Position) entryID {
	if start, ok := at.Time(); ok {
		return entryID{millis: uint64(max(start.Add(time.Millisecond-1).UnixMilli(), 0))}
	}
	if id, ok := parseID(string(at)); ok {
		return id
	}
	return entryID{}
}

// locate returns what a group at this position has read last, and how many
// entries that makes, if they can be counted. Lag and gaps are reckoned from that.
func (g group) locate(ctx context.Context, at drivers.Position) (lastRead entryID, entriesRead int64, err error) {
	stream, err := g.describeStream(ctx)
	lastRead = firstIDAt(at).previous()
	switch {
	case err != nil:
		return lastRead, unknown, err
	case at == drivers.Latest || !stream.last.after(lastRead):
		// A group beyond the end would pass over whatever is added before it.
		return stream.last, stream.added, nil
	case stream.lastDeleted.after(lastRead):
		// Redis stops counting where an entry was deleted.
		return lastRead, unknown, nil
	case stream.length == 0 || stream.first.after(lastRead):
		return lastRead, stream.added - stream.length, nil
	}
	ahead, err := g.countEntries(ctx, lastRead, stream.last)
	if ahead == unknown {
		return lastRead, unknown, err
	}
	return lastRead, stream.added - ahead, nil
}

// countEntries reads the entries after from and up to last, as Redis has no
// command that counts them. It returns unknown if that takes too long.
func (g group) countEntries(ctx context.Context, from, last entryID) (count int64, err error) {
	conn := newBoundedConn(g.master, func() int { return g.sub.Buffer() / 2 }, maxPage)
	defer conn.close()
	for began := time.Now(); last.after(from); {
		if time.Since(began) > g.countingTime {
			return unknown, nil
		}
		conn.expectPage()
		entries, err := conn.Do(ctx, "xrange", g.stream, "("+from.String(), last.String(), "count", conn.pageSize).Slice()
		switch {
		case errors.Is(err, errOverBudget):
			conn.pageSize = 1
		case err != nil:
			return unknown, err
		case len(entries) == 0:
			return count, nil
		default:
			count, from = count+int64(len(entries)), idAt(entries, len(entries)-1)
			conn.resizePage(entries)
		}
	}
	return count, nil
}

// create makes the group at a position, unless it exists by now.
func (g group) create(ctx context.Context, at drivers.Position) error {
	lastRead, entriesRead, err := g.locate(ctx, at)
	if err != nil {
		return err
	}
	err = g.master.Do(ctx, "xgroup", "create", g.stream, g.name, lastRead.String(), "mkstream", "entriesread", entriesRead).Err()
	if redis.HasErrorPrefix(err, "BUSYGROUP") {
		return nil
	}
	return err
}

// move drops the group's pending entries, and sets its position.
func (g group) move(ctx context.Context, to drivers.Position) error {
	consumers, err := g.consumers(ctx)
	if err != nil {
		return err
	} else if consumers == nil {
		return g.create(ctx, to)
	}
	lastRead, entriesRead, err := g.locate(ctx, to)
	if err != nil {
		return err
	}
	pipeline := g.master.Pipeline()
	for name, consumer := range consumers {
		if consumer.pending > 0 {
			pipeline.XGroupDelConsumer(ctx, g.stream, g.name, name)
		}
	}
	pipeline.Do(ctx, g.setPosition(lastRead, entriesRead)...)
	return runPipeline(ctx, pipeline)
}

func (g group) setPosition(lastRead entryID, entriesRead int64) []any {
	return []any{"xgroup", "setid", g.stream, g.name, lastRead.String(), "entriesread", entriesRead}
}

// returnFromTheFuture mends a group that someone has set beyond the stream's end
// and the present. It would pass over new entries until the clock got there.
func (g group) returnFromTheFuture(ctx context.Context) error {
	state, err := g.state(ctx)
	if err != nil || !state.lastDelivered.after(lastIDAt(time.Now())) {
		return err
	}
	stream, err := g.describeStream(ctx)
	if err != nil || !state.lastDelivered.after(stream.last) {
		return err
	}
	if err = g.master.Do(ctx, g.setPosition(stream.last, stream.added)...).Err(); err == nil {
		g.sub.Events.Gap(0, g.String()+" stood in the future, and passed over the entries that were added meanwhile")
	}
	return err
}
