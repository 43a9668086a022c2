package stan

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/stan.go"

	"subfleet/drivers"
)

// In a queue group, and after a crash, a missing sequence may have been finished
// by another. What shows that the channel's limits have overtaken the subscriber
// is that it is then given the oldest message that the channel has.

// checkEvery spaces the looks at the channel's oldest message, since a member sees jumps all the time.
const checkEvery = time.Second

// reach is the note of how far one replica has received.
type reach struct {
	Sequence uint64 `json:"sequence"`
	// Open means that it has gone on from there, and is still reading or has crashed.
	Open bool `json:"open"`
}

func (s *subscribeTopic) reachName(sub drivers.Subscription, replica int) string {
	return s.noteName(sub) + "/r" + strconv.Itoa(replica)
}

func (c *consumer) saveReach(ctx context.Context, now reach) {
	c.save(ctx, c.topic.reachName(c.sub, c.sub.Replica), now)
}

// forgetReaches is for a seek or a purge.
func (s *subscribeTopic) forgetReaches(ctx context.Context, sub drivers.Subscription) error {
	for replica := range max(sub.Replicas, sub.MaxReplicas, 1) {
		if err := sub.Notes.Erase(ctx, s.reachName(sub, replica)); err != nil {
			return err
		}
	}
	return nil
}

// checkSinceLastReach looks at the first message of a subscription. It passes over notes that cannot be read.
func (c *consumer) checkSinceLastReach(m *stan.Msg) error {
	var highest uint64
	var crashed, othersRead bool
	for replica := range max(c.sub.Replicas, c.sub.MaxReplicas, 1) {
		var last reach
		if _, err := c.sub.Notes.Load(c.alive, c.topic.reachName(c.sub, replica), &last); err != nil || last.Open && last.Sequence > m.Sequence {
			continue
		}
		highest = max(highest, last.Sequence)
		if replica == c.sub.Replica {
			crashed = last.Open
		} else {
			othersRead = othersRead || last.Open
		}
	}
	if highest == 0 || othersRead && !crashed {
		return nil
	}
	return c.checkOvertaken(highest, m)
}

// checkMemberJump looks at a later message of a group's member. The server holds
// messages back only while every member has as many as it may.
func (c *consumer) checkMemberJump(m *stan.Msg) error {
	var err error
	if c.wasFull && c.previous != 0 && m.Sequence > c.previous+1 && time.Since(c.checkedAt) >= checkEvery {
		c.checkedAt = time.Now()
		err = c.checkOvertaken(c.previous, m)
	}
	c.wasFull = c.arrived.Load()+1-c.acked.Load() >= int64(c.maxInflight)
	return err
}

// checkOvertaken reports a gap if the channel has nothing left between a sequence and a message that does not follow it.
func (c *consumer) checkOvertaken(after uint64, m *stan.Msg) error {
	if m.Sequence <= after+1 {
		return nil
	}
	removed, err := c.removedBetween(after+1, m.Sequence)
	if removed {
		c.sub.Events.Gap(0, fmt.Sprintf("the limits of channel %s removed messages %d to %d, and the server cannot tell how many of them had been read",
			c.topic.Channel, after+1, m.Sequence-1))
	}
	return err
}

// removedBetween reports whether the channel has no message from one sequence up to another.
func (c *consumer) removedBetween(from, to uint64) (bool, error) {
	oldest, err := c.peek(c.alive, c.topic.Channel, stan.StartAtSequence(from), requestTimeout)
	if err != nil {
		return false, fmt.Errorf("looking for message %d of channel %s: %w", from, c.topic.Channel, err)
	}
	return oldest.Sequence >= to, nil
}
