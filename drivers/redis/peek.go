package redis

import (
	"context"
	"errors"
	"strconv"
	"time"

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
		if number := generations[g.stream].Number; number > 1 {
			b.idSuffix = generationMark + strconv.Itoa(number)
		}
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
	start := firstIDAt(from).String()
	switch from {
	case "":
		start, err = b.nextOfGroup(ctx, last)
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
	return b.scan(ctx, "xrange", start, last.String(), func(entry any) bool {
		return peek.Merge(b.stream, b.message(entry, b.topic.BodyField, b.idSuffix, time.Now()))
	})
}

// nextOfGroup returns the start of a range: the group's first entry that is not finished.
func (b *browser) nextOfGroup(ctx context.Context, last entryID) (string, error) {
	state, err := b.state(ctx)
	switch {
	case err != nil:
		return "", err
	case state.pending > 0:
		summary, err := b.master.Do(ctx, "xpending", b.stream, b.name).Result()
		if first := text(item(summary, 1)); err != nil || first != "" {
			return first, err
		}
	case !state.exists && b.topic.StartFrom == drivers.Latest:
		return "(" + last.String(), nil
	case !state.exists:
		return firstIDAt(b.topic.StartFrom).String(), nil
	}
	return "(" + state.lastDelivered.String(), nil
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
