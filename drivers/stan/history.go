package stan

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/stan.go"

	"subfleet/drivers"
)

// checkpoint is the note of how far a durable had come, which the protocol cannot tell.
type checkpoint struct {
	// Sequence and Time are those of a message that was received. A later one
	// without a higher sequence shows that the channel was made again.
	Sequence uint64 `json:"sequence"`
	Time     int64  `json:"time"`
	// Next is the first sequence that a sole reader had not finished when it
	// closed. It is zero once another may have read on.
	Next uint64 `json:"next"`
}

// idsNote is the set of channels that were made again, and so use their sequences
// again. Their ids carry each message's time. It is never erased, since a handler
// may remember ids for ever.
const idsNote = "stan/ids"

func (s *subscribeTopic) noteName(sub drivers.Subscription) string {
	return "stan/" + s.Channel + "/" + s.durable(sub) + "/" + s.QueueGroup
}

// loadHistory returns where a durable that does not exist is to begin. One that
// existed before has been lost with its channel, and latest would skip the backlog.
func (c *consumer) loadHistory(ctx context.Context) (from drivers.Position, found bool, err error) {
	var madeAgain map[string]string
	if _, err := c.sub.Notes.Load(ctx, idsNote, &madeAgain); err != nil {
		return "", false, err
	}
	_, c.idsCarryTime = madeAgain[c.topic.Channel]
	found, err = c.sub.Notes.Load(ctx, c.topic.noteName(c.sub), &c.checkpoint)
	if found && c.topic.StartFrom == drivers.Latest {
		return drivers.Earliest, true, err
	}
	return c.topic.StartFrom, found, err
}

// compareWithCheckpoint looks at the first message of a subscription.
func (c *consumer) compareWithCheckpoint(m *stan.Msg) error {
	switch last := c.checkpoint; {
	case m.Sequence <= last.Sequence && m.Timestamp > last.Time:
		if _, err := c.sub.Notes.Extend(c.alive, idsNote, map[string]string{c.topic.Channel: ""}); err != nil {
			return err
		}
		c.idsCarryTime = true
		c.sub.Events.Gap(0, fmt.Sprintf("channel %s was lost or deleted and made again, and whatever was unread went with it", c.topic.Channel))
	case last.Next != 0 && m.Sequence > last.Next:
		removed, err := c.removedBetween(last.Next, m.Sequence)
		if err != nil {
			return err
		}
		if removed {
			c.reportGap(last.Next, m.Sequence)
		}
	case last.Next == 0:
		if err := c.checkSinceLastReach(m); err != nil {
			return err
		}
	}
	c.save(c.alive, c.topic.noteName(c.sub), checkpoint{Sequence: m.Sequence, Time: m.Timestamp})
	c.saveReach(c.alive, reach{Sequence: m.Sequence, Open: true})
	return nil
}

// saveCheckpoint is for Close. A subscription without messages leaves the note as it is.
func (c *consumer) saveCheckpoint(ctx context.Context) {
	c.mu.Lock()
	now, gotNew := c.newest, c.gotNew
	c.mu.Unlock()
	if now.Sequence == 0 {
		return
	}
	// Past a redelivery lie messages that a former owner may have finished.
	if c.topic.QueueGroup == "" && gotNew {
		now.Next = c.finishedBefore.Load()
		if c.acked.Load() == c.arrived.Load() {
			now.Next = now.Sequence + 1
		}
	}
	c.save(ctx, c.topic.noteName(c.sub), now)
	c.saveReach(ctx, reach{Sequence: now.Sequence})
}

// save fails nothing, since a subscriber may be set to read on without PostgreSQL.
func (c *consumer) save(ctx context.Context, name string, note any) {
	if err := c.sub.Notes.Save(ctx, name, note); err != nil && ctx.Err() == nil {
		c.sub.Log.Warn("what the channel's limits remove before the next subscription may be miscounted", "error", err)
	}
}

// forgetNext is for a seek, after which a later message is no sign of a gap.
func (s *subscribeTopic) forgetNext(ctx context.Context, sub drivers.Subscription) error {
	var last checkpoint
	if _, err := sub.Notes.Load(ctx, s.noteName(sub), &last); err != nil {
		return err
	}
	if err := s.forgetReaches(ctx, sub); err != nil {
		return err
	}
	last.Next = 0
	return sub.Notes.Save(ctx, s.noteName(sub), last)
}

func (c *consumer) id(m *stan.Msg) string {
	channel := m.Subject
	if c.idsCarryTime {
		channel += "@" + strconv.FormatInt(m.Timestamp, 10)
	}
	return channel + "/" + strconv.FormatUint(m.Sequence, 10)
}
