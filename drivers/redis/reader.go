package redis

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

const (
	// blockFor bounds a wait, so that a dead server or a removed group is noticed.
	blockFor = 5 * time.Second
	// maxFetch keeps one fetch from holding up the server's other clients.
	maxFetch = 1024
	// XINFO GROUPS lists every group. With more than fewGroups, a reader that keeps
	// up asks only once in auditEvery, or the work would grow with their square.
	fewGroups  = 8
	auditEvery = time.Second
)

// reader moves one stream's entries into the inbox.
//
// Every owner of a replica has the same consumer name. So whatever a former owner
// fetched, before or after the takeover, and whatever reply was lost, is pending
// under that name. Each fetch therefore reads, in one transaction, first the pending
// entries beyond the last one delivered and then new ones, and can miss nothing.
type reader struct {
	group
	sub       drivers.Subscription
	topic     *StreamsTopic
	inbox     *drivers.Inbox
	partition int32
	// budget is the size that a reply should keep to.
	budget int
	client *redis.Client
	// allowance is how many more bytes the reply being read may take.
	allowance atomic.Int64

	// unsettled counts entries delivered to the inbox and not acknowledged, and
	// undelivered those that are pending and not in the inbox yet.
	unsettled, undelivered atomic.Int64
	// published is cursor, for other goroutines.
	published atomic.Pointer[entryID]

	// The rest belongs to the reading goroutine.
	cursor entryID
	// seen is the last entry that any consumer of the group is known to have.
	seen  entryID
	count int
	// recovering means that more entries may be pending beyond cursor.
	recovering bool
	// behind means that the last fetch was full, and empty that it brought nothing.
	behind, empty  bool
	groups         int
	audited, swept time.Time
	// claimed holds entries that were taken over after cursor had passed them.
	claimed []string
}

func (r *reader) open(ctx context.Context) error {
	if err := r.ensure(ctx, r.topic.StartFrom); err != nil {
		return err
	}
	node, err := r.node(ctx)
	if err != nil {
		return err
	}
	r.client = dedicated(node, blockFor+commandTimeout, func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := node.Dialer(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return meteredConn{conn, &r.allowance}, nil
	})
	r.count, r.recovering = 1, true
	r.allow(1)
	// Reading beyond the last possible entry tries the user's rights, and takes nothing.
	err = r.client.Do(ctx, r.readGroup(entryID{math.MaxUint64, math.MaxUint64}.previous().String())...).Err()
	if err == nil {
		err = r.sweep(ctx, 0)
	}
	if err != nil {
		_ = r.client.Close()
	}
	return err
}

// run returns only with an error.
func (r *reader) run(ctx context.Context) error {
	for {
		var err error
		r.allow(r.count)
		switch {
		case len(r.claimed) > 0:
			err = r.fetchClaimed(ctx)
		case time.Since(r.swept) >= blockFor:
			err = r.sweep(ctx, blockFor)
		default:
			err = r.fetch(ctx)
		}
		if errors.Is(err, errOverBudget) {
			r.count, r.recovering = 1, true
		} else if err != nil {
			return err
		}
	}
}

var errOverBudget = errors.New("the reply is larger than the subscriber's buffer")

// meteredConn gives up on a reply that outgrows its allowance. Redis limits a
// fetch only by count, and large entries may follow small ones without warning.
type meteredConn struct {
	net.Conn
	allowance *atomic.Int64
}

func (c meteredConn) Read(into []byte) (int, error) {
	if c.allowance.Load() < 0 {
		return 0, errOverBudget
	}
	n, err := c.Conn.Read(into)
	c.allowance.Add(-int64(n))
	return n, err
}

// allow sets the allowance for a fetch of count entries. A single one may have any size.
func (r *reader) allow(count int) {
	// Beside its entries a reply lists the groups, and repeats the entry that ended the wait.
	const overhead = 256 << 10
	if count == 1 {
		r.allowance.Store(math.MaxInt64)
	} else {
		r.allowance.Store(int64(3*r.budget + overhead))
	}
}

func (r *reader) readGroup(after string) []any {
	return []any{"xreadgroup", "group", r.name, r.sub.ReplicaName(), "count", r.count, "streams", r.stream, after}
}

// transact runs commands atomically, after wait if there is one, in one round trip.
func (r *reader) transact(ctx context.Context, wait []any, commands ...[]any) ([]any, error) {
	pipeline := r.client.Pipeline()
	if wait != nil {
		pipeline.Do(ctx, wait...)
	}
	pipeline.Do(ctx, "multi")
	for _, command := range commands {
		pipeline.Do(ctx, command...)
	}
	exec := pipeline.Do(ctx, "exec")
	sent, err := pipeline.Exec(ctx)
	if err != nil && !answered(err) {
		return nil, err
	}
	for _, command := range sent {
		if err := command.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
	}
	replies := list(exec.Val())
	if len(replies) != len(commands) {
		return nil, errors.New("the server did not run the transaction")
	}
	for _, reply := range replies {
		if err, failed := reply.(error); failed {
			return nil, err
		}
	}
	return replies, nil
}

// entriesOf reads the reply of XREADGROUP for one stream.
func entriesOf(reply any) []any { return list(item(item(reply, 0), 1)) }

func (r *reader) fetch(ctx context.Context) error {
	pending := r.readGroup(r.cursor.String())
	if r.recovering {
		replies, err := r.transact(ctx, nil, pending)
		if err != nil {
			return err
		}
		entries := entriesOf(replies[0])
		r.recovering, r.behind = len(entries) == r.count, true
		return r.deliverInOrder(ctx, entries)
	}

	// XREAD wakes every reader and takes nothing. A blocked XREADGROUP would
	// give the entry to a frozen owner alone, and leave this one waiting.
	var wait []any
	if !r.behind {
		wait = []any{"xread", "count", 1, "block", blockFor.Milliseconds(), "streams", r.stream, r.seen.String()}
	}
	commands := [][]any{pending, r.readGroup(">")}
	audit := r.groups <= fewGroups || r.behind || r.empty || time.Since(r.audited) > auditEvery
	if audit {
		groups := []any{"xinfo", "groups", r.stream}
		commands = [][]any{groups, {"xlen", r.stream}, commands[0], commands[1], groups}
	}
	replies, err := r.transact(ctx, wait, commands...)
	if err != nil {
		return err
	}
	if audit {
		if err := r.audit(ctx, replies[0], replies[4], number(replies[1]), len(entriesOf(replies[3]))); err != nil {
			return err
		}
		replies = replies[2:]
	}
	entries, fresh := entriesOf(replies[0]), entriesOf(replies[1])
	r.behind, r.empty = len(fresh) == r.count, len(fresh) == 0
	if !r.empty {
		r.seen = idOf(item(fresh[len(fresh)-1], 0))
	}
	// If more may be pending, the new entries wait their turn among those.
	if r.recovering = len(entries) == r.count; !r.recovering {
		entries = append(entries, fresh...)
	}
	return r.deliverInOrder(ctx, entries)
}

func (r *reader) deliverInOrder(ctx context.Context, entries []any) error {
	if len(entries) == 0 {
		return nil
	}
	if last := idOf(item(entries[len(entries)-1], 0)); last.after(r.cursor) {
		r.cursor = last
		r.published.Store(&last)
	}
	return r.deliver(ctx, entries)
}

// deliver puts entries into the inbox, and sizes the next fetch by them.
func (r *reader) deliver(ctx context.Context, entries []any) error {
	var trimmed []string
	size := 1
	r.undelivered.Store(int64(len(entries)))
	for i, entry := range entries {
		entries[i] = nil
		if id, fields := text(item(entry, 0)), list(item(entry, 1)); fields == nil {
			trimmed = append(trimmed, id)
		} else {
			message := newMessage(r.stream, id, fields, r.topic.BodyField)
			message.Receipt.Partition = r.partition
			size += message.Size() + entryOverhead + fieldOverhead*len(fields)
			r.unsettled.Add(1)
			if !r.inbox.Put(message) {
				return drivers.ErrClosed
			}
		}
		r.undelivered.Add(-1)
	}
	r.count = max(1, min(8*r.count, r.budget*len(entries)/size, r.sub.Window, maxFetch))
	if len(trimmed) == 0 {
		return nil
	}
	lost, err := r.client.XAck(ctx, r.stream, r.name, trimmed...).Result()
	r.reportLost(lost, "while they were pending")
	return err
}

// What the protocol adds to an entry, and to each of its names and values.
const (
	entryOverhead = 40
	fieldOverhead = 16
)
