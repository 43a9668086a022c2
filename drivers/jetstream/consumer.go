package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/message"
)

// consumer speaks the pull protocol itself. The library's Consume would cost
// each idle subscriber several goroutines, end in silence when the durable is
// deleted, and hide the counts that reveal a missing delivery.
type consumer struct {
	durable      *durable
	inbox        *drivers.Inbox
	subscription *nats.Subscription
	// presence shows other fleets that the durable is being read.
	presence *nats.Subscription
	// advisories is nil unless countExhausted listens.
	advisories       *nats.Subscription
	release, unwatch func()
	// replies is the prefix of the subjects that the server answers on.
	replies    string
	cumulative bool
	// limitsDeliveries means that the server gives a message up after max_deliver.
	limitsDeliveries bool
	warning          string
	window           int
	unseen           *unseenWatch
	notesDeparture   bool
	// alive ends with Close.
	alive context.Context
	end   context.CancelFunc

	// mu guards the rest. The subscription's goroutine holds it for each message.
	mu       sync.Mutex
	pulls    puller
	progress progress
	acks     acks
	closed   bool
	// pending is what the last message, at deliveredAt, said was waiting after it.
	pending     uint64
	deliveredAt time.Time
}

// Subscribe implements drivers.Config.
func (c *Config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	conn, release, err := c.Connection.Acquire(ctx, sub.Env)
	if err != nil {
		return nil, err
	}
	reader, err := c.subscribe(ctx, conn, sub)
	if err != nil {
		release()
		return nil, coded(err)
	}
	reader.release = release
	return reader, nil
}

func (c *Config) subscribe(ctx context.Context, conn *natsconn.Conn, sub drivers.Subscription) (*consumer, error) {
	d, err := c.find(ctx, conn, sub)
	if err != nil {
		return nil, err
	}
	if err := d.checkSubjects(ctx); err != nil {
		return nil, err
	}
	lost, cause := d.lostWhileAway()
	newFrom, removedUnseen := d.firstNewSequence(), d.removedUnseen()
	d.reportSinceDeparture(ctx)
	if err := d.takeOver(ctx); err != nil {
		return nil, err
	}
	if cause != "" {
		sub.Events.Gap(lost, cause)
	}
	if removedUnseen {
		sub.Events.Gap(0, unseenCause)
	}
	unseen := d.newUnseenWatch()
	d.saveCheckpoint(ctx, unseen.notedIn(d.openingCheckpoint()))
	if err := d.markAsOurs(ctx); err != nil {
		return nil, err
	}
	reader := &consumer{
		durable: d,
		// The pull requests keep it within bounds.
		inbox:            drivers.NewInbox(math.MaxInt, math.MaxInt),
		replies:          conn.NewInbox() + ".",
		cumulative:       d.info.Config.AckPolicy == jetstream.AckAllPolicy,
		window:           d.window(),
		limitsDeliveries: d.info.Config.MaxDeliver > 0,
		warning:          d.deliveryLimitWarning(),
		progress:         newProgress(d, newFrom),
		unseen:           unseen,
		notesDeparture:   !d.sole() && d.notesDepartures(),
	}
	reader.pulls = newPuller(d, c.Connection.apiPrefix(), reader.replies+"pull")
	reader.acks = newAcks(d)
	// The server's descriptions would be a sixth of an idle subscriber's memory.
	d.stream, d.info, d.bookmark = nil, nil, nil
	if reader.subscription, err = conn.Subscribe(reader.replies+"*", reader.accept); err != nil {
		return nil, err
	}
	if reader.presence, err = conn.Announce(d.readerName(sub.Fleet.ID)); err != nil {
		_ = reader.subscription.Unsubscribe()
		return nil, err
	}
	// The library would drop what exceeds its own limits.
	_ = reader.subscription.SetPendingLimits(-1, -1)
	reader.alive, reader.end = context.WithCancel(context.Background())
	reader.unwatch = conn.Watch(reader)
	reader.countExhausted()
	reader.mu.Lock()
	defer reader.mu.Unlock()
	reader.pull()
	return reader, nil
}

// accept takes all that the server sends: messages, which have a subject to
// acknowledge on, the status of a pull request, and confirmations.
func (c *consumer) accept(msg *nats.Msg) {
	defer drivers.Recover(c.durable.sub.Log, c.fail)
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	switch {
	case msg.Reply != "":
		c.pulls.hear()
		err = c.acceptMessage(msg)
	case msg.Subject == c.pulls.reply:
		c.pulls.hear()
		err = c.acceptStatus(msg.Header)
	default:
		err = c.acceptConfirmation(msg)
	}
	if err != nil {
		c.fail(err)
	}
}

func (c *consumer) acceptMessage(msg *nats.Msg) error {
	delivery, err := parseDelivery(msg.Reply)
	if err != nil {
		return err
	}
	if err := c.progress.advance(delivery); err != nil {
		return err
	}
	c.pending, c.deliveredAt = delivery.pending, time.Now()
	if c.hold(delivery.streamSequence, msg.Reply) {
		received := natsconn.ToMessage(msg)
		received.ID = delivery.id(c.durable.topic.Stream)
		received.Time = time.Unix(0, int64(delivery.storedAt))
		received.Position = message.Position{Offset: int64(delivery.streamSequence), Known: true}
		received.Receipt = message.Receipt{Offset: int64(delivery.streamSequence), Ref: msg.Reply}
		if c.limitsDeliveries {
			received.Receipt.Returns = int32(delivery.attempt - 1)
		}
		c.inbox.Put(received)
	}
	if c.pulls.count(msg.Size(), delivery.pending) {
		c.pull()
	}
	return nil
}

func (c *consumer) fail(err error) {
	c.inbox.Fail(coded(fmt.Errorf("reading the consumer %q of the stream %q: %w", c.durable.name, c.durable.topic.Stream, err)))
}

func (c *consumer) Lost(err error) { c.inbox.Fail(err) }

func (c *consumer) Trouble(err error) {
	acks := "$JS.ACK." + c.durable.topic.Stream + "." + c.durable.name + "."
	if natsconn.Denies(err, c.pulls.subject, false) || natsconn.Denies(err, c.replies, true) || natsconn.Denies(err, acks, true) {
		c.fail(err)
	}
}

func (c *consumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	n, err := c.inbox.Receive(ctx, into)
	if n > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pull()
	}
	return n, err
}

func (c *consumer) Lag(ctx context.Context) (int64, error) {
	found, err := c.durable.js.Consumer(ctx, c.durable.topic.Stream, c.durable.name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		c.fail(err)
	}
	if err != nil {
		return 0, coded(fmt.Errorf("asking for the backlog: %w", err))
	}
	c.lookAtUnseen(ctx, false)
	held, _ := c.inbox.Held()
	return int64(found.CachedInfo().NumPending) + int64(held), nil
}

// Held implements drivers.Holder.
func (c *consumer) Held() (messages, bytes int) { return c.inbox.Held() }

// RecentLag implements drivers.RecentLagger.
func (c *consumer) RecentLag() (lag int64, known bool) {
	if !c.mu.TryLock() {
		return 0, false
	}
	defer c.mu.Unlock()
	held, _ := c.inbox.Held()
	return int64(c.pending) + int64(held), time.Since(c.deliveredAt) < drivers.RecentLagAge
}

func (c *consumer) Close(ctx context.Context, _ drivers.Departure) error {
	defer c.release()
	defer c.unwatch()
	c.end()
	c.mu.Lock()
	c.closed = true
	c.pulls.stop()
	c.acks.stop()
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	atServer := ctx
	if c.inbox.Err() != nil {
		// What a fallen leader has not confirmed by now, it never will.
		atServer, cancel = context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
	}
	err := c.awaitConfirmation(atServer)
	c.lookAtUnseen(atServer, true)
	if c.progress.sole {
		_ = c.subscription.Unsubscribe()
		c.durable.saveCheckpoint(ctx, c.unseen.notedIn(c.closingCheckpoint(atServer, err == nil)))
	} else {
		c.handBack(ctx)
		c.durable.saveCheckpoint(ctx, c.unseen.notedIn(c.durable.checkpoint))
	}
	_ = c.presence.Unsubscribe()
	if c.advisories != nil {
		_ = c.advisories.Unsubscribe()
	}
	c.inbox.Fail(drivers.ErrClosed)
	// Once the server has read that we left, it drops our pull request.
	if err = errors.Join(err, c.durable.conn.Sync(ctx)); err != nil {
		return drivers.Errorf(natsconn.CodeUnsubscribe, "leaving the consumer %q: %w", c.durable.name, err)
	}
	if c.notesDeparture {
		c.durable.noteDeparture(atServer)
	}
	return nil
}
