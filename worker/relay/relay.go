// Package relay moves a subscription to a new connection while it runs. It serves
// the brokers and settings with which a restart would lose messages.
package relay

import (
	"context"
	"sync"
	"sync/atomic"

	"subfleet/drivers"
	"subfleet/message"
)

// Relay is a Consumer that reads from one runner after another.
type Relay struct {
	current atomic.Pointer[runner]
	stop    context.CancelFunc
	running sync.WaitGroup
	// turn is held by a handover, and by whatever else changes the subscription. It guards sub.
	turn chan struct{}
	sub  drivers.Subscription
	// settling and asking keep Settle and Lag off a runner that is being closed.
	settling, asking sync.Mutex
}

// runner is one connection's part of the stream.
type runner struct {
	drivers.Runner
	// firstPartition sets its receipts apart from those of earlier runners.
	firstPartition int32
	// relieved ends when the next runner has taken over.
	relieved context.Context
	relieve  context.CancelFunc
	// receiving is held during Receive.
	receiving sync.Mutex
	// given notes its messages for the next runner, and copies is what the former one noted.
	given  atomic.Pointer[overlap]
	copies *overlap
}

// partitionsPerRunner is more than any runner uses.
const partitionsPerRunner = 1 << 16

func newRunner(consumer drivers.Runner, firstPartition int32) *runner {
	r := &runner{Runner: consumer, firstPartition: firstPartition}
	r.relieved, r.relieve = context.WithCancel(context.Background())
	return r
}

// New reads from first, and changes to each of the settings that renewed gives. It
// tells onFailure why they cannot be used, and tries again later.
func New(first drivers.Runner, sub drivers.Subscription, renewed <-chan drivers.Relayer, onFailure func(error)) *Relay {
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{stop: stop, turn: make(chan struct{}, 1), sub: sub}
	r.current.Store(newRunner(first, 0))
	r.running.Go(func() { r.follow(ctx, renewed, onFailure) })
	return r
}

// Receive implements drivers.Consumer.
func (r *Relay) Receive(ctx context.Context, into []message.Message) (int, error) {
	for {
		current := r.current.Load()
		n, err := r.receiveFrom(ctx, current, into)
		if n > 0 || err != nil && (ctx.Err() != nil || current.relieved.Err() == nil) {
			return n, err
		}
	}
}

func (r *Relay) receiveFrom(ctx context.Context, from *runner, into []message.Message) (int, error) {
	from.receiving.Lock()
	defer from.receiving.Unlock()
	if err := from.relieved.Err(); err != nil {
		return 0, err
	}
	// A context of its own is needed only for a wait.
	if held, _ := from.Held(); held == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(from.relieved, cancel)()
	}
	n, err := from.Receive(ctx, into)
	if from.copies != nil && n > 0 {
		repeats := from.copies.countRepeats(into[:n])
		if repeats < n {
			from.copies = nil
		}
		r.settling.Lock()
		err = dismiss(ctx, from, into[:repeats])
		r.settling.Unlock()
		if n = copy(into, into[repeats:n]); err != nil {
			return 0, err
		}
	}
	if given := from.given.Load(); given != nil {
		given.add(into[:n], 1)
	}
	for i := range n {
		into[i].Receipt.Partition += from.firstPartition
	}
	return n, err
}

// dismiss acknowledges messages that the engine gets from another runner.
func dismiss(ctx context.Context, from *runner, messages []message.Message) error {
	var acks drivers.Acks
	for i := range messages {
		acks.Prefix = append(acks.Prefix, messages[i].Receipt)
	}
	return from.Settle(ctx, acks)
}

// Settle implements drivers.Consumer. A former runner's broker waits for nothing any more.
func (r *Relay) Settle(ctx context.Context, acks drivers.Acks) error {
	r.settling.Lock()
	defer r.settling.Unlock()
	current := r.current.Load()
	if current.firstPartition > 0 {
		acks = drivers.Acks{Prefix: current.own(acks.Prefix), Ahead: current.own(acks.Ahead)}
	}
	return current.Settle(ctx, acks)
}

func (r *runner) own(receipts []message.Receipt) (own []message.Receipt) {
	for _, receipt := range receipts {
		if receipt.Partition -= r.firstPartition; receipt.Partition >= 0 {
			own = append(own, receipt)
		}
	}
	return own
}

// SettlesAhead implements drivers.Consumer.
func (r *Relay) SettlesAhead() bool { return r.current.Load().SettlesAhead() }

// Window implements drivers.Windowed. It is 0 where the runners do not know theirs.
func (r *Relay) Window() int {
	if windowed, knows := r.current.Load().Runner.(drivers.Windowed); knows {
		return windowed.Window()
	}
	return 0
}

// Lag implements drivers.Lagger.
func (r *Relay) Lag(ctx context.Context) (int64, error) {
	r.asking.Lock()
	defer r.asking.Unlock()
	if lagger, knows := r.current.Load().Runner.(drivers.Lagger); knows {
		return lagger.Lag(ctx)
	}
	return 0, drivers.ErrLagUnknown
}

// Warning implements drivers.Warner.
func (r *Relay) Warning() string {
	if warner, warns := r.current.Load().Runner.(drivers.Warner); warns {
		return warner.Warning()
	}
	return ""
}

// Held implements drivers.Holder.
func (r *Relay) Held() (messages, bytes int) { return r.current.Load().Held() }

// Rescale implements drivers.Rescaler.
func (r *Relay) Rescale(ctx context.Context, replicas int) error {
	return r.inTurn(ctx, func() error {
		r.sub.Replicas = replicas
		if rescaler, cares := r.current.Load().Runner.(drivers.Rescaler); cares {
			return rescaler.Rescale(ctx, replicas)
		}
		return nil
	})
}

// Withdraw implements drivers.Withdrawer.
func (r *Relay) Withdraw(ctx context.Context) error {
	r.stop()
	return r.inTurn(ctx, func() error { return r.current.Load().Withdraw(ctx) })
}

func (r *Relay) inTurn(ctx context.Context, act func() error) (err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer drivers.Recover(r.sub.Log, func(panicked error) { err = panicked })
	return act()
}

// Close implements drivers.Consumer.
func (r *Relay) Close(ctx context.Context, why drivers.Departure) error {
	r.stop()
	r.running.Wait()
	return r.current.Load().Close(ctx, why)
}
