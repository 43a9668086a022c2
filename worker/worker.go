// Package worker claims subscribers, runs them and reports their state. It
// learns what to do from PostgreSQL alone.
//
// One goroutine, the supervisor, makes every decision about claims and writes
// every state report. Each claimed replica runs on a goroutine of its own.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/destinations"
	"subfleet/internal/egress"
	"subfleet/internal/wait"
	"subfleet/spec"
	"subfleet/worker/delivery"
	"subfleet/worker/headroom"
	"subfleet/worker/tracing"
)

// PoolSize is how many pooled database connections a worker needs. Its lease
// has one more.
const PoolSize = 8

// Options is how an operator set a worker up.
type Options struct {
	Name, Version string
	Database      *pgxpool.Pool
	Keys          *spec.Keyring
	Dial          egress.Dial
	// AllowDestinations and DenyDestinations are the rules that Dial keeps to.
	AllowDestinations, DenyDestinations []string
	Labels                              spec.Labels
	ProgramsDir                         string
	SecretsDir                          string
	SQLPools                            map[string]*pgxpool.Pool
	// MessageMemory bounds the bytes of unfinished messages.
	MessageMemory int64
	// HistoryRetention is how long state history and throughput are kept.
	HistoryRetention time.Duration
	// MetricsSubscribers is how many subscribers get metrics of their own.
	MetricsSubscribers int
	// LoadWindow is how often load is measured. The times of balancing and scaling
	// are multiples of it. Zero means five seconds.
	LoadWindow time.Duration
	// TryLimits bounds the time of a try and of a peek. Its zero value means the usual bounds.
	TryLimits TryLimits
	// PaceCollections lets the worker set the process's GOGC.
	PaceCollections bool
	// ChildCommand returns the command that runs this worker again as a child,
	// with ReadIsolation. Without it, no subscriber is isolated.
	ChildCommand func() *exec.Cmd
	// Isolation is set in such a child.
	Isolation *Isolation
	// Tracer is nil unless handler calls are traced.
	Tracer *tracing.Tracer
	Log    *slog.Logger
}

// Worker is one node of the fleet.
type Worker struct {
	Options
	queries *db.Queries
	// byIndex is for the reads of each round whose tables grow with the fleet.
	byIndex *db.Queries
	memory  *delivery.Memory
	metrics *metrics
	// bulkWrites leaves connections for the supervisor when dead letters pile up.
	bulkWrites *semaphore.Weighted
	// logBudget keeps ten thousand subscribers that fail together from
	// flooding the log. Their states still tell all.
	logBudget     *rate.Limiter
	goroutines    sync.WaitGroup
	recentSecrets recentSecrets
	names         destinations.Names
	// lease is nil while the worker has none.
	lease atomic.Pointer[db.Lease]
	// identity is read from the database before each lease.
	identity atomic.Pointer[drivers.Fleet]
	// notified and changed wake the supervisor: for news in the database, and
	// for news from a replica.
	notified, changed wait.Signal

	// mu guards the maps below. Only the supervisor changes replicas, so it
	// reads that map without the lock.
	mu       sync.Mutex
	replicas map[claimKey]*replica
	// unreported holds the replicas with something to write.
	unreported map[*replica]struct{}
	// tasks holds the ids of the running tasks.
	tasks map[int64]struct{}
	// isolated holds the replicas that child processes run, and what stops each child.
	isolated map[claimKey]context.CancelFunc
	// childrenFailUntil is a while after a child could not be started.
	childrenFailUntil time.Time

	registration db.Registration
	leaving      atomic.Bool
}

// claimKey names one replica of one subscriber.
type claimKey struct {
	subscriber string
	replica    int32
}

// New returns a worker that has not started.
func New(options Options) *Worker {
	w := &Worker{
		Options:      options,
		queries:      db.New(options.Database),
		byIndex:      db.ByIndex(options.Database),
		memory:       delivery.NewMemory(options.MessageMemory),
		bulkWrites:   semaphore.NewWeighted(PoolSize / 2),
		logBudget:    rate.NewLimiter(10, 200),
		notified:     wait.NewSignal(),
		changed:      wait.NewSignal(),
		replicas:     map[claimKey]*replica{},
		unreported:   map[*replica]struct{}{},
		isolated:     map[claimKey]context.CancelFunc{},
		tasks:        map[int64]struct{}{},
		registration: db.Registration{Name: options.Name, Version: options.Version},
	}
	w.metrics = newMetrics(w)
	return w
}

// Run works until ctx ends, then hands its subscribers over and returns. It
// outlasts any outage of PostgreSQL, and fails only behind a connection pooler.
func (w *Worker) Run(ctx context.Context) error {
	defer w.names.Wait()
	defer w.goroutines.Wait()
	defer w.stopWithoutDatabase()
	background, stop := context.WithCancel(ctx)
	defer stop()
	if w.PaceCollections {
		w.goroutines.Go(func() { headroom.Keep(background, w.memory.Received) })
	}
	if w.Isolation != nil {
		w.goroutines.Go(func() { w.Isolation.limitMemory(background, w.MessageMemory, w.Log) })
	}

	pauses := newBackoff(500 * time.Millisecond)
	complaints := rate.Sometimes{Interval: 30 * time.Second}
	for ctx.Err() == nil && !w.leaving.Load() {
		returning := w.registration.ID != 0
		lease, err := w.acquireLease(ctx)
		if errors.Is(err, db.ErrPooled) {
			return err
		}
		if err != nil {
			if ctx.Err() == nil {
				complaints.Do(func() { w.Log.Warn("waiting for PostgreSQL", "error", err) })
			}
			wait.Sleep(ctx, pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		if w.Isolation != nil {
			w.Isolation.ready()
		}
		w.Log.Info("worker is ready", "name", w.Name)
		stopAnswering := w.answerQuestions(ctx, lease)
		err = w.serveTerm(ctx, lease, returning)
		stopAnswering()
		if err != nil {
			w.metrics.leasesLost.Inc()
			w.Log.Warn("the worker lost its lock in PostgreSQL, and paused its subscribers", "error", err)
			// Its other connections have most likely gone the same way.
			w.Database.Reset()
		}
	}
	return nil
}

// stopWithoutDatabase drains the replicas that went on through a database outage.
func (w *Worker) stopWithoutDatabase() {
	w.leaving.Store(true)
	w.stopChildren()
	for _, r := range w.replicas {
		r.stop(handOver("its worker shut down"))
	}
}

// Ready reports whether the worker holds its lock and takes subscribers.
func (w *Worker) Ready() bool {
	return w.leased(time.Now()) && !w.leaving.Load()
}

func (w *Worker) leased(now time.Time) bool {
	lease := w.lease.Load()
	return lease != nil && lease.ValidAt(now)
}

func newBackoff(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.7, MaxInterval: longest,
	}
}
