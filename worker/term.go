package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"subfleet/db"
)

const (
	// tickInterval is how often the supervisor looks at its replicas and at the
	// tables without being woken, which makes up for missed notifications.
	tickInterval = 500 * time.Millisecond
	// auditInterval is how often it compares all its claims with what it runs.
	auditInterval = 15 * time.Second
	// recheckPause is how soon it comes back to work that it could not finish.
	recheckPause = 20 * time.Millisecond
	queryTimeout = 15 * time.Second
)

var errLeft = errors.New("the worker left the fleet")

// term is the supervisor's state for as long as one lease lasts.
type term struct {
	*Worker
	// ctx ends with the lease.
	ctx   context.Context
	began time.Time
	// returning means that the worker had a lease before, and lost it.
	returning bool

	// lost is the last heartbeat's news of other workers.
	lost      atomic.Pointer[[]db.ListLostWorkersRow]
	lostSince map[int32]time.Time
	// freeSince holds when each claim that is left to another worker was first seen.
	freeSince map[claimKey]time.Time
	// redriving holds the replicas that were last told to run a redrive.
	redriving map[*replica]struct{}
	// minute is the present one by the database's clock, and minuteEnds its end by ours.
	minute, minuteEnds time.Time

	workerLoad workerLoad

	draining  bool
	announced bool
	// unsettled means that the fleet may have changed since the last balancing.
	unsettled bool
	// recheck asks for another round after recheckPause.
	recheck                          bool
	nextAudit, nextSample, nextPulse time.Time
	complaints                       rate.Sometimes
}

// serveTerm supervises until the lease is lost, or until shutdown has ended and
// every claim is released.
func (w *Worker) serveTerm(shutdown context.Context, lease *db.Lease, returning bool) error {
	ctx, end := context.WithCancelCause(context.WithoutCancel(shutdown))
	t := &term{
		Worker: w, ctx: ctx, began: time.Now(), returning: returning,
		redriving: map[*replica]struct{}{}, complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
	t.resetSamples()
	t.workerLoad = workerLoad{measuredAt: t.began, cpuTime: cpuTime(), writtenCPU: -cpuStep}
	w.lease.Store(lease)

	var background sync.WaitGroup
	background.Go(func() {
		err := lease.Hold(ctx, w.notified.Send, t.heartbeat)
		w.fence()
		end(err)
	})
	background.Go(func() { w.pruneHistory(ctx) })
	t.supervise(shutdown)
	end(errLeft)
	background.Wait()
	// The supervisor may have started a replica just as the lease was lost.
	w.fence()
	for _, r := range w.replicas {
		if r.ctx.Err() != nil {
			<-r.ended
		}
	}
	lease.Close()
	if err := context.Cause(ctx); !errors.Is(err, errLeft) {
		return err
	}
	return nil
}

// fence cancels the calls of every replica that needs the lease, and has it
// leave its broker.
func (w *Worker) fence() {
	w.lease.Store(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.replicas {
		if !r.outlivesLease.Load() {
			r.abort(errFenced)
		}
	}
}

func (t *term) heartbeat(lost []db.ListLostWorkersRow) {
	if before := t.lost.Swap(&lost); len(lost) > 0 || before != nil && len(*before) > 0 {
		t.notified.Send()
	}
}

func (t *term) supervise(shutdown context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	leave := shutdown.Done()
	for look, tick := true, false; t.ctx.Err() == nil; {
		t.recheck = false
		err := t.round(look, tick)
		if err != nil && t.ctx.Err() == nil {
			t.complaints.Do(func() { t.Log.Warn("a database query failed, and will be repeated", "error", err) })
			// A write that seemed to fail may have been committed.
			t.nextAudit = time.Time{}
		}
		if t.leaving.Load() && t.mayLeave(err) {
			t.leave()
			return
		}
		var again <-chan time.Time
		if t.recheck && err == nil {
			again = time.After(recheckPause)
		}
		look, tick = true, false
		select {
		case <-t.ctx.Done():
		case <-leave:
			leave = nil
			t.leaving.Store(true)
			t.Log.Info("worker is shutting down", "subscribers", len(t.replicas))
		case <-t.notified:
			t.unsettled = true
		case <-t.changed:
			look = t.recheck && again != nil && len(t.freeSince) > 0
		case <-again:
		case <-ticker.C:
			tick = true
		}
	}
}

// round writes what replicas have to report. With look it also acts on what
// the tables say, and with tick it does the slower chores.
func (t *term) round(look, tick bool) error {
	ctx, cancel := context.WithTimeout(t.ctx, queryTimeout)
	defer cancel()
	now := time.Now()
	if t.leaving.Load() || t.draining {
		t.stopChildren()
	}
	if t.leaving.Load() {
		for _, r := range t.replicas {
			r.stop(handOver("its worker shut down"))
		}
	}
	sampling := tick && now.After(t.nextSample)
	if sampling {
		t.nextSample = now.Add(samplePause(len(t.replicas)))
		for _, r := range t.replicas {
			r.sample(now, len(t.replicas))
		}
	}
	inChild := t.Isolation != nil
	steps := []struct {
		due  bool
		name string
		run  func(context.Context) error
	}{
		{tick || t.leaving.Load() && !t.announced, "announcing abilities", t.announce},
		{sampling || now.After(t.minuteEnds), "recording counts", t.closeMinute},
		{true, "reporting states", t.report},
		{now.After(t.nextAudit), "checking claims", t.auditClaims},
		{look, "reading stops and edits", t.stopOutdated},
		{look, "following the numbers of replicas", t.followRescales},
		{look, "removing lost workers", t.removeLostWorkers},
		{look, "taking tasks", t.takeTasks},
		{look && !inChild, "claiming subscribers", t.claimFree},
		{look && inChild, "claiming isolated subscribers", t.claimSuspects},
		{look, "reading redrives", t.followRedrives},
		{look, "reading parked messages", t.tendParked},
		{tick && len(t.replicas) > 0 && now.After(t.nextPulse), "writing its pulse", t.writePulse},
		{tick, "measuring load", t.measureLoad},
		{tick && !inChild, "balancing", t.balance},
		{tick, "rolling edits on", t.advanceRollouts},
	}
	var errs []error
	for _, step := range steps {
		if !step.due {
			continue
		}
		if err := step.run(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", step.name, err))
		}
	}
	return errors.Join(errs...)
}

// announce keeps the worker's row up to date.
func (t *term) announce(ctx context.Context) error {
	abilities, leaving := t.abilities(), t.leaving.Load()
	if leaving == t.announced && slices.Equal(abilities, t.registration.Abilities) {
		return nil
	}
	if err := t.queries.UpdateWorker(ctx, db.UpdateWorkerParams{ID: t.registration.ID, Abilities: abilities, Leaving: leaving || t.registration.Leaving}); err != nil {
		return err
	}
	t.registration.Abilities, t.announced = abilities, leaving
	return nil
}

// mayLeave reports whether every replica has ended, and was released if the
// database allows. If it does not, others take the claims as from a lost worker.
func (t *term) mayLeave(roundError error) bool {
	for _, r := range t.replicas {
		if roundError == nil || !r.hasEnded() {
			return false
		}
	}
	return true
}

func (t *term) leave() {
	ctx, cancel := context.WithTimeout(t.ctx, db.LeaseTerm)
	defer cancel()
	if err := t.queries.RemoveWorker(ctx, t.registration.ID); err != nil {
		t.Log.Warn("the worker could not sign off; another will remove it", "error", err)
	}
}
