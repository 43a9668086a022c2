package relay

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"subfleet/drivers"
	"subfleet/message"
)

const (
	// margin is how much sooner one connection may get a message than another.
	margin = 250 * time.Millisecond
	// catchUpMargins is how long a handover waits for a moment with no backlog.
	catchUpMargins = 8
	// lagMargins is how long it waits for a new connection that is seen to lag by more than one.
	lagMargins     = 40
	connectTimeout = 30 * time.Second
	closeTimeout   = 5 * time.Second
	retryAfter     = 5 * time.Second
)

func (r *Relay) follow(ctx context.Context, renewed <-chan drivers.Relayer, onFailure func(error)) {
	var settings drivers.Relayer
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case settings = <-renewed:
		case <-retry:
		}
		retry = nil
		err := r.inTurn(ctx, func() error {
			for _, leg := range settings.Legs(r.sub) {
				if err := r.handOver(ctx, leg); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			onFailure(err)
			retry = time.After(retryAfter)
		}
	}
}

// handOver leaves the current runner as it is if it fails.
func (r *Relay) handOver(ctx context.Context, leg drivers.Leg) error {
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	consumer, err := leg(connecting, r.sub)
	if err != nil {
		return err
	}
	former := r.current.Load()
	next := newRunner(consumer.(drivers.Runner), former.firstPartition+partitionsPerRunner)
	if successor, succeeds := consumer.(drivers.Successor); succeeds {
		successor.TakeOver(ctx, former.Runner, func() { r.replace(ctx, former, next) })
		return nil
	}
	defer former.given.Store(nil)
	switch {
	case !next.Shares():
		next.copies, err = runTogether(ctx, former, next)
	case !former.Shares():
		// The former runner also gives the messages of other members. One that
		// equals a message of next would pass for its copy, so none is looked for.
		err = newOverlap().discard(ctx, next)
	}
	if err != nil {
		next.close(ctx)
		return err
	}
	if err := former.Withdraw(ctx); err != nil {
		r.sub.Events.Gap(0, "the connection with the former secret ended before all its messages had come: "+err.Error())
	}
	r.replace(ctx, former, next)
	return nil
}

// replace puts next into use, and closes former.
func (r *Relay) replace(ctx context.Context, former, next *runner) {
	r.asking.Lock()
	// This lock makes sure that the former runner's last messages were noted.
	next.receiving.Lock()
	r.settling.Lock()
	r.current.Store(next)
	r.settling.Unlock()
	r.asking.Unlock()
	former.relieve()
	former.receiving.Lock()
	defer former.receiving.Unlock()
	next.receiving.Unlock()
	former.close(ctx)
}

// close has no use for an error, since the broker forgets the runner either way.
func (r *runner) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = r.Close(ctx, drivers.Moving)
}

// runTogether drops what next receives for a while, since former gets that too. It
// returns what will tell the copies among the messages that follow.
func runTogether(ctx context.Context, former, next *runner) (*overlap, error) {
	copies := newOverlap()
	// Only once its backlog is gone are the former runner's messages sure to reach next.
	if backlogger, queues := former.Runner.(drivers.Backlogger); queues {
		waiting, cancel := context.WithTimeout(ctx, catchUpMargins*margin)
		defer cancel()
		if backlogger.AwaitNoBacklog(waiting) != nil {
			return nil, copies.discard(ctx, next)
		}
	}
	for waited, caughtUp := 0, false; !caughtUp; waited++ {
		held, _ := former.Held()
		if err := copies.discard(ctx, next); err != nil || waited == catchUpMargins {
			return nil, err
		}
		caughtUp = held == 0
	}
	former.given.Store(copies)
	for waited := 1; ; waited++ {
		if err := copies.discard(ctx, next); err != nil || !copies.nextLags() || waited == lagMargins {
			return copies, err
		}
	}
}

// overlap tells which messages both runners got. They have no ids, so it goes by their
// content. Where equal messages leave a doubt, one is repeated and none is lost.
type overlap struct {
	mu sync.Mutex
	// balance is how often the former runner gave a message, less how often the next one dropped it.
	balance map[uint64]int
	// given means that the former runner has given a message, and met that the next one has had one of those.
	given, met bool
}

func newOverlap() *overlap { return &overlap{balance: map[uint64]int{}} }

var seed = maphash.MakeSeed()

func fingerprint(msg *message.Message) uint64 {
	return maphash.Comparable(seed, [2]uint64{maphash.String(seed, msg.Topic), maphash.Bytes(seed, msg.Body)})
}

func (o *overlap) add(messages []message.Message, change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range messages {
		content := fingerprint(&messages[i])
		o.given, o.met = o.given || change > 0, o.met || o.balance[content]*change < 0
		o.balance[content] += change
	}
}

// nextLags reports whether the next runner may still get what the former gave before the overlap began.
func (o *overlap) nextLags() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.given && !o.met
}

// countRepeats counts those at the start that the former runner gave.
func (o *overlap) countRepeats(messages []message.Message) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range messages {
		content := fingerprint(&messages[i])
		if o.balance[content] <= 0 {
			return i
		}
		o.balance[content]--
	}
	return len(messages)
}

// discard drops a runner's messages for one margin.
func (o *overlap) discard(ctx context.Context, from *runner) error {
	during, cancel := context.WithTimeout(ctx, margin)
	defer cancel()
	messages := make([]message.Message, 256)
	for during.Err() == nil {
		n, err := from.Receive(during, messages)
		if err == nil {
			o.add(messages[:n], -1)
			err = dismiss(ctx, from, messages[:n])
		}
		if err != nil && during.Err() == nil {
			return err
		}
	}
	return ctx.Err()
}
