package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
	"subfleet/spec"
	"subfleet/worker/autoscale"
)

// The number of replicas changes while those that stay go on running. They hear of
// a higher number before the added replicas start, and of a lower one after the
// removed replicas have stopped, so none takes messages that another still holds.

// followRescales tells replicas of a new number, and records that they have acted on it.
func (t *term) followRescales(ctx context.Context) error {
	rows, err := t.queries.ListRescaledClaims(ctx, t.registration.ID)
	done := db.FinishRescaleParams{WorkerID: t.registration.ID}
	for _, row := range rows {
		if r := t.replicas[claimKey{row.SubscriberID, row.Replica}]; r != nil && r.rescale(int(row.Replicas)) {
			done.SubscriberIds, done.Replicas = append(done.SubscriberIds, row.SubscriberID), append(done.Replicas, row.Replica)
			done.Counts = append(done.Counts, row.Replicas)
		}
	}
	if len(done.Counts) == 0 {
		return err
	}
	return t.queries.FinishRescale(ctx, done)
}

func (r *replica) replicaCount() int { return int(r.replicas.Load()) }

// connection is how a replica's broker connection follows the number of replicas.
// The replica's lock guards it.
type connection struct {
	// replicas is the number that the driver knows.
	replicas int
	// consumer is nil until it has subscribed, and again once it is to be closed.
	consumer drivers.Consumer
	// ctx ends when the connection is to be drained. interrupt ends it.
	ctx       context.Context
	interrupt context.CancelFunc
	// mustDrain is the engine's answer to a new number.
	mustDrain bool
	telling   bool
	calls     sync.WaitGroup
}

// rescale does not wait. It reports whether all of the replica has the new number.
func (r *replica) rescale(replicas int) (done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.connection
	if int(r.replicas.Swap(int32(replicas))) != replicas {
		r.scaling.judge = autoscale.Judge{}
	}
	if r.engine != nil && r.engine.SetReplicas(replicas) && c != nil {
		c.mustDrain = true
	}
	if c == nil || c.replicas == replicas && !c.telling {
		return true
	}
	if c.consumer == nil || c.telling {
		return false
	}
	c.telling = true
	rescaler, _ := c.consumer.(drivers.Rescaler)
	mustDrain := c.mustDrain && r.traits.Lossy == ""
	c.calls.Go(func() {
		err := drivers.ErrResubscribe
		if !mustDrain {
			err = r.tellDriver(c.ctx, rescaler, replicas)
		}
		if err != nil {
			c.interrupt()
			return
		}
		r.mu.Lock()
		c.replicas, c.telling = replicas, false
		r.mu.Unlock()
		r.worker.notified.Send()
	})
	return false
}

func (r *replica) tellDriver(ctx context.Context, rescaler drivers.Rescaler, replicas int) error {
	if rescaler == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err := callDriver(r.log, func() error { return rescaler.Rescale(ctx, replicas) })
	if err != nil && !errors.Is(err, drivers.ErrResubscribe) && r.stopping.Err() == nil {
		r.logPaced(slog.LevelWarn, "the subscriber subscribes again, to change its number of replicas", "error", r.scrub(err.Error()))
	}
	return err
}

// beginConnection fixes the number that a new subscription is made with.
func (r *replica) beginConnection() (c *connection, end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c = &connection{replicas: r.replicaCount()}
	c.ctx, c.interrupt = context.WithCancel(r.ctx)
	r.connection = c
	return c, func() {
		c.interrupt()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.connection = nil
	}
}

// receiveWhileWanted calls receive with a context that ends when the replica stops,
// or must subscribe again. It returns when no call of the consumer is under way.
func (r *replica) receiveWhileWanted(c *connection, consumer drivers.Consumer, plan *spec.Plan, receive func(context.Context) error) error {
	r.mu.Lock()
	c.consumer = consumer
	r.mu.Unlock()
	c.calls.Add(1)
	unwatch := context.AfterFunc(r.stopping, func() {
		defer c.calls.Done()
		defer c.interrupt()
		if withdrawer, withdraws := consumer.(drivers.Withdrawer); withdraws && r.order().scaledAway {
			r.withdraw(c.ctx, withdrawer, plan)
		}
	})
	err := receive(c.ctx)
	if unwatch() {
		c.calls.Done()
	}
	r.mu.Lock()
	c.consumer = nil
	r.mu.Unlock()
	c.interrupt()
	c.calls.Wait()
	return err
}

// withdraw has a removed replica take no new messages. Where the broker keeps nothing, nobody
// can take over what it has, so it goes on for as long as it finishes any within drainTimeout.
func (r *replica) withdraw(ctx context.Context, withdrawer drivers.Withdrawer, plan *spec.Plan) {
	ctx, cancel := context.WithCancel(ctx)
	var call sync.WaitGroup
	defer call.Wait()
	defer cancel()
	var withdrawn atomic.Bool
	call.Go(func() {
		// If this fails, closing the consumer counts what is lost.
		_ = callDriver(r.log, func() error { return withdrawer.Withdraw(ctx) })
		withdrawn.Store(true)
	})
	engine, lossy := r.runningEngine(), plan.Broker.Traits().Lossy != ""
	var finished int64
	for since := time.Now(); wait.Sleep(ctx, 10*time.Millisecond) && !r.mustHurry.Load(); {
		status := engine.Status()
		if now := status.Delivered + status.Filtered + status.DeadLetters; lossy && now != finished {
			finished, since = now, time.Now()
		}
		if withdrawn.Load() && (!lossy || status.Held == 0) || time.Since(since) > plan.Delivery.DrainTimeout.Std() {
			return
		}
	}
}
