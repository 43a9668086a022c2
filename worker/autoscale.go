package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/worker/autoscale"
)

// replicaScaling belongs to the supervisor.
type replicaScaling struct {
	judge autoscale.Judge
	// offered means that the claim may say that it has capacity to spare.
	offered bool
	// atLimit means that it is behind, and its namespace allows no more replicas.
	atLimit atomic.Bool
}

// autoscale lets the replicas of subscribers with maxReplicas ask for more, or offer
// capacity back. One that is behind is enough to add some; removing takes them all.
func (t *term) autoscale(ctx context.Context, scalable []*replica) error {
	var errs []error
	for _, r := range scalable {
		reading, byPartition, subscribed := t.read(r)
		var verdict autoscale.Verdict
		if subscribed {
			verdict = r.scaling.judge.Observe(reading)
		} else {
			r.scaling.judge = autoscale.Judge{}
		}
		replicas := r.replicaCount()
		if verdict.Behind && (!byPartition || reading.Partitions > 0) {
			why := fmt.Sprintf("replica %d does all that it can, and has a lasting backlog of %d", r.key.replica, reading.Lag())
			errs = append(errs, t.askForReplicas(ctx, r, min(autoscale.More(replicas, reading.Partitions), int(r.claim.MaxReplicas)), why))
		} else {
			r.scaling.atLimit.Store(false)
		}
		if replicas > 1 && verdict.Spare || r.scaling.offered {
			errs = append(errs, t.offerSpareCapacity(ctx, r, verdict))
		}
	}
	return errors.Join(errs...)
}

func (t *term) read(r *replica) (reading autoscale.Reading, byPartition, subscribed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.engine == nil || r.lag == nil || r.stopping.Err() != nil {
		return reading, false, false
	}
	reading = autoscale.Reading{
		At: time.Now(), Status: r.engine.Status(), Capacity: r.engine.Capacity(), CallTime: time.Duration(r.callTime.Load()),
		WorkerCPU: t.workerLoad.cpu, OwnCPU: int(float64(t.workerLoad.cpu) * r.traffic.rate / max(1, t.workerLoad.rate)),
		KeepsNothing: r.traits.Lossy != "",
	}
	if r.brokerLag != nil {
		reading.Backlog, reading.BacklogKnown = *r.brokerLag, true
	}
	return reading, r.traits.Sharing == drivers.ByPartition, true
}

func (t *term) offerSpareCapacity(ctx context.Context, r *replica, verdict autoscale.Verdict) error {
	offer := db.OfferSpareCapacityParams{SubscriberID: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch}
	if verdict.Spare {
		offer.Use, r.scaling.offered = new(int32(verdict.Use)), true
	}
	if err := t.queries.OfferSpareCapacity(ctx, offer); err != nil {
		return err
	}
	if r.scaling.offered = verdict.Spare; !verdict.Spare || r.key.replica > 0 {
		return nil
	}
	sum, err := t.queries.SumSpareUse(ctx, r.key.subscriber)
	enough := (int(sum.Use) + autoscale.TargetUse - 1) / autoscale.TargetUse
	if replicas := r.replicaCount(); err != nil || int(sum.Offers) < replicas || enough >= replicas {
		return err
	}
	return t.askForReplicas(ctx, r, enough, fmt.Sprintf("together they need no more than %d%% of one replica's capacity", sum.Use))
}

func (t *term) askForReplicas(ctx context.Context, r *replica, asked int, why string) error {
	replicas := int32(r.replicaCount())
	if asked == int(replicas) {
		r.scaling.atLimit.Store(false)
		return nil
	}
	granted, err := t.queries.Autoscale(ctx, db.AutoscaleParams{
		SubscriberID: r.key.subscriber, Generation: r.claim.Generation, Replicas: replicas, Asked: int32(asked), Worker: t.Name, Reason: why,
	})
	if err != nil {
		return err
	}
	if r.scaling.atLimit.Store(granted == 0); granted > 0 && granted != replicas {
		r.log.Info("the subscriber was scaled", "from", replicas, "to", granted, "reason", why)
	}
	return nil
}
