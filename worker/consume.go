package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/spec"
	"subfleet/worker/delivery"
)

// consume reads from the broker, until that fails or the replica stops. It
// reads the settings again unless it is given a plan that is fresh.
func (r *replica) consume(engine *delivery.Engine, plan *spec.Plan) error {
	for {
		switch err := r.runConnection(engine, plan); {
		case err == nil && r.stopping.Err() == nil:
			r.logPaced(slog.LevelInfo, "the subscriber subscribes again for its new number of replicas")
		case errors.Is(err, delivery.ErrGiveBack):
			r.logPaced(slog.LevelInfo, "the subscriber cannot deliver, so its messages went back to the broker to free memory")
		default:
			return err
		}
	}
}

func (r *replica) runConnection(engine *delivery.Engine, plan *spec.Plan) (err error) {
	if plan == nil {
		if plan, err = r.load(); err != nil {
			return because(wire.ReasonSettingsUnusable, err)
		}
	}
	traits := plan.Broker.Traits()
	// Subscribing would take the identity back from whoever has the claim by now.
	if traits.Sharing != drivers.ByMessage && !r.worker.leased(time.Now()) {
		return because(wire.ReasonDatabaseError, errors.New("waiting for PostgreSQL before subscribing again"))
	}
	connection, endConnection := r.beginConnection()
	defer endConnection()
	feed, consumer, stopPruning, err := r.subscribe(engine, plan, int32(connection.replicas))
	if err != nil {
		return err
	}
	defer stopPruning()
	lag := newLagWatch(r.stopping, consumer, r.log)
	if again := r.connected(lag); again && traits.Lossy != "" {
		feed.Gap(0, "the broker kept nothing while the subscriber was disconnected or moving")
	}

	err = r.receiveWhileWanted(connection, consumer, plan, func(ctx context.Context) error { return feed.Run(ctx, consumer) })
	lag.close()
	order := r.order()
	if traits.StopImmediate && order.departure == drivers.Leaving && order.extent != delivery.BeforeSeek && !order.scaledAway {
		order.extent = delivery.InFlight
	}
	switch {
	case err == nil || errors.Is(err, delivery.ErrGiveBack):
		feed.Drain(order.extent)
		feed.Close()
	case traits.Lossy != "":
		// What it holds exists nowhere else, and neither does what it misses meanwhile.
		feed.Detach()
		r.oldFeeds.Go(func() {
			defer feed.Close()
			feed.Drain(delivery.Received)
		})
	default:
		feed.Close()
	}
	r.closing("the broker connection", func(ctx context.Context) error {
		return callDriver(r.log, func() error { return consumer.Close(ctx, order.departure) })
	})
	return err
}

// subscribe is apart from runConnection for the same reason as startEngine.
func (r *replica) subscribe(engine *delivery.Engine, plan *spec.Plan, replicas int32) (feed *delivery.Feed, consumer drivers.Consumer, stopPruning func(), err error) {
	traits := plan.Broker.Traits()
	sub := r.worker.subscription(plan, r.key.subscriber, r.key.replica, replicas, r.log)
	sub.MaxReplicas = int(r.claim.MaxReplicas)
	sub.Window = window(plan, sub.MaxReplicas)
	sub.Relayed = r.needsRelay(plan)
	ctx, cancel := context.WithTimeout(r.stopping, connectTimeout)
	defer cancel()
	if err := r.seek(ctx, plan, sub); err != nil {
		return nil, nil, nil, err
	}
	if err := r.joinLanes(ctx, plan); err != nil {
		return nil, nil, nil, because(wire.ReasonDatabaseError, fmt.Errorf("taking over the parked messages of removed replicas: %w", err))
	}
	pruner, stopPruning := r.startPruning(plan, sub)
	feed = engine.NewFeed(delivery.Source{
		Store: r.storeDeadLetters, OnGap: r.gap, Observer: pruner, Parking: r.parkingStore(plan), Lane: r.lane(),
		ByPartition: traits.Sharing == drivers.ByPartition, Lossy: traits.Lossy != "",
	})
	sub.Events = feed
	err = callDriver(r.log, func() (err error) {
		consumer, err = plan.Broker.Subscribe(ctx, sub)
		return err
	})
	if err != nil {
		feed.Close()
		stopPruning()
		return nil, nil, nil, err
	}
	return feed, r.relayed(consumer, sub), stopPruning, nil
}

// callDriver turns a panic in a call of a driver into that call's error.
func callDriver(log *slog.Logger, call func() error) (err error) {
	defer drivers.Recover(log, func(panicked error) { err = panicked })
	return call()
}

func (w *Worker) subscription(plan *spec.Plan, subscriber string, replica, replicas int32, log *slog.Logger) drivers.Subscription {
	buffer := w.memory.Allowance() / 4
	if plan.Broker.Traits().Lossy != "" {
		// What a burst brings beyond the buffer is gone.
		buffer *= 2
	}
	return drivers.Subscription{
		Env: w.env(plan, log), Subscriber: subscriber, Replica: int(replica), Replicas: int(replicas),
		Ordered: plan.Delivery.Ordering != spec.OrderNone, Window: window(plan, 0), BufferBytes: buffer,
		Notes: notes{w, subscriber}, Fleet: w.fleetIdentity(),
	}
}

func (w *Worker) env(plan *spec.Plan, log *slog.Logger) drivers.Env {
	return plan.Confinement.Narrow(drivers.Env{Dial: w.Dial, Log: log, Database: w.Database})
}

// handlerEnv is what a handler is lent, to run or to be checked.
func (w *Worker) handlerEnv(plan *spec.Plan, sub drivers.Subscription) handlers.Env {
	return handlers.Env{
		Env: sub.Env, Subscriber: sub.Subscriber, DurableName: sub.DurableName(), Replica: sub.Replica,
		Concurrency: plan.Delivery.Concurrency, Batched: plan.Delivery.Batch != nil,
		Unordered: plan.Delivery.Ordering == spec.OrderNone, Sharing: plan.Broker.Traits().Sharing,
		RetriesRejected: plan.Delivery.Retry.OnRejected == "retry",
		ProgramCodes:    plan.Factory.ProgramCodes, ProgramsDir: w.ProgramsDir, Pools: w.SQLPools,
	}
}

func window(plan *spec.Plan, maxReplicas int) int {
	traits := plan.Broker.Traits()
	// Where the broker keeps nothing, the window is what takes up a burst.
	if maxReplicas > 1 && traits.Sharing == drivers.ByMessage && traits.Lossy == "" {
		return cmp.Or(traits.Window, delivery.SharedWindow(plan.Delivery))
	}
	return cmp.Or(traits.Window, delivery.Window(plan.Delivery))
}

// seek carries out a pending seek. It is cleared before the first delivery, so
// a crash either repeats it harmlessly or never again.
func (r *replica) seek(ctx context.Context, plan *spec.Plan, sub drivers.Subscription) error {
	if r.claim.Seek == nil {
		return nil
	}
	var failure error
	if seeker, ok := plan.Broker.(drivers.Seeker); ok {
		failure = callDriver(r.log, func() error { return seeker.Seek(ctx, sub, drivers.Position(*r.claim.Seek)) })
	}
	if failure == nil {
		failure = r.worker.clearRecords(ctx, plan, sub)
	}
	if failure != nil {
		failure = fmt.Errorf("seeking to %s: %w", *r.claim.Seek, failure)
		// One that can never succeed is cleared too, or no start would get past it.
		if _, fatal := drivers.Classify(failure); !fatal {
			return failure
		}
	}
	if failure == nil {
		if err := r.giveUpParked(ctx); err != nil {
			return because(wire.ReasonDatabaseError, fmt.Errorf("making dead letters of parked messages after a seek: %w", err))
		}
	}
	cleared, err := r.worker.queries.FinishSeek(ctx, db.FinishSeekParams{
		SubscriberID: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch, Generation: r.claim.Generation, Moved: failure == nil,
	})
	if err != nil || cleared == 0 {
		// Other replicas may be starting by now, so the table must say what is left to do.
		r.stop(handOver("it restarts after a seek"))
		return errors.Join(errDisowned, err)
	}
	r.claim.Seek = nil
	return failure
}

func (r *replica) gap(count int64, cause string) {
	r.mu.Lock()
	cause = r.secrets.scrub(cause)
	r.lastGap = cause
	r.mu.Unlock()
	r.logPaced(slog.LevelWarn, "messages were lost before delivery", "count", count, "cause", cause)
}
