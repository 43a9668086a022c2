package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/handlers/postgres"
	"subfleet/internal/wait"
	"subfleet/spec"
	"subfleet/worker/delivery"
)

const (
	// recordsGrace is how long, beyond delivery.timeout, the records of
	// exactlyOnce outlive the acknowledgement of their messages.
	recordsGrace = 5 * time.Minute
	pruneEvery   = time.Minute
	idsPerPage   = 10_000
)

// records returns nil unless the handler has exactlyOnce.
func (w *Worker) records(plan *spec.Plan, sub drivers.Subscription) *postgres.Records {
	if traits := plan.Handler.Traits(); traits.ExactlyOnce {
		return postgres.NewRecords(w.SQLPools[traits.Pool], w.handlerEnv(plan, sub))
	}
	return nil
}

// clearRecords lets every message take effect again, as it must once the
// subscriber's position is moved or forgotten.
func (w *Worker) clearRecords(ctx context.Context, plan *spec.Plan, sub drivers.Subscription) error {
	if records := w.records(plan, sub); records != nil {
		return records.Clear(ctx)
	}
	return nil
}

// startPruning prunes behind one broker connection. The observer is nil if there are no records.
func (r *replica) startPruning(plan *spec.Plan, sub drivers.Subscription) (observer delivery.Observer, stop func()) {
	records := r.worker.records(plan, sub)
	if records == nil {
		return nil, func() {}
	}
	pruner := records.NewPruner(r.replicaCount, plan.Delivery.Timeout.Std()+recordsGrace)
	ctx, cancel := context.WithCancel(r.stopping)
	var pruning sync.WaitGroup
	pruning.Go(func() {
		for wait.Sleep(ctx, pruneEvery) {
			round, end := context.WithTimeout(ctx, recordsGrace)
			if err := pruner.Prune(round, r.storedMessageIDs); err != nil && ctx.Err() == nil {
				r.logPaced(slog.LevelWarn, "the records of exactlyOnce were not pruned", "error", r.scrub(err.Error()))
			}
			end()
		}
	})
	return pruner, func() {
		cancel()
		pruning.Wait()
	}
}

// storedMessageIDs yields the ids of the messages that are kept in PostgreSQL. One
// may have been committed all the same, if the reply was lost.
func (r *replica) storedMessageIDs(ctx context.Context, yield func(id string)) error {
	// A parked message may become a dead letter meanwhile, so those are read last.
	for _, parked := range []bool{true, false} {
		page := db.ListStoredMessageIDsParams{SubscriberID: r.key.subscriber, Parked: parked, Most: idsPerPage}
		for more := true; more; {
			rows, err := r.worker.queries.ListStoredMessageIDs(ctx, page)
			if err != nil {
				return err
			}
			for _, row := range rows {
				yield(string(row.MessageID))
				page.After = max(page.After, row.ID)
			}
			more = len(rows) == idsPerPage
		}
	}
	return nil
}
