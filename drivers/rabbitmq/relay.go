package rabbitmq

import (
	"context"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

const (
	// unfinishedPatience is how long Withdraw waits while no message is finished.
	// Those that are left go back to the queue, and so come twice.
	unfinishedPatience = 5 * time.Second
	takeOverTimeout    = 30 * time.Second
)

// Legs implements drivers.Relayer.
func (c *Config) Legs(drivers.Subscription) []drivers.Leg {
	return []drivers.Leg{func(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
		reader, err := c.connect(ctx, sub, (*consumer).checkRightToRead)
		if err != nil {
			return nil, err
		}
		return runner{reader}, nil
	}}
}

// checkRightToRead asks in a way that takes no message. The broker looks at the
// user's rights before it refuses the arguments.
func (c *consumer) checkRightToRead(context.Context) error {
	queue := &c.config.Topic.Queue
	if err := c.link.try(queue.consumeAsStream); hasReplyCode(err, amqp.AccessRefused) {
		return drivers.Errorf(codeConsume, "consuming from the queue %q: %w", queue.Name, err)
	}
	return nil
}

// runner is a consumer that can hand its queue to another connection.
type runner struct{ *consumer }

// Shares implements drivers.Runner.
func (runner) Shares() bool { return true }

// Withdraw implements drivers.Withdrawer. It also waits for the acknowledgements,
// which no other connection can give. What it leaves stays in the queue.
func (r runner) Withdraw(ctx context.Context) error {
	r.gate.shut()
	if r.config.Topic.AutoAck {
		return nil
	}
	for settled, moved := int64(0), time.Now(); wait.Sleep(ctx, takeoverPoll); {
		if now := r.acks.settled.Load(); now > settled {
			settled, moved = now, time.Now()
		}
		if r.acks.outstanding() == 0 || time.Since(moved) > unfinishedPatience {
			return nil
		}
	}
	return ctx.Err()
}

// TakeOver implements drivers.Successor.
func (r runner) TakeOver(ctx context.Context, former drivers.Runner, closeFormer func()) {
	// It fails only with ctx, and then so does the rest.
	_ = former.Withdraw(ctx)
	ctx, cancel := context.WithTimeout(ctx, takeOverTimeout)
	defer cancel()
	defer r.link.breakWhenDone(ctx)()
	var err error
	switch {
	case !r.sub.Ordered:
		err = r.join(ctx)
		closeFormer()
	case r.config.Topic.Queue.AutoDelete:
		err = r.joinBeside(ctx, closeFormer)
	default:
		closeFormer()
		r.loadNote(ctx)
		err = r.join(ctx)
	}
	if err != nil {
		r.inbox.Fail(err)
	}
}

// joinBeside keeps the order of a queue that must have a consumer at every moment. A
// keeper takes one message at most, and gives it back after the former consumer has given
// back its own. The keeper's channel then reads on, since one channel gets all in order.
func (c *consumer) joinBeside(ctx context.Context, closeFormer func()) error {
	queue, keeper := &c.config.Topic.Queue, c.sub.ReplicaName()+"-keeper"
	c.gate.shut()
	err := c.openChannel(func(channel *amqp.Channel) error { return queue.consume(channel, keeper, 1, false, nil) })
	closeFormer()
	if err != nil {
		return err
	}
	channel := c.acks.channel
	// The second answer comes after any message that the queue sent before the first.
	for alone := 0; alone < 2; {
		state, err := queue.inspect(channel)
		if err != nil {
			return err
		}
		if state.Consumers <= 1+c.note.Discounted {
			alone++
		} else if !wait.Sleep(ctx, takeoverPoll) {
			return drivers.Errorf(codeConsume, "the queue %q has other consumers, so order cannot be kept", queue.Name)
		}
	}
	if turnedAway := c.gate.open(); turnedAway {
		const firstTag = 1
		c.acks.delivered.Store(firstTag)
		c.acks.settled.Store(firstTag)
		err = channel.Reject(firstTag, true)
	}
	if err == nil {
		err = queue.consume(channel, c.sub.ReplicaName(), c.prefetch, false, nil)
	}
	if err == nil {
		err = channel.Cancel(keeper, false)
	}
	if err != nil {
		return drivers.Errorf(codeConsume, "taking over the queue %q: %w", queue.Name, err)
	}
	// The former consumer has recorded that the queue has none.
	c.loadNote(ctx)
	present := c.note
	present.Node = c.link.address
	c.saveNote(ctx, present)
	return nil
}

// gate keeps deliveries out of the inbox while it is shut. They stay unacknowledged.
type gate struct{ state atomic.Int32 }

const (
	gateOpen = iota
	gateShut
	// gateUsed is shut, and has turned a message away.
	gateUsed
)

func (g *gate) shut() { g.state.Store(gateShut) }

func (g *gate) open() (turnedAway bool) { return g.state.Swap(gateOpen) == gateUsed }

func (g *gate) admits() bool {
	return g.state.Load() == gateOpen || !g.state.CompareAndSwap(gateShut, gateUsed) && g.state.Load() == gateOpen
}
