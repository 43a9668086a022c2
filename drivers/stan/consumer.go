package stan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/stan.go"
	"github.com/nats-io/stan.go/pb"

	"subfleet/drivers"
	"subfleet/message"
)

// endlessAckWait never ends. A deadline cannot be extended, and none is needed: the
// server sends unacknowledged messages again when their client leaves or returns.
const endlessAckWait = 10 * 365 * 24 * time.Hour

type consumer struct {
	*session
	topic        *subscribeTopic
	sub          drivers.Subscription
	subscription stan.Subscription
	maxInflight  int
	// alive ends with the subscription.
	alive context.Context
	end   context.CancelFunc

	inbox *drivers.Inbox
	// taken is what Receive has out of the inbox, but has not returned.
	taken []message.Message
	// previous is the last sequence that was sent for the first time.
	previous uint64
	// wasFull means that it left a member of a group with all that the server allows it.
	wasFull   bool
	checkedAt time.Time
	// checkpoint is as the subscription found it; see also idsNote.
	checkpoint   checkpoint
	idsCarryTime bool

	// mu guards newest, the message with the highest sequence that has arrived.
	mu     sync.Mutex
	newest checkpoint
	// gotNew means that not all that has arrived was a redelivery.
	gotNew bool
	// finishedBefore is the first sequence that may be unfinished.
	finishedBefore           atomic.Uint64
	arrived, returned, acked atomic.Int64
	// wasShared means that other replicas have read beside this subscription.
	wasShared atomic.Bool
}

// Subscribe implements drivers.Config.
func (c *config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	// The inbox needs no limits, since arrive sheds bodies and maxInflight holds.
	con := &consumer{topic: &c.Topic, sub: sub, inbox: drivers.NewInbox(math.MaxInt, math.MaxInt)}
	con.alive, con.end = context.WithCancel(context.Background())
	var err error
	if con.session, err = c.Connection.open(ctx, sub.Env, c.Topic.clientID(sub), con.fail); err != nil {
		con.end()
		return nil, err
	}
	if err := con.subscribe(ctx); err != nil {
		con.fail(err)
		con.drop()
		return nil, err
	}
	return con, nil
}

func (c *consumer) subscribe(ctx context.Context) error {
	from, noted, err := c.loadHistory(ctx)
	if err != nil {
		return err
	}
	if c.maxInflight, err = c.chooseMaxInflight(ctx); err != nil {
		return err
	}
	// Messages wait until the note is there, as the first one replaces it.
	attached := make(chan struct{})
	defer close(attached)
	c.subscription, err = c.attach(ctx, c.topic, c.sub, from, c.maxInflight, func(m *stan.Msg) {
		<-attached
		c.arrive(m)
	})
	if err != nil || noted {
		return err
	}
	return c.sub.Notes.Save(ctx, c.topic.noteName(c.sub), checkpoint{})
}

// chooseMaxInflight turns a bound in bytes into the server's bound in messages,
// by the size of the channel's last message.
func (c *consumer) chooseMaxInflight(ctx context.Context) (int, error) {
	// An empty channel says nothing, so this wait is all that tells it is empty.
	const wait, fewest = 200 * time.Millisecond, 16
	if c.topic.MaxInflight > 0 {
		return c.topic.MaxInflight, nil
	}
	sample, err := c.peek(ctx, c.topic.Channel, stan.StartWithLastReceived(), wait)
	if errors.Is(err, errNoMessage) {
		return c.sub.Window, nil
	}
	if err != nil {
		return 0, drivers.Errorf(codeSubscribe, "subscribing to channel %s: %w", c.topic.Channel, err)
	}
	return min(c.sub.Window, max(c.sub.Buffer()/2/(len(sample.Data)+1), fewest)), nil
}

// Window implements drivers.Windowed.
func (c *consumer) Window() int { return c.maxInflight }

func (c *consumer) fail(err error) {
	c.inbox.Fail(err)
	c.end()
}

// arrive is the subscription's callback. It must not wait for Receive, as the
// library would buffer what follows without bound.
func (c *consumer) arrive(m *stan.Msg) {
	defer drivers.Recover(c.sub.Log, c.fail)
	if c.arrived.Load() == 0 {
		if err := c.compareWithCheckpoint(m); err != nil {
			c.fail(&drivers.Error{Code: codeSubscribe, Err: err})
			return
		}
		c.finishedBefore.Store(m.Sequence)
	}
	if !m.Redelivered {
		if err := c.checkJump(m); err != nil {
			c.fail(&drivers.Error{Code: codeLost, Err: err})
			return
		}
		c.previous = m.Sequence
	}
	c.mu.Lock()
	c.gotNew = c.gotNew || !m.Redelivered
	if m.Sequence > c.newest.Sequence {
		c.newest = checkpoint{Sequence: m.Sequence, Time: m.Timestamp}
	}
	c.mu.Unlock()
	c.arrived.Add(1)
	msg := c.withoutBody(m)
	// The server cannot be told to pause. Past the bound, of which taken has the
	// other half, the body is left out here and read again in its turn.
	if _, held := c.inbox.Held(); held <= c.sub.Buffer()/2 {
		msg.Body = bodyOf(m)
	}
	c.inbox.Put(msg)
}

func (c *consumer) withoutBody(m *stan.Msg) message.Message {
	return message.Message{
		ID: c.id(m), Topic: m.Subject, Position: message.Position{Offset: int64(m.Sequence), Known: true},
		Time: time.Unix(0, m.Timestamp), Receipt: message.Receipt{Offset: int64(m.Sequence)},
	}
}

func bodyOf(m *stan.Msg) []byte {
	if m.Data == nil {
		return []byte{}
	}
	return m.Data
}

// checkJump tells messages that the channel's limits removed from those that
// NATS dropped on the way, which only a new subscription brings again.
func (c *consumer) checkJump(m *stan.Msg) error {
	if c.topic.QueueGroup != "" {
		return c.checkMemberJump(m)
	}
	if c.previous == 0 || m.Sequence <= c.previous+1 {
		return nil
	}
	removed, err := c.removedBetween(c.previous+1, m.Sequence)
	if removed {
		c.reportGap(c.previous+1, m.Sequence)
	} else if err == nil {
		err = fmt.Errorf("a message of channel %s before %d was dropped on its way", c.topic.Channel, m.Sequence)
	}
	return err
}

func (c *consumer) reportGap(from, to uint64) {
	c.sub.Events.Gap(int64(to-from),
		fmt.Sprintf("the limits of channel %s removed messages %d to %d before they were read", c.topic.Channel, from, to-1))
}

// Receive implements drivers.Consumer.
func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	for {
		if err := c.inbox.Err(); err != nil {
			return 0, err
		}
		if len(c.taken) == 0 {
			n, err := c.inbox.Receive(ctx, into)
			if err != nil {
				return 0, err
			}
			whole := wholeMessages(into[:n])
			c.taken = append(c.taken, into[whole:n]...)
			if whole > 0 {
				c.returned.Add(int64(whole))
				return whole, nil
			}
		}
		if c.taken[0].Body == nil {
			if err := c.readAgain(ctx); err != nil {
				return 0, err
			}
		}
		if n := copy(into, c.taken[:wholeMessages(c.taken)]); n > 0 {
			clear(c.taken[:n])
			c.taken = c.taken[n:]
			c.returned.Add(int64(n))
			return n, nil
		}
	}
}

// wholeMessages counts the messages before the first whose body was shed.
func wholeMessages(messages []message.Message) int {
	for i := range messages {
		if messages[i].Body == nil {
			return i
		}
	}
	return len(messages)
}

// readAgain restores the body of the first message taken, or drops it if it is gone.
func (c *consumer) readAgain(ctx context.Context) error {
	receipt := c.taken[0].Receipt
	sequence := uint64(receipt.Offset)
	found, err := c.peek(ctx, c.topic.Channel, stan.StartAtSequence(sequence), requestTimeout)
	if err != nil {
		return drivers.Errorf(codeLost, "reading message %d of channel %s: %w", sequence, c.topic.Channel, err)
	}
	if found.Sequence == sequence {
		c.taken[0].Body = bodyOf(found)
		return nil
	}
	c.reportGap(sequence, sequence+1)
	c.taken = c.taken[1:]
	c.returned.Add(1)
	return c.Settle(ctx, drivers.Acks{Ahead: []message.Receipt{receipt}})
}

// SettlesAhead implements drivers.Consumer: each message has its own ack.
func (c *consumer) SettlesAhead() bool { return true }

// Settle implements drivers.Consumer.
func (c *consumer) Settle(_ context.Context, acks drivers.Acks) error {
	msg := stan.Msg{MsgProto: pb.MsgProto{Subject: c.topic.Channel}, Sub: c.subscription}
	for _, receipts := range [][]message.Receipt{acks.Prefix, acks.Ahead} {
		for _, receipt := range receipts {
			msg.Sequence = uint64(receipt.Offset)
			if err := msg.Ack(); err != nil {
				return drivers.Errorf(codeLost, "acknowledging message %d of channel %s: %w", msg.Sequence, c.topic.Channel, err)
			}
		}
		c.acked.Add(int64(len(receipts)))
	}
	if len(acks.Prefix) > 0 {
		c.finishedBefore.Store(uint64(acks.Prefix[len(acks.Prefix)-1].Offset) + 1)
	}
	return nil
}

// Lag implements drivers.Lagger. The protocol has no such question, but a server
// holds nothing back while far from maxInflight, and nearer to it the channel
// has ends to look at.
func (c *consumer) Lag(ctx context.Context) (unsent int64, err error) {
	if c.arrived.Load()-c.acked.Load() >= int64(c.maxInflight)/2+1 {
		if unsent, err = c.countUnsent(ctx); err != nil {
			return 0, err
		}
	}
	returned := c.returned.Load()
	return unsent + c.arrived.Load() - returned, nil
}

func (c *consumer) countUnsent(ctx context.Context) (int64, error) {
	c.mu.Lock()
	sent, redelivering := c.newest.Sequence, !c.gotNew
	c.mu.Unlock()
	// Other replicas, or a former owner, may have finished any number of later messages.
	if c.sub.Replicas > 1 || c.wasShared.Load() || redelivering {
		return 0, drivers.ErrLagUnknown
	}
	var ends [2]uint64
	for i, end := range []stan.SubscriptionOption{stan.DeliverAllAvailable(), stan.StartWithLastReceived()} {
		found, err := c.peek(ctx, c.topic.Channel, end, time.Second)
		if err != nil {
			return 0, drivers.Errorf(codeLost, "finding the ends of channel %s: %w", c.topic.Channel, err)
		}
		ends[i] = found.Sequence
	}
	return max(int64(ends[1])-int64(max(sent, ends[0]-1)), 0), nil
}

// Rescale implements drivers.Rescaler.
func (c *consumer) Rescale(context.Context, int) error {
	c.wasShared.Store(true)
	return nil
}

// Close implements drivers.Consumer. The server answers after the acks before it.
func (c *consumer) Close(ctx context.Context, _ drivers.Departure) error {
	lost := c.inbox.Err() != nil
	c.fail(drivers.ErrClosed)
	c.saveCheckpoint(ctx)
	// Unsubscribe would delete the position.
	if err := c.call(ctx, c.subscription.Close); err != nil {
		c.drop()
		if lost {
			return nil
		}
		return drivers.Errorf(codeCloseSubscription, "closing the subscription to channel %s: %w", c.topic.Channel, err)
	}
	return c.close(ctx)
}
