package rabbitmq

import (
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

// acknowledger settles one channel's messages, and keeps the broker from timing
// out those that are held for long.
//
// Up to RabbitMQ 4.2 the broker closes a channel that leaves a message
// unacknowledged for its consumer_timeout, and a consumer cannot ask for more
// time. But an acknowledgement inside a transaction stops that clock, and has no
// effect until a commit. So old messages are acknowledged provisionally, in a
// transaction that is always rolled back. If the worker dies, they return to
// the queue as usual.
type acknowledger struct {
	channel *amqp.Channel
	inbox   *drivers.Inbox
	// Delivery tags count from 1, so the last one is also the number delivered.
	delivered, settled atomic.Int64

	mu sync.Mutex
	// mark is the last tag delivered by the previous tick, and unsettled counts
	// the messages up to it that are still held.
	mark, unsettled int64
	// stale means that a message has been held from one tick to the next.
	stale bool
	// transactional never ends once it has begun.
	transactional bool
	// provisional means that the open transaction must not be committed.
	provisional bool
}

func (a *acknowledger) outstanding() int64 { return a.delivered.Load() - a.settled.Load() }

func (a *acknowledger) settle(acks drivers.Acks) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.provisional {
		if err := a.awaitAnswer(a.channel.TxRollback); err != nil {
			return err
		}
		a.provisional = false
	}
	// They are counted first, since the broker may act on them before this returns, or fails.
	a.count(acks.Prefix)
	a.count(acks.Ahead)
	if count := len(acks.Prefix); count > 0 {
		if err := a.channel.Ack(uint64(acks.Prefix[count-1].Offset), true); err != nil {
			return err
		}
	}
	for _, receipt := range acks.Ahead {
		if err := a.channel.Ack(uint64(receipt.Offset), false); err != nil {
			return err
		}
	}
	if a.transactional {
		if err := a.awaitAnswer(a.channel.TxCommit); err != nil {
			return err
		}
	}
	return a.ackProvisionally()
}

func (a *acknowledger) count(receipts []message.Receipt) {
	a.settled.Add(int64(len(receipts)))
	for _, receipt := range receipts {
		if receipt.Offset <= a.mark {
			a.unsettled--
		}
	}
}

func (a *acknowledger) ackProvisionally() error {
	if !a.stale || a.outstanding() == 0 {
		return nil
	}
	if !a.transactional {
		if err := a.awaitAnswer(a.channel.Tx); err != nil {
			return err
		}
		a.transactional = true
	}
	a.provisional = true
	const everyTag = 0
	return a.channel.Ack(everyTag, true)
}

// awaitAnswer lets the inbox grow during a call, whose answer may lie behind
// unread messages. If more are unread than the sockets hold, the broker drops
// the connection in any case.
func (a *acknowledger) awaitAnswer(call func() error) error {
	const socketBuffers = 16 << 20
	a.inbox.Grow(socketBuffers)
	defer a.inbox.Grow(-socketBuffers)
	return call()
}

// preventTimeouts acts on a message before it has been held for half the timeout.
func (a *acknowledger) preventTimeouts(closed <-chan struct{}, timeout time.Duration) {
	ticker := time.NewTicker(timeout / 4)
	defer ticker.Stop()
	for {
		select {
		case <-closed:
			return
		case <-ticker.C:
			if a.tick() != nil {
				// The channel is closed, which Receive reports.
				return
			}
		}
	}
}

func (a *acknowledger) tick() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stale = a.unsettled > 0
	a.mark = a.delivered.Load()
	a.unsettled = a.mark - a.settled.Load()
	return a.ackProvisionally()
}
