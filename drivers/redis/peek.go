package redis

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// Peek implements drivers.Peeker. Listening takes nothing from other listeners.
func (c *PubSubConfig) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	if err := peek.CheckLive("Redis Pub/Sub keeps nothing"); err != nil {
		return err
	}
	listener, err := c.Subscribe(ctx, sub)
	if err != nil {
		return err
	}
	defer listener.Close(ctx, drivers.Leaving)
	return peek.Listen(ctx, listener.Receive)
}

// Peek implements drivers.Peeker. It reads ranges, which concern no group.
func (c *StreamsConfig) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	only, from := "", peek.From
	if from != "" && !from.Portable() {
		if err := c.CheckPosition(string(from)); err != nil {
			return drivers.BadPosition("%w", err)
		}
		only, from = splitPosition(from)
	}
	var generations map[string]generation
	var end entryID
	err := c.eachGroup(ctx, sub, "peeking for", func(g group) error {
		if only != "" && only != g.stream || peek.OutOfTime() {
			return nil
		}
		if generations == nil {
			generations = map[string]generation{}
			if _, err := sub.Notes.Load(ctx, generationsNote(g.name), &generations); err != nil {
				return err
			}
		}
		stream, err := g.describeStream(ctx)
		if stream.last.after(end) {
			end = stream.last
		}
		if err != nil || stream.length == 0 {
			return err
		}
		b := browser{group: g, topic: &c.Topic, conn: newBoundedConn(g.master, sub.Buffer, peek.Limit)}
		defer b.conn.close()
		b.idSuffix = idSuffixOf(generations[g.stream].Number)
		return b.peek(ctx, peek, from, stream.last)
	})
	if id, isID := parseID(string(from)); err == nil && isID && id.after(end) {
		return drivers.BadPosition("the last entry is %s", end)
	}
	return err
}

// browser reads one stream for a peek.
type browser struct {
	group
	topic    *StreamsTopic
	conn     *boundedConn
	idSuffix string
}

func (b *browser) peek(ctx context.Context, peek *drivers.Peek, from drivers.Position, last entryID) (err error) {
	show := func(entry any) bool {
		return peek.Merge(b.stream, b.message(entry, b.topic.BodyField, b.idSuffix, time.Now()))
	}
	start := firstIDAt(from).String()
	switch from {
	case "":
		return b.peekNext(ctx, last, show)
	case drivers.Latest:
		left := peek.Limit
		err = b.scan(ctx, "xrevrange", last.String(), "-", func(entry any) bool {
			start, left = text(item(entry, 0)), left-1
			return left > 0
		})
	}
	if err != nil {
		return err
	}
	return b.scan(ctx, "xrange", start, last.String(), show)
}

// peekNext shows the entries that the group has read and not finished, and then those that it has not read.
func (b *browser) peekNext(ctx context.Context, last entryID, show func(entry any) bool) error {
	state, err := b.state(ctx)
	start := "(" + state.lastDelivered.String()
	switch {
	case err != nil:
		return err
	case !state.exists && b.topic.StartFrom == drivers.Latest:
		return nil
	case !state.exists:
		start = firstIDAt(b.topic.StartFrom).String()
	case state.pending > 0:
		if more, err := b.scanPending(ctx, state.lastDelivered, show); err != nil || !more {
			return err
		}
	}
	return b.scan(ctx, "xrange", start, last.String(), show)
}

// scanPending visits the unfinished entries up to last, and reports whether visit wants more.
func (b *browser) scanPending(ctx context.Context, last entryID, visit func(entry any) bool) (more bool, err error) {
	const page = 100
	for from := "-"; ; {
		pending, err := b.master.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: b.stream, Group: b.name, Start: from, End: last.String(), Count: page}).Result()
		if err != nil {
			return false, err
		}
		for _, held := range pending {
			more, from = true, "("+held.ID
			err := b.scan(ctx, "xrange", held.ID, held.ID, func(entry any) bool {
				more = visit(entry)
				return false
			})
			if err != nil || !more {
				return false, err
			}
		}
		if len(pending) < page {
			return true, nil
		}
	}
}

// scan visits the entries of a range, until visit wants no more.
func (b *browser) scan(ctx context.Context, command, from, to string, visit func(entry any) bool) error {
	for {
		b.conn.expectPage()
		entries, err := b.conn.Do(ctx, command, b.stream, from, to, "count", b.conn.pageSize).Slice()
		if errors.Is(err, errOverBudget) {
			b.conn.pageSize = 1
			continue
		}
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			if !visit(entry) {
				return nil
			}
		}
		from = "(" + idAt(entries, len(entries)-1).String()
		b.conn.resizePage(entries)
	}
}
