package worker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"subfleet/db"
	"subfleet/spec"
	"subfleet/worker/placement"
)

// preferredWorkerWait is how long a free claim is left to the worker that should take
// it. That worker may be frozen, and keep its lock for some seconds yet.
const preferredWorkerWait = time.Second

// leastStay is how many windows of load a busy replica stays where it has come to. Workers
// that balance at the same moment would pass it on at once, and a move restarts its measuring.
const leastStay = 4

// weighingVersion is the first version of the document format whose workers weigh load.
const weighingVersion = 2

// fleet is the workers that take claims, as the supervisor last read them.
type fleet struct {
	*placement.Fleet
	rules fleetRules
	// inTransit means that claims are between owners, so that the loads mislead.
	inTransit bool
}

func (t *term) readFleet(ctx context.Context) (fleet, error) {
	rows, err := t.queries.ListWorkerLoads(ctx, placement.QuietWeight)
	if err != nil {
		return fleet{}, err
	}
	total, err := t.byIndex.WeighFreeClaims(ctx, db.WeighFreeClaimsParams{Abilities: t.registration.Abilities, WorkerID: t.registration.ID, Most: claimBatch})
	if err != nil {
		return fleet{}, err
	}
	read := fleet{rules: fleetRules{}, inTransit: total > 0}
	var workers []placement.Worker
	allWeigh := true
	for _, row := range rows {
		if total += row.Load; row.Draining {
			continue
		}
		slices.Sort(row.Abilities)
		workers = append(workers, placement.Worker{ID: row.ID, Abilities: row.Abilities, Claims: row.Claims, Load: row.Load, Heaviest: row.Heaviest})
		read.rules.add(row.ID, row.Abilities)
		allWeigh = allWeigh && slices.Contains(row.Abilities, spec.NeedVersion+strconv.Itoa(weighingVersion))
	}
	if allWeigh {
		read.Fleet = placement.NewFleet(workers, total)
	} else {
		read.Fleet = placement.NewCountingFleet(workers)
	}
	t.draining = !read.Has(t.registration.ID)
	return read, nil
}

// claimFree takes this worker's share of the claims that have no owner.
func (t *term) claimFree(ctx context.Context) error {
	waited := t.freeSince
	t.freeSince = nil
	if t.leaving.Load() {
		return nil
	}
	me := t.registration.ID
	runnable := db.ListFreeClaimsParams{WorkerID: me, Abilities: t.registration.Abilities, Most: 1}
	free, err := t.byIndex.ListFreeClaims(ctx, runnable)
	if err != nil || len(free) == 0 {
		return err
	}
	fleet, err := t.readFleet(ctx)
	if err != nil || t.draining {
		return err
	}
	// Read again, or a claim that another took meanwhile would count against it twice.
	runnable.Most, runnable.WithConfig = claimBatch, len(fleet.rules) > 0
	if free, err = t.byIndex.ListFreeClaims(ctx, runnable); err != nil {
		return err
	}
	claims, siblings := make([]placement.Claim, len(free)), placement.Siblings{}
	destinations := make([][]spec.Destination, len(free))
	for i, row := range free {
		destinations[i] = t.destinationsOf(row.Config)
		claims[i] = placement.Claim{Subscriber: row.SubscriberID, Needs: row.Needs, Weight: row.Weight, AllowedOn: t.allowedOn(fleet.rules, destinations[i])}
		siblings[row.SubscriberID] = row.SiblingWorkers
	}
	t.resolveAhead(ctx, fleet.rules, destinations)

	// Every worker works out the same placement, and takes its own part of it.
	now := time.Now()
	t.freeSince = map[claimKey]time.Time{}
	var mine, suspects []claimKey
	refused := db.RefuseClaimsParams{WorkerID: me}
	for i, worker := range fleet.Place(claims, siblings) {
		key := claimKey{free[i].SubscriberID, free[i].Replica}
		since, seen := waited[key]
		if !seen {
			since = now
		}
		t.freeSince[key] = since
		if worker != me && worker != 0 && now.Sub(since) <= preferredWorkerWait {
			continue
		}
		switch reason := t.obstacle(fleet.rules[me], destinations[i]); {
		case reason != "" && slices.Contains(refused.SubscriberIds, key.subscriber):
		case reason != "":
			refused.SubscriberIds, refused.Reasons = append(refused.SubscriberIds, key.subscriber), append(refused.Reasons, db.CleanText(reason))
			refused.Generations = append(refused.Generations, free[i].WantedGeneration)
		case free[i].Suspect:
			suspects = append(suspects, key)
		default:
			mine = append(mine, key)
		}
	}
	t.recheck, t.unsettled = true, true
	if err := t.take(ctx, append(mine, t.isolate(suspects)...)); err != nil || len(refused.Reasons) == 0 {
		return err
	}
	return t.queries.RefuseClaims(ctx, refused)
}

// asClaim describes a running replica for placement.
func (t *term) asClaim(r *replica, rules fleetRules) placement.Claim {
	if len(rules) > 0 && r.destinations == nil {
		r.destinations = t.destinationsOf(r.claim.Config)
	}
	return placement.Claim{Subscriber: r.key.subscriber, Needs: r.claim.Needs, Weight: r.traffic.written, AllowedOn: t.allowedOn(rules, r.destinations)}
}

// balance hands claims over when this worker drains, or has more than its share.
func (t *term) balance(ctx context.Context) error {
	if !t.unsettled && time.Until(t.nextAudit) > tickInterval {
		return nil
	}
	fleet, err := t.readFleet(ctx)
	if err != nil {
		return err
	}
	t.unsettled = fleet.inTransit && fleet.Size() > 0
	abilities := slices.Sorted(slices.Values(t.registration.Abilities))
	var movable []*replica
	var replicated []string
	for _, r := range t.replicas {
		claim := t.asClaim(r, fleet.rules)
		if t.draining {
			r.stop(handOver("its worker is draining"))
		} else if !claim.CanRunOn(t.registration.ID, abilities) && fleet.CanRun(claim) {
			r.stop(handOver("its worker no longer has all that it needs"))
		}
		t.unsettled = t.unsettled || r.stopping.Err() != nil
		if r.wouldLoseByMoving() {
			continue
		}
		if movable = append(movable, r); r.replicaCount() > 1 {
			replicated = append(replicated, r.key.subscriber)
		}
	}
	if t.unsettled || fleet.Size() < 2 || len(movable) == 0 {
		return nil
	}
	rows, err := t.queries.ListSiblingWorkers(ctx, replicated)
	if err != nil {
		return err
	}
	siblings := make(placement.Siblings, len(rows))
	for _, row := range rows {
		siblings[row.SubscriberID] = row.Workers
	}
	// The newest go first, which leaves alone what has run for long.
	slices.SortFunc(movable, func(a, b *replica) int { return b.claimedAt.Compare(a.claimedAt) })
	held := make([]placement.Claim, len(movable))
	for i, r := range movable {
		held[i] = t.asClaim(r, fleet.rules)
	}
	for _, i := range fleet.Surplus(t.registration.ID, held, siblings, claimBatch) {
		if r := movable[i]; r.traffic.written == placement.QuietWeight || time.Since(r.claimedAt) >= leastStay*t.loadWindow() {
			r.stop(handOver("it moves to a worker with less to do"))
		}
		t.unsettled = true
	}
	return nil
}
