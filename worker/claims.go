package worker

import (
	"context"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/worker/delivery"
)

const (
	// claimBatch bounds the advisory locks of one transaction, and the
	// subscribers that start or move at once.
	claimBatch = 500
	// takeoverGrace lets a worker whose connection broke cancel its calls.
	takeoverGrace = 150 * time.Millisecond
)

func (t *term) take(ctx context.Context, keys []claimKey) error {
	params := db.TakeClaimsParams{WorkerID: t.registration.ID}
	for _, key := range keys {
		if r := t.replicas[key]; r != nil {
			// The claim was lost under it; two copies must not run side by side.
			r.abort(errDisowned)
			t.nextAudit = time.Time{}
			continue
		}
		params.SubscriberIds = append(params.SubscriberIds, key.subscriber)
		params.Replicas = append(params.Replicas, key.replica)
	}
	if len(params.Replicas) == 0 {
		return nil
	}
	claims, err := t.queries.TakeClaims(ctx, params)
	for _, claim := range claims {
		t.adopt(claim).start()
	}
	return err
}

func (t *term) adopt(claim db.TakeClaimsRow) *replica {
	r := newReplica(t.Worker, claim)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replicas[r.key] = r
	return r
}

func (t *term) forget(r *replica) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.replicas, r.key)
	delete(t.unreported, r)
}

// auditClaims makes what runs here agree with the claims that this worker
// holds. They differ after a lost lease, or a write whose answer was lost.
func (t *term) auditClaims(ctx context.Context) error {
	claims, err := t.queries.ListOwnClaims(ctx, t.registration.ID)
	if err != nil {
		return err
	}
	t.nextAudit = time.Now().Add(auditInterval)
	held := make(map[*replica]bool, len(claims))
	var idle []claimKey
	for _, claim := range claims {
		key := claimKey{claim.SubscriberID, claim.Replica}
		switch r := t.replicas[key]; {
		case r != nil:
			held[r] = r.claim.Epoch == claim.Epoch && r.claim.Generation == claim.Generation
		case claim.Current && !t.leaving.Load():
			idle = append(idle, key)
		default:
			t.adopt(db.TakeClaimsRow{
				SubscriberID: claim.SubscriberID, Replica: claim.Replica, Epoch: claim.Epoch, Generation: claim.Generation,
			}).end()
			held[t.replicas[key]] = true
		}
	}
	for _, r := range t.replicas {
		if !held[r] {
			r.abort(errDisowned)
			if r.hasEnded() {
				t.forget(r)
			}
			t.nextAudit, t.recheck = time.Time{}, true
		}
	}
	if len(idle) > 0 {
		// The next round sees whether it got them all.
		t.nextAudit, t.recheck = time.Time{}, true
	}
	return t.take(ctx, idle[:min(len(idle), claimBatch)])
}

// stopOutdated stops the replicas whose subscriber was stopped, edited or deleted.
func (t *term) stopOutdated(ctx context.Context) error {
	outdated, err := t.queries.ListOutdatedClaims(ctx, t.registration.ID)
	for _, claim := range outdated {
		r := t.replicas[claimKey{claim.SubscriberID, claim.Replica}]
		if r == nil {
			continue
		}
		order := stopOrder{departure: drivers.Leaving, extent: extentOf(handlers.Stop(claim.StopMode))}
		if claim.Seeking {
			order.extent = delivery.BeforeSeek
		} else if claim.ScaledAway {
			order = stopOrder{departure: drivers.Leaving, scaledAway: true, reason: "the subscriber has fewer replicas now"}
		} else if claim.Wanted {
			order = handOver("it restarts with a change")
		}
		r.stop(order)
	}
	return err
}

func extentOf(stop handlers.Stop) delivery.Extent {
	switch stop {
	case handlers.StopNow:
		return delivery.InFlight
	case handlers.StopAfterBatch:
		return delivery.Received
	}
	return delivery.NoRepeats
}

// removeLostWorkers frees the claims of workers whose lock has been free for
// long enough that they have stopped acting on them.
func (t *term) removeLostWorkers(ctx context.Context) error {
	lost := t.lost.Load()
	if lost == nil {
		return nil
	}
	now := time.Now()
	known := t.lostSince
	t.lostSince = map[int32]time.Time{}
	for _, worker := range *lost {
		since, seen := known[worker.ID]
		if !seen {
			since = now
		}
		t.lostSince[worker.ID] = since
		// A lock that went with its server tells nothing about its worker, which
		// may not have noticed yet, and should get the chance to come back.
		grace := takeoverGrace
		if worker.ServerChanged || t.returning && since.Sub(t.began) < time.Second {
			grace = db.LeaseTerm
		}
		if now.Sub(since) < grace {
			continue
		}
		names, err := t.queries.RemoveLostWorker(ctx, worker.ID)
		if err != nil {
			return err
		}
		for _, name := range names {
			t.Log.Warn("a worker was lost, and its subscribers are free to claim", "worker", name)
		}
	}
	return nil
}
