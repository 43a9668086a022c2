package worker

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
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

// news is what the database lacks of one replica's state.
type news struct {
	replica *replica
	// sample and state are nil where nothing has changed.
	sample          *sample
	state           *report
	ended, released bool
}

// report writes what has changed in the replicas that asked for it, and releases
// the claims of those that have ended.
func (t *term) report(ctx context.Context) error {
	t.mu.Lock()
	due := t.unreported
	t.unreported = make(map[*replica]struct{}, len(due))
	t.mu.Unlock()
	now := time.Now()
	all := make([]news, 0, len(due))
	var ended []*replica
	for r := range due {
		n := r.news(now)
		if all = append(all, n); n.ended {
			ended = append(ended, r)
		}
	}
	// Counts go first, since they are taken only while the claim is held.
	err := t.writeSamples(ctx, all)
	if err == nil {
		err = t.recordSamples(ctx, ended)
	}
	if err != nil {
		t.reportAgain(slices.Values(all))
		return err
	}
	return t.writeStates(ctx, all)
}

func (r *replica) news(now time.Time) news {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := news{replica: r, ended: r.hasEnded()}
	state := r.describe(now)
	// A worker that lost its lease keeps its claims, to take them up again.
	fenced := errors.Is(context.Cause(r.ctx), errFenced)
	if fenced {
		state = report{Phase: wire.PhaseRetrying, Reason: errFenced.Error(), ReasonCode: wire.ReasonDatabaseError}
	}
	n.released = n.ended && !fenced
	r.logState(state, now)
	if next, changed := r.samples.next(state, r.status.Counters); changed {
		n.sample = new(next)
	}
	// The sample carries these two.
	if state.Lag = nil; state.InternalCode == internalOnMessage {
		state.InternalCode = internalIdle
	}
	if n.ended || !state.equal(&r.written) {
		n.state = new(state)
	}
	return n
}

// writeStates writes the states that have changed, in one statement.
func (t *term) writeStates(ctx context.Context, all []news) error {
	params := db.ReportClaimsParams{WorkerID: t.registration.ID}
	sent := map[claimKey]news{}
	for _, n := range all {
		if n.state == nil {
			continue
		}
		r := n.replica
		// If no answer comes, the database may have either state.
		sent[r.key], r.written = n, report{}
		params.SubscriberIds = append(params.SubscriberIds, r.key.subscriber)
		params.Replicas = append(params.Replicas, r.key.replica)
		params.Epochs = append(params.Epochs, r.claim.Epoch)
		params.Generations = append(params.Generations, r.claim.Generation)
		params.Releases = append(params.Releases, n.released)
		params.Phases = append(params.Phases, n.state.Phase)
		params.Reports = append(params.Reports, n.state.json())
	}
	if len(sent) == 0 {
		return nil
	}
	written, err := t.queries.ReportClaims(ctx, params)
	var released []string
	for _, row := range written {
		key := claimKey{row.SubscriberID, row.Replica}
		n := sent[key]
		delete(sent, key)
		n.replica.written = *n.state
		if n.ended {
			t.forget(n.replica)
		}
		if n.released {
			released = append(released, key.subscriber)
		} else if n.ended {
			t.nextAudit = time.Time{}
		}
	}
	if len(sent) > 0 {
		// Their rows were locked, or are no longer this worker's.
		t.reportAgain(maps.Values(sent))
		if soon := time.Now().Add(5 * recheckPause); t.nextAudit.After(soon) {
			t.nextAudit = soon
		}
	}
	if len(released) > 0 {
		err = t.queries.AnnounceRelease(ctx, released)
	}
	return err
}

func (t *term) reportAgain(unwritten iter.Seq[news]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n := range unwritten {
		t.unreported[n.replica] = struct{}{}
	}
	t.recheck = true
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
