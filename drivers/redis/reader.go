package redis

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
	"subfleet/message"
)

// blockFor bounds a wait, so that a dead server or a removed group is noticed.
const blockFor = 5 * time.Second

// reader moves one stream's entries into the inbox.
//
// Every owner of a replica has the same consumer name. So whatever a former owner
// fetched, before or after the takeover, and whatever reply was lost, is pending
// under that name. Each fetch therefore reads new entries, and then asks for the
// first pending entry beyond the last one delivered. If that is an older one, the
// reader goes through the pending entries instead, and so can miss nothing.
//
// It uses no transaction, because Redis 7.0 refuses those at maxmemory.
type reader struct {
	group
	topic     *StreamsTopic
	inbox     *drivers.Inbox
	partition int32
	// idSuffix tells this generation of the stream from earlier ones.
	idSuffix string
	// markers are the consumers that show the generation and the fleet.
	markers []string
	conn    *boundedConn

	// replicas is their present number.
	replicas atomic.Int32
	// unsettled counts entries delivered to the inbox and not acknowledged.
	unsettled atomic.Int64
	// unqueued counts the entries of a fetch that have yet to reach the inbox.
	unqueued atomic.Int64
	// sharedCursor is cursor, for other goroutines.
	sharedCursor atomic.Pointer[entryID]
	// newest is the newest entry that this reader knows the stream to have held.
	newest atomic.Pointer[entryID]

	// The rest belongs to the reading goroutine.

	// cursor is the last entry that was put into the inbox.
	cursor entryID
	// seen is the last entry that any consumer of the group is known to have.
	seen entryID
	// recovering means that more entries may be pending beyond cursor.
	recovering bool
	// behind means that the last fetch was full, and empty that it brought nothing.
	behind, empty bool
	lastCheck     gapCheck
	swept         time.Time
	// claimed holds entries that were taken over after cursor had passed them.
	claimed []string
}

// open takes the stream over, and starts no reading yet.
func (r *reader) open(ctx context.Context, budget func() int) error {
	r.conn, r.recovering = newBoundedConn(r.master, budget, r.sub.Window), true
	// A failure of the markers' XREADGROUP also shows that the user lacks the right to read.
	err := r.touchMarkers(ctx)
	if err == nil {
		err = r.sweep(ctx, 0)
	}
	if err != nil {
		r.conn.close()
	}
	return err
}

// run returns only with an error.
func (r *reader) run(ctx context.Context) error {
	for {
		var err error
		r.conn.expectPage()
		switch {
		case len(r.claimed) > 0:
			err = r.fetchClaimed(ctx)
		case time.Since(r.swept) >= blockFor:
			err = r.sweep(ctx, blockFor)
		case r.recovering:
			err = r.fetchPending(ctx)
		default:
			err = r.fetchNew(ctx)
		}
		if errors.Is(err, errOverBudget) {
			r.conn.pageSize, r.recovering, r.lastCheck.unchecked = 1, true, unknown
		} else if err != nil {
			return err
		}
	}
}

func (r *reader) readGroup(after string) []any {
	return []any{"xreadgroup", "group", r.name, r.sub.ReplicaName(), "count", r.conn.pageSize, "streams", r.stream, after}
}

// entriesOf reads the reply of XREADGROUP for one stream.
func entriesOf(reply any) []any { return list(item(item(reply, 0), 1)) }

// idAt returns the id of an entry in a list of entries or of pending entries.
func idAt(entries []any, index int) entryID { return idOf(item(entries[index], 0)) }

func (r *reader) fetchPending(ctx context.Context) error {
	reply, err := r.conn.Do(ctx, r.readGroup(r.cursor.String())...).Result()
	if err != nil {
		return err
	}
	entries := entriesOf(reply)
	r.recovering, r.behind = len(entries) == r.conn.pageSize, true
	return r.deliverInOrder(ctx, entries)
}

func (r *reader) fetchNew(ctx context.Context) error {
	pipeline := r.conn.Pipeline()
	if !r.behind {
		// XREAD wakes every reader and takes nothing. A blocked XREADGROUP would
		// give the entry to a frozen owner alone, and leave this one waiting.
		pipeline.Do(ctx, "xread", "count", 1, "block", blockFor.Milliseconds(), "streams", r.stream, r.seen.String())
	}
	var before, length, after *redis.Cmd
	checking := r.gapCheckDue()
	if checking {
		before, length = pipeline.Do(ctx, "xinfo", "groups", r.stream), pipeline.Do(ctx, "xlen", r.stream)
	}
	read := pipeline.Do(ctx, r.readGroup(">")...)
	if checking {
		after = pipeline.Do(ctx, "xinfo", "groups", r.stream)
	}
	firstPending := pipeline.Do(ctx, "xpending", r.stream, r.name, "("+r.cursor.String(), "+", 1, r.sub.ReplicaName())
	if err := runPipeline(ctx, pipeline); err != nil {
		return err
	}

	fresh, pending := entriesOf(read.Val()), list(firstPending.Val())
	r.behind, r.empty = len(fresh) == r.conn.pageSize, len(fresh) == 0
	r.recovering = len(pending) > 0 && (r.empty || idAt(fresh, 0).after(idAt(pending, 0)))
	if !r.empty {
		r.seen = idAt(fresh, len(fresh)-1)
	} else if checking {
		r.seen = r.findState(after.Val()).lastDelivered
	}
	if !checking {
		r.lastCheck.skip(len(fresh))
	} else if err := r.checkForGap(ctx, before.Val(), after.Val(), number(length.Val()), len(fresh)); err != nil {
		return err
	}
	if r.recovering {
		// The new entries are pending now, and wait their turn among the others.
		r.lastCheck.unchecked = unknown
		return nil
	}
	return r.deliverInOrder(ctx, fresh)
}

func (r *reader) deliverInOrder(ctx context.Context, entries []any) error {
	if len(entries) == 0 {
		return nil
	}
	if last := idAt(entries, len(entries)-1); last.after(r.cursor) {
		r.cursor = last
		r.sharedCursor.Store(&last)
		r.noteNewest(last)
	}
	return r.deliver(ctx, entries)
}

// message is an entry of the group's stream, without a receipt.
func (g *group) message(entry any, bodyField, idSuffix string, now time.Time) message.Message {
	id, msg := item(entry, 0), newMessage(list(item(entry, 1)), bodyField)
	msg.ID, msg.Topic, msg.Time = g.stream+"/"+text(id)+idSuffix, g.stream, idOf(id).time(now)
	return msg
}

// deliver puts entries into the inbox.
func (r *reader) deliver(ctx context.Context, entries []any) error {
	var trimmed []string
	r.conn.resizePage(entries)
	now := time.Now()
	defer r.unqueued.Store(0)
	for i, entry := range entries {
		entries[i] = nil
		r.unqueued.Store(int64(len(entries) - i))
		id, fields := text(item(entry, 0)), list(item(entry, 1))
		if fields == nil {
			trimmed = append(trimmed, id)
			continue
		}
		msg := r.message(entry, r.topic.BodyField, r.idSuffix, now)
		msg.Receipt = message.Receipt{Partition: r.partition, Ref: id}
		r.unsettled.Add(1)
		if !r.inbox.Put(msg) {
			return drivers.ErrClosed
		}
	}
	if len(trimmed) == 0 {
		return nil
	}
	lost, err := r.master.XAck(ctx, r.stream, r.name, trimmed...).Result()
	r.reportLostWhilePending(lost)
	return err
}
