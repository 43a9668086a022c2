package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
)

// An empty body acknowledges; these are the other answers to a message.
var inProgress, refused = []byte("+WPI"), []byte("-NAK")

// acks is the state of a consumer's acknowledgements.
type acks struct {
	// held maps the sequence of each unsettled message to its reply subject. It
	// is nil where messages never time out.
	held     map[uint64]string
	interval time.Duration
	extender *time.Timer
	// The last acknowledgement of each Settle asks for a confirmation, by number.
	asked, confirmed uint64
	confirmation     chan struct{}
	askedAt          time.Time
	// lastInPrefix is the sequence up to which all is settled.
	lastInPrefix uint64
}

func newAcks(d *durable) acks {
	a := acks{confirmation: make(chan struct{}, 1)}
	if config := &d.info.Config; config.AckWait < endlessAckWait || !d.sole() {
		// Where there is a back-off, its steps take the place of the ack wait.
		wait := slices.Min(append(slices.Clone(config.BackOff), config.AckWait))
		a.held, a.interval = map[uint64]string{}, max(wait/3, 10*time.Millisecond)
	}
	return a
}

func (a *acks) stop() {
	if a.extender != nil {
		a.extender.Stop()
	}
}

// hold returns false for a repeat of a message that is still held.
func (c *consumer) hold(sequence uint64, reply string) bool {
	a := &c.acks
	if a.held == nil {
		return true
	}
	_, repeat := a.held[sequence]
	a.held[sequence] = reply
	if a.extender == nil && !c.closed {
		a.extender = time.AfterFunc(a.interval, c.extend)
	}
	return !repeat
}

// extend restarts the ack wait of all that is held, buffered messages included.
func (c *consumer) extend() {
	defer drivers.Recover(c.durable.sub.Log, c.fail)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.acks.held) == 0 {
		c.acks.extender = nil
		return
	}
	for _, reply := range c.acks.held {
		if err := c.durable.conn.Publish(reply, inProgress); err != nil {
			c.fail(err)
			return
		}
	}
	c.acks.extender.Reset(c.acks.interval)
}

func (c *consumer) SettlesAhead() bool { return !c.cumulative }

// Window implements drivers.Windowed.
func (c *consumer) Window() int { return c.window }

func (c *consumer) Settle(_ context.Context, acks drivers.Acks) error {
	receipts := acks.Prefix
	if len(acks.Ahead) > 0 {
		receipts = slices.Concat(acks.Prefix, acks.Ahead)
	}
	if len(receipts) == 0 {
		return nil
	}
	c.mu.Lock()
	for i := 0; i < len(receipts) && c.acks.held != nil; i++ {
		delete(c.acks.held, uint64(receipts[i].Offset))
	}
	if len(acks.Prefix) > 0 {
		c.acks.lastInPrefix = uint64(acks.Prefix[len(acks.Prefix)-1].Offset)
	}
	c.acks.asked, c.acks.askedAt = c.acks.asked+1, time.Now()
	confirmTo := c.replies + strconv.FormatUint(c.acks.asked, 10)
	c.mu.Unlock()

	var err error
	last := len(receipts) - 1
	for i := 0; i < last && !c.cumulative && err == nil; i++ {
		err = c.durable.conn.Publish(receipts[i].Ref, nil)
	}
	if err = cmp.Or(err, c.durable.conn.PublishRequest(receipts[last].Ref, confirmTo, nil)); err != nil {
		return cmp.Or(c.inbox.Err(), coded(fmt.Errorf("acknowledging: %w", err)))
	}
	return nil
}

func (c *consumer) acceptConfirmation(msg *nats.Msg) error {
	number, _ := strconv.ParseUint(msg.Subject[min(len(c.replies), len(msg.Subject)):], 10, 64)
	c.acks.confirmed = max(c.acks.confirmed, number)
	select {
	case c.acks.confirmation <- struct{}{}:
	default:
	}
	if msg.Header.Get("Status") != "" {
		return errors.New("nobody took an acknowledgement: it has been deleted, or its server is away")
	}
	return nil
}

// checkConfirmed notices acknowledgements that went to a leader as it fell. They
// would count against the consumer's limit for ever.
func (a *acks) checkConfirmed() error {
	if a.confirmed < a.asked && time.Since(a.askedAt) > answerWithin {
		return errors.New("the server did not confirm the last acknowledgements")
	}
	return nil
}

// awaitConfirmation is needed because the server queues acknowledgements, so
// that having read one does not mean having stored it.
func (c *consumer) awaitConfirmation(ctx context.Context) error {
	for {
		c.mu.Lock()
		done := c.acks.confirmed >= c.acks.asked
		c.mu.Unlock()
		if done {
			return nil
		}
		if c.durable.conn.IsClosed() {
			return nats.ErrConnectionClosed
		}
		select {
		case <-c.acks.confirmation:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the server to confirm the last acknowledgement: %w", ctx.Err())
		}
	}
}

// handBack spares the other readers the ack wait of the messages that we hold,
// and of those that are on their way to us.
func (c *consumer) handBack(ctx context.Context) {
	drained := make(chan struct{})
	c.subscription.SetClosedHandler(func(string) { close(drained) })
	if c.subscription.Drain() != nil {
		return
	}
	select {
	case <-drained:
	case <-ctx.Done():
		_ = c.subscription.Unsubscribe()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sequence := range slices.Sorted(maps.Keys(c.acks.held)) {
		// If this fails, the ack wait does the same.
		_ = c.durable.conn.Publish(c.acks.held[sequence], refused)
	}
}
