package worker

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/worker/delivery"
)

// toReport has the supervisor write the replica's state soon.
func (w *Worker) toReport(r *replica) {
	w.mu.Lock()
	if w.replicas[r.key] == r {
		w.unreported[r] = struct{}{}
	}
	w.mu.Unlock()
	w.changed.Send()
}

// reported is what was sent for one replica.
type reported struct {
	replica  *replica
	state    json.RawMessage
	counters delivery.Counters
	ended    bool
	released bool
}

// report writes, in one statement, the states of all replicas that have news,
// and releases the claims of those that have ended.
func (t *term) report(ctx context.Context) error {
	t.mu.Lock()
	due := t.unreported
	t.unreported = map[*replica]struct{}{}
	t.mu.Unlock()
	if len(due) == 0 {
		return nil
	}
	now := time.Now()
	params := db.ReportClaimsParams{WorkerID: t.registration.ID}
	sent := make(map[claimKey]reported, len(due))
	for r := range due {
		sent[r.key] = r.addReport(&params, now)
	}
	written, err := t.queries.ReportClaims(ctx, params)
	var released []string
	for _, row := range written {
		key := claimKey{row.SubscriberID, row.Replica}
		news := sent[key]
		delete(sent, key)
		news.replica.recordWritten(news)
		if news.ended {
			t.forget(news.replica)
		}
		if news.released {
			released = append(released, key.subscriber)
		} else if news.ended {
			t.nextAudit = time.Time{}
		}
	}
	if len(sent) > 0 {
		// Their rows were locked, or are no longer this worker's.
		t.mu.Lock()
		for _, news := range sent {
			t.unreported[news.replica] = struct{}{}
		}
		t.mu.Unlock()
		t.recheck = true
		if soon := now.Add(5 * recheckPause); t.nextAudit.After(soon) {
			t.nextAudit = soon
		}
	}
	if len(released) > 0 {
		err = t.queries.AnnounceRelease(ctx, released)
	}
	return err
}

func (r *replica) addReport(params *db.ReportClaimsParams, now time.Time) reported {
	r.mu.Lock()
	defer r.mu.Unlock()
	news := reported{replica: r, ended: r.hasEnded()}
	state := r.describe(now)
	// A worker that lost its lease keeps its claims, to take them up again.
	fenced := errors.Is(context.Cause(r.ctx), errFenced)
	if fenced {
		state = report{Phase: wire.PhaseRetrying, Reason: errFenced.Error(), ReasonCode: wire.ReasonDatabaseError}
	}
	r.logState(state, now)
	news.state, news.counters, news.released = state.json(), r.status.Counters, news.ended && !fenced

	params.SubscriberIds = append(params.SubscriberIds, r.key.subscriber)
	params.Replicas = append(params.Replicas, r.key.replica)
	params.Epochs = append(params.Epochs, r.claim.Epoch)
	params.Generations = append(params.Generations, r.claim.Generation)
	params.Releases = append(params.Releases, news.released)
	params.Phases = append(params.Phases, state.Phase)
	params.Reports = append(params.Reports, news.state)
	params.Delivered = append(params.Delivered, news.counters.Delivered)
	params.Filtered = append(params.Filtered, news.counters.Filtered)
	params.Failures = append(params.Failures, news.counters.Failures)
	params.DeadLetters = append(params.DeadLetters, news.counters.DeadLetters)
	params.Gaps = append(params.Gaps, news.counters.Gaps)
	return news
}

func (r *replica) recordWritten(news reported) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written, r.writtenCounters = news.state, news.counters
}

func countersSince(before, now delivery.Counters) delivery.Counters {
	return delivery.Counters{
		Delivered:   now.Delivered - before.Delivered,
		Filtered:    now.Filtered - before.Filtered,
		Failures:    now.Failures - before.Failures,
		DeadLetters: now.DeadLetters - before.DeadLetters,
		Gaps:        now.Gaps - before.Gaps,
	}
}
