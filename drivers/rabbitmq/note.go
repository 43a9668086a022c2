package rabbitmq

import (
	"context"
	"fmt"
	"time"
)

// note is what a replica's next connection needs to know. The driver goes on
// without it, so that it can reconnect while PostgreSQL is away.
type note struct {
	// Queue has existed. If it is missing, its messages are lost.
	Queue string `json:"queue"`
	// Prefetch, unless it is 0, is as many messages as fit into memory.
	Prefetch int `json:"prefetch,omitempty"`
	// Waiting is the least that a consumer left in the queue when it closed.
	Waiting int64 `json:"waiting,omitempty"`
	lastConsumer
}

const noteTimeout = time.Second

func (c *consumer) noteName() string { return fmt.Sprintf("rabbitmq-r%d", c.sub.Replica) }

func (c *consumer) loadNote(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	c.note = note{}
	if _, err := c.sub.Notes.Load(ctx, c.noteName(), &c.note); err != nil {
		c.sub.Log.Warn("cannot tell whether the queue is the one that was read before", "error", err)
	}
}

func (c *consumer) saveNote(ctx context.Context, next note) {
	if next == c.note {
		return
	}
	c.note = next
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	if err := c.sub.Notes.Save(ctx, c.noteName(), next); err != nil {
		c.sub.Log.Warn("cannot record the queue for the next connection", "error", err)
	}
}

// nextPrefetch is lower after a connection that was lost with a full inbox. The
// broker drops a client that reads nothing for 30 s. With the same prefetch it
// would do so again and again, and a call that takes longer could never finish.
func (c *consumer) nextPrefetch() int {
	switch held := c.heldWhenFull.Load(); {
	case held > 0 && c.link.IsClosed():
		return int(held)
	case c.acks.settled.Load() > 0 && c.inbox.Err() == nil:
		// Messages were flowing, so the next owner tries the whole prefetch.
		return 0
	}
	return c.note.Prefetch
}
