package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/wait"
	"subfleet/message/prepare"
	"subfleet/spec"
	"subfleet/worker/delivery"
	"subfleet/worker/placement"
	"subfleet/worker/tracing"
)

const (
	connectTimeout = 30 * time.Second
	closeTimeout   = 10 * time.Second
	// A connection that lasted steadyAfter starts the backoff afresh.
	steadyAfter = 5 * time.Second
)

// Why a replica is aborted, with no drain.
var (
	errFenced   = errors.New("its worker lost its lock in PostgreSQL")
	errDisowned = errors.New("its worker no longer holds the claim")
)

// stopOrder is how a replica is asked to stop.
type stopOrder struct {
	departure drivers.Departure
	extent    delivery.Extent
	// scaledAway means that other replicas go on, and take over what this one leaves.
	scaledAway bool
	reason     string
}

func (o stopOrder) Error() string { return "the subscriber is stopping" }

func handOver(reason string) stopOrder {
	return stopOrder{departure: drivers.Moving, reason: reason}
}

// replica runs one claim, from its taking to its release.
type replica struct {
	worker    *Worker
	key       claimKey
	claim     db.TakeClaimsRow
	claimedAt time.Time
	log       *slog.Logger
	// confinement and keyer, which may be nil, belong to the replica's goroutine.
	confinement *spec.Confinement
	keyer       handlers.Keyer
	// renewedBroker holds the settings, with replaced secrets, that the connection is to change to.
	renewedBroker chan drivers.Relayer
	// ctx ends when the replica is aborted; stopping also when it is to drain.
	ctx, stopping  context.Context
	abort, askStop context.CancelCauseFunc
	ended          chan struct{}
	outlivesLease  atomic.Bool
	// mustHurry means that it is to stop for more than being scaled away.
	mustHurry atomic.Bool
	// stopWrites must end before the claim is released, and oldFeeds, which drain
	// the feeds of lost connections, before the engine is closed.
	stopWrites, oldFeeds sync.WaitGroup
	deadLetterLog        rate.Sometimes
	// replicas is their present number, and callTime the duration of all its calls.
	replicas atomic.Int32
	callTime atomic.Int64
	// These belong to the supervisor.
	traffic      replicaLoad
	scaling      replicaScaling
	destinations []spec.Destination

	// mu guards what the supervisor and the replica's goroutine share.
	mu sync.Mutex
	// connection is nil between broker connections.
	connection *connection
	replicaState
}

func newReplica(w *Worker, claim db.TakeClaimsRow) *replica {
	r := &replica{
		worker:    w,
		key:       claimKey{claim.SubscriberID, claim.Replica},
		claim:     claim,
		claimedAt: time.Now(),
		log:       w.Log.With("subscriber", claim.SubscriberID),
		ended:     make(chan struct{}),
	}
	r.renewedBroker = make(chan drivers.Relayer, 1)
	r.deadLetterLog.Interval = reminderInterval
	r.replicas.Store(claim.Replicas)
	r.traffic.written = max(claim.Weight, placement.QuietWeight)
	r.traffic.meter.Weight = r.traffic.written
	if max(claim.Replicas, claim.MaxReplicas) > 1 {
		r.log = r.log.With("replica", claim.Replica)
	}
	r.ctx, r.abort = context.WithCancelCause(context.Background())
	r.stopping, r.askStop = context.WithCancelCause(r.ctx)
	return r
}

func (r *replica) start() {
	r.worker.goroutines.Go(func() {
		defer r.end()
		defer r.stopWrites.Wait()
		if err := r.keepTrying(r.runHandler); err != nil {
			r.fail(err)
		}
	})
}

// obey carries out the handler's instruction to stop. It is recorded at once,
// so that neither a move under way nor a crash in the drain undoes it.
func (r *replica) obey(instruction handlers.Stop) {
	r.stop(stopOrder{departure: drivers.Leaving, extent: extentOf(instruction)})
	r.stopWrites.Go(func() {
		r.endSubscriber(report{Phase: wire.PhaseStopped, Reason: "its handler asked it to stop", ReasonCode: wire.ReasonStoppedByHandler}, instruction)
	})
}

// stop asks the replica to drain and end. The first order counts.
func (r *replica) stop(order stopOrder) {
	if !order.scaledAway {
		r.mustHurry.Store(true)
	}
	r.askStop(order)
}

func (r *replica) order() stopOrder {
	order, _ := errors.AsType[stopOrder](context.Cause(r.stopping))
	return order
}

func (r *replica) end() {
	r.abort(nil)
	// Under the lock, so that one report sees it as either ended or not.
	r.mu.Lock()
	close(r.ended)
	r.mu.Unlock()
	r.worker.toReport(r)
}

func (r *replica) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// keepTrying repeats attempt, with backoff, until the replica is to stop. It
// returns an error only if that error should stop the subscriber.
func (r *replica) keepTrying(attempt func() error) error {
	pauses := newBackoff(2 * time.Second)
	for r.stopping.Err() == nil {
		began := time.Now()
		err := attempt()
		if r.stopping.Err() != nil || err == nil {
			break
		}
		if _, fatal := drivers.Classify(err); fatal {
			return err
		}
		if lasted := r.disconnected(err); lasted && time.Since(began) > steadyAfter {
			pauses.Reset()
		}
		wait.Sleep(r.stopping, pauses.NextBackOff())
	}
	return nil
}

// runHandler opens the handler, and feeds it until the replica stops.
func (r *replica) runHandler() error {
	plan, err := r.loadConfined()
	if err != nil {
		return err
	}
	r.outlivesLease.Store(plan.Delivery.OnDatabaseLoss == "continue")
	stopOnError := plan.Delivery.OnConnectionError == "stop"
	dial := r.worker.env(plan, r.log).Dial
	steps, err := plan.OpenSteps(dial)
	if err != nil {
		return because(wire.ReasonSettingsUnusable, err)
	}
	defer steps.Close()
	handler, err := r.openHandler(plan)
	if err != nil {
		return fatalIf(stopOnError, because(wire.ReasonHandlerNotOpened, err))
	}
	defer r.closing("the handler", handler.Close)

	engine := r.startEngine(plan, steps, handler)
	defer r.engineEnded()
	defer r.oldFeeds.Wait()
	defer r.followSecrets(handler, steps, dial)()

	var told string
	return r.keepTrying(func() error {
		err := fatalIf(stopOnError, r.consume(engine, plan))
		plan = nil
		listener, listens := handler.(handlers.ErrorListener)
		if listens && err != nil && r.stopping.Err() == nil && err.Error() != told {
			told = err.Error()
			code, fatal := drivers.Classify(err)
			ctx, cancel := context.WithTimeout(r.stopping, closeTimeout)
			defer cancel()
			listener.OnError(ctx, code, r.scrub(told), fatal)
		}
		return err
	})
}

// startEngine is apart from runHandler, whose frame stays on the stack for as long
// as the replica runs. Go halves a stack only if under a quarter of it is in use,
// so a few hundred bytes there cost each idle subscriber 8 KiB.
func (r *replica) startEngine(plan *spec.Plan, steps *prepare.Steps, handler handlers.Handler) *delivery.Engine {
	traced := r.worker.Tracer.Wrap(handler, tracing.Subscriber{
		ID: r.key.subscriber, Replica: int(r.key.replica), Broker: plan.Factory.ID, Handler: plan.Kind.Name,
	})
	callSeconds := r.worker.metrics.callSeconds.WithLabelValues(plan.Kind.Name)
	r.keyer, _ = handler.(handlers.Keyer)
	engine := delivery.New(r.ctx, delivery.Options{
		Settings: plan.Delivery, Replicas: r.replicaCount(), Window: window(plan, int(r.claim.MaxReplicas)),
		Handler: traced, Keyer: r.keyer, Steps: steps, Memory: r.worker.memory,
		Allowed: r.allowed,
		OnCall: func(took time.Duration) {
			callSeconds.Observe(took.Seconds())
			r.callTime.Add(int64(took))
		},
		OnStop: r.obey,
		Log:    r.log,
	})
	r.engineStarted(engine, plan)
	// The number may have changed while the supervisor could not yet see the engine.
	r.mu.Lock()
	engine.SetReplicas(r.replicaCount())
	r.mu.Unlock()
	return engine
}

func (r *replica) openHandler(plan *spec.Plan) (handlers.Handler, error) {
	ctx, cancel := context.WithTimeout(r.stopping, max(connectTimeout, plan.Delivery.Timeout.Std()))
	defer cancel()
	sub := r.worker.subscription(plan, r.key.subscriber, r.key.replica, r.replicas.Load(), r.log)
	env := r.worker.handlerEnv(plan, sub)
	env.Allowed = r.allowed
	if plan.Broker.Traits().Lossy == "" {
		env.Restart = func(reason string) { r.stop(handOver(reason)) }
	}
	if counter, counts := plan.Broker.(drivers.PartitionCounter); counts {
		env.CountPartitions = func(ctx context.Context, topic string) (int, error) { return counter.CountPartitions(ctx, sub, topic) }
	}
	handler, err := plan.Handler.Open(ctx, env)
	switch codes := plan.Factory.ProgramCodes; {
	case errors.Is(err, handlers.ErrStartRefused):
		return nil, drivers.Fatalf(codes.StartRefused, "%w", err)
	case err != nil:
		return nil, drivers.Errorf(codes.CannotStart, "%w", err)
	}
	return handler, nil
}

// allowed is asked before each call, since a thawed process runs before its
// timers do.
func (r *replica) allowed(now time.Time) bool {
	if r.outlivesLease.Load() || r.worker.leased(now) {
		return true
	}
	r.abort(errFenced)
	return false
}

// closing runs close with time to finish, unless the replica was aborted.
func (r *replica) closing(what string, close func(context.Context) error) {
	ctx, cancel := context.WithTimeout(r.ctx, closeTimeout)
	defer cancel()
	if err := close(ctx); err != nil && r.ctx.Err() == nil {
		r.log.Debug("closing "+what+" failed", "error", r.scrub(err.Error()))
	}
}

// fail stops the subscriber for an error that retrying cannot mend.
func (r *replica) fail(err error) {
	ending := failureReport(wire.PhaseFailed, err, r.scrub(err.Error()))
	r.log.Error("the subscriber failed, and is stopped", "errorCode", ending.ErrorCode, "error", ending.Reason)
	r.endSubscriber(ending, "")
}

// endSubscriber sets the desired state to stopped, unless it has changed since
// the claim was taken.
func (r *replica) endSubscriber(ending report, mode handlers.Stop) {
	r.mu.Lock()
	r.ending = ending
	r.mu.Unlock()
	pauses := newBackoff(time.Second)
	for {
		ctx, cancel := context.WithTimeout(r.ctx, queryTimeout)
		err := r.worker.queries.EndSubscriber(ctx, db.EndSubscriberParams{
			SubscriberID: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch, Generation: r.claim.Generation,
			Actor: "worker:" + r.worker.Name, Ending: ending.json(), StopMode: string(mode),
		})
		cancel()
		if err == nil || r.worker.leaving.Load() && !r.worker.leased(time.Now()) || !wait.Sleep(r.ctx, pauses.NextBackOff()) {
			return
		}
		r.logPaced(slog.LevelWarn, "the stop could not be recorded", "error", err)
	}
}

func (r *replica) logPaced(level slog.Level, message string, args ...any) {
	if r.worker.logBudget.Allow() {
		r.log.Log(context.Background(), level, message, args...)
	}
}
