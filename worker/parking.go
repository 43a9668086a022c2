package worker

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/spec"
	"subfleet/worker/delivery"
	"subfleet/worker/parking"
)

// parkingStore returns the store for one broker connection.
func (r *replica) parkingStore(plan *spec.Plan) delivery.ParkingStore {
	if plan.Broker.Traits().NeverParks {
		return nil
	}
	return parking.NewStore(parking.Options{
		Database: r.worker.Database, Subscriber: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch,
		KeyRule: r.keyRule(plan),
		Scrub:   r.scrub, InTurn: r.worker.bulkWrite,
	})
}

// keyRuleTimeout keeps a handler's destination that is down from holding up the connection.
const keyRuleTimeout = time.Second

// keyRule differs wherever the keys of parked messages would.
func (r *replica) keyRule(plan *spec.Plan) string {
	rule := fmt.Sprintf("%s %s %q", plan.Delivery.Ordering, plan.Kind.Name, plan.Delivery.Key)
	if r.keyer == nil || plan.Delivery.Ordering != spec.OrderByKey || plan.Delivery.Key != "" {
		return rule
	}
	ctx, cancel := context.WithTimeout(r.stopping, keyRuleTimeout)
	defer cancel()
	own, known := r.keyer.KeyRule(ctx)
	if !known {
		own = rand.Text()
	}
	return rule + " " + own
}

// lane names the replica's parked messages on a broker without partitions.
func (r *replica) lane() string { return "replica " + strconv.Itoa(int(r.key.replica)) }

// joinLanes gives an ordered subscriber's one replica all that was parked when it
// had several. In lanes of their own, those messages would be passed by their keys' later ones.
func (r *replica) joinLanes(ctx context.Context, plan *spec.Plan) error {
	if plan.Delivery.Ordering == spec.OrderNone || plan.Broker.Traits().Sharing == drivers.ByPartition || !slices.Contains(r.claim.Needs, needParking) {
		return nil
	}
	return r.worker.queries.JoinParkingLanes(ctx, db.JoinParkingLanesParams{
		SubscriberID: r.key.subscriber, Epoch: r.claim.Epoch, Lane: r.lane(), TimedByBroker: plan.Factory.Capabilities.Seek,
	})
}

// giveUpParked makes dead letters of the parked messages, which have no place
// in the order that follows a seek.
func (r *replica) giveUpParked(ctx context.Context) error {
	return r.worker.queries.GiveUpParked(ctx, db.GiveUpParkedParams{
		SubscriberID: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch,
		Cause: "seek", Detail: "it was parked when the subscriber was moved to " + *r.claim.Seek,
	})
}

// tendParked tells replicas of operators' requests about their parked messages,
// and of parked messages that nobody works on.
func (t *term) tendParked(ctx context.Context) error {
	rows, err := t.queries.ListLanesToTend(ctx, t.registration.ID)
	lanes := map[claimKey]map[string]int64{}
	for _, row := range rows {
		key := claimKey{row.SubscriberID, row.Replica}
		if lanes[key] == nil {
			lanes[key] = map[string]int64{}
		}
		lanes[key][row.Name] = row.Requests
	}
	for key, requests := range lanes {
		if engine := t.replicas[key].runningEngine(); engine != nil {
			engine.Tend(requests)
		}
	}
	return err
}

// runningEngine returns nil if there is no such replica, or it has no engine now.
func (r *replica) runningEngine() *delivery.Engine {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.engine
}
