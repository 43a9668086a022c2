package drivers

import (
	"context"
	"errors"
	"sync"
	"time"

	"subfleet/internal/wait"
	"subfleet/message"
)

// ErrClosed is what a Consumer fails its Inbox with when it is closed.
var ErrClosed = errors.New("the subscription is closed")

// Inbox holds messages between a client library and Consumer.Receive. It is
// full once it has reached either limit, so a message of any size fits into an
// empty one. Any goroutines may add to it; one receives.
type Inbox struct {
	maxMessages int
	maxBytes    func() int
	// arrived wakes the receiver when the inbox stops being empty, or ends.
	arrived wait.Signal

	mu   sync.Mutex
	room sync.Cond
	// ring grows with use, so that an idle subscriber costs next to nothing.
	ring        []message.Message
	head, count int
	bytes       int
	// extraBytes is what Grow has added to maxBytes.
	extraBytes int
	err        error
}

// NewInbox returns an empty Inbox with the given limits.
func NewInbox(maxMessages, maxBytes int) *Inbox {
	return NewRationedInbox(maxMessages, func() int { return maxBytes })
}

// NewRationedInbox is NewInbox with a limit on bytes that changes, such as Subscription.Buffer.
func NewRationedInbox(maxMessages int, maxBytes func() int) *Inbox {
	inbox := &Inbox{maxMessages: max(maxMessages, 1), maxBytes: maxBytes, arrived: wait.NewSignal()}
	inbox.room.L = &inbox.mu
	return inbox
}

// Put waits for room and adds the message. It returns false if the Inbox has
// ended, which is also the way to interrupt it.
func (b *Inbox) Put(msg message.Message) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.full() && b.err == nil {
		b.room.Wait()
	}
	return b.add(&msg)
}

// Offer adds the message, unless the Inbox is full or has ended.
func (b *Inbox) Offer(msg message.Message) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.full() && b.add(&msg)
}

// Grow raises the limit on bytes, or lowers it again by a negative amount.
func (b *Inbox) Grow(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.extraBytes += bytes
	b.room.Broadcast()
}

func (b *Inbox) full() bool {
	return b.count >= b.maxMessages || b.count > 0 && b.bytes-b.extraBytes >= b.maxBytes()
}

func (b *Inbox) add(msg *message.Message) bool {
	if b.err != nil {
		return false
	}
	if b.count == len(b.ring) {
		grown := make([]message.Message, max(4, 2*b.count))
		copy(grown[copy(grown, b.ring[b.head:]):], b.ring[:b.head])
		b.ring, b.head = grown, 0
	}
	b.ring[(b.head+b.count)&(len(b.ring)-1)] = *msg
	b.bytes += msg.Size()
	if b.count++; b.count == 1 {
		b.arrived.Send()
	}
	return true
}

// Receive implements the method of Consumer.
func (b *Inbox) Receive(ctx context.Context, into []message.Message) (int, error) {
	for {
		if n, err := b.take(into); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-b.arrived:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (b *Inbox) take(into []message.Message) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.count == 0 {
		return 0, b.err
	}
	n := min(len(into), b.count)
	for i := range n {
		slot := &b.ring[b.head]
		b.bytes -= slot.Size()
		into[i], *slot = *slot, message.Message{}
		b.head = (b.head + 1) & (len(b.ring) - 1)
	}
	b.count -= n
	b.room.Broadcast()
	return n, nil
}

// Fail discards what is held, which the broker will deliver again, and makes
// Receive return err. The first error stands.
func (b *Inbox) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ring, b.head, b.count, b.bytes = nil, 0, 0, 0
	b.end(err)
}

// End is Fail for a broker that keeps nothing: Receive returns what is held
// before it returns err.
func (b *Inbox) End(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end(err)
}

func (b *Inbox) end(err error) {
	if b.err == nil {
		b.err = err
	}
	b.room.Broadcast()
	b.arrived.Send()
}

// Err returns the error that the Inbox ended with, if it has.
func (b *Inbox) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// AwaitEmpty returns once nothing more is to come, as complete reports, and
// Receive has returned all that did.
func (b *Inbox) AwaitEmpty(ctx context.Context, complete func() bool) error {
	for wait.Sleep(ctx, 5*time.Millisecond) {
		isComplete := complete()
		switch held, _ := b.Held(); {
		case held > 0:
		case isComplete:
			return nil
		case b.Err() != nil:
			return b.Err()
		}
	}
	return ctx.Err()
}

// Held returns what Receive has not returned yet.
func (b *Inbox) Held() (messages, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.count, b.bytes
}
