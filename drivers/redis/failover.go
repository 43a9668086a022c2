package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// layoutInterval is how long a failover may go unnoticed.
const layoutInterval = 500 * time.Millisecond

// mastership is the time for which one address is a master.
type mastership struct {
	// ctx ends with it, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc
	// replicated means that a replica is up, and would take over.
	replicated atomic.Bool
}

func newMastership() *mastership {
	m := new(mastership)
	m.ctx, m.end = context.WithCancelCause(context.Background())
	return m
}

// failoverWatch keeps asking the sentinels, or some nodes of a cluster, who the
// masters are. A master that is frozen or cut off closes no connection, so
// nothing else tells its clients that it has been replaced.
//
// All connections with the same settings share one.
type failoverWatch struct {
	witnesses []*witness
	ask       layoutQuery
	log       *slog.Logger
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu          sync.Mutex
	masterships map[string]*mastership
	panicked    bool
}

// witness is a sentinel or a node that is asked.
type witness struct {
	client *redis.Client
	// asking keeps its answers in order.
	asking chan struct{}
	// The watch's mu guards these.
	masters map[string]*mastership
	failing bool
}

// view is one answer, with the mastership of each master in it.
type view struct {
	layout  layout
	masters map[string]*mastership
}

var watches drivers.Pool[*failoverWatch]

func newFailoverWatch(env drivers.Env, witnesses []drivers.Endpoint, ask layoutQuery) *failoverWatch {
	ctx, stop := context.WithCancel(context.Background())
	w := &failoverWatch{ask: ask, log: env.Log, stop: stop, masterships: map[string]*mastership{}}
	for _, endpoint := range witnesses {
		options := clientOptions(env, endpoint)
		w.witnesses = append(w.witnesses, &witness{client: redis.NewClient(&options), asking: make(chan struct{}, 1)})
	}
	for _, witness := range w.witnesses {
		w.running.Go(func() {
			defer drivers.Recover(w.log, w.fail)
			// A witness that does not answer changes nothing: the others may.
			poll := func() { _, _ = w.hear(ctx, witness) }
			poll()
			every(ctx, layoutInterval, poll)
		})
	}
	return w
}

// look asks all witnesses at once, and returns the first answer.
func (w *failoverWatch) look(ctx context.Context) (view, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	views, failures := make(chan view, len(w.witnesses)), make(chan error, len(w.witnesses))
	for _, witness := range w.witnesses {
		w.running.Go(func() {
			defer drivers.Recover(w.log, func(err error) { failures <- err })
			if seen, err := w.hear(ctx, witness); err != nil {
				failures <- fmt.Errorf("asking %s for the master: %w", witness.client.Options().Addr, err)
			} else {
				views <- seen
			}
		})
	}
	var all error
	for range w.witnesses {
		select {
		case seen := <-views:
			return seen, nil
		case err := <-failures:
			all = errors.Join(all, err)
		case <-ctx.Done():
			// A frozen witness would answer only with its time-out, since the library ignores cancellation.
			return view{}, errors.Join(all, fmt.Errorf("asking for the master: %w", ctx.Err()))
		}
	}
	return view{}, all
}

// hear asks one witness. A mastership ends when a witness that named the master
// no longer does, so one that is out of date cannot end its successor's.
func (w *failoverWatch) hear(ctx context.Context, witness *witness) (view, error) {
	select {
	case witness.asking <- struct{}{}:
		defer func() { <-witness.asking }()
	case <-ctx.Done():
		return view{}, ctx.Err()
	}
	layout, err := w.ask(ctx, witness.client)

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		witness.failing = witness.failing || ctx.Err() == nil
		return view{}, err
	}
	masters := map[string]*mastership{}
	for _, slots := range layout {
		if known := w.masterships[slots.master]; known == nil || known.ctx.Err() != nil {
			w.masterships[slots.master] = newMastership()
		}
		masters[slots.master] = w.masterships[slots.master]
		masters[slots.master].replicated.Store(slots.replicated)
	}
	for address, former := range witness.masters {
		if masters[address] == nil {
			former.end(fmt.Errorf("%s is no longer a master", address))
		}
	}
	witness.masters, witness.failing = masters, false
	return view{layout, masters}, nil
}

// fail ends every connection that relies on the watch.
func (w *failoverWatch) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.panicked = true
	for _, mastership := range w.masterships {
		mastership.end(err)
	}
}

// Broken implements drivers.Pooled. A new watch may find witnesses that answer.
func (w *failoverWatch) Broken() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.panicked || !slices.ContainsFunc(w.witnesses, func(witness *witness) bool { return !witness.failing })
}

// Close implements drivers.Pooled.
func (w *failoverWatch) Close() {
	w.stop()
	for _, witness := range w.witnesses {
		_ = witness.client.Close()
	}
	w.running.Wait()
}
