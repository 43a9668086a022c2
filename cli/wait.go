package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"subfleet/api/wire"
	"subfleet/internal/wait"
)

// waitFlags are those of a command that starts or restarts subscribers.
type waitFlags struct {
	Wait    bool          `help:"Fail unless the subscribers that this starts or restarts are running in time."`
	Timeout time.Duration `default:"2m" env:"-" help:"How long --wait waits."`
}

func (w waitFlags) awaitRunning(ctx context.Context, s *Session, report wire.Report) error {
	started := map[string]bool{}
	for _, change := range report.Changes {
		if change.Starts {
			started[change.ID] = true
		}
	}
	deadline := time.Now().Add(w.Timeout)
	for pauses := progressPauses(); w.Wait && len(started) > 0; {
		behind, err := notRunning(ctx, s, started)
		if err != nil || len(behind) == 0 {
			return err
		}
		ended := slices.ContainsFunc(behind, func(one subscriber) bool {
			return one.State.Phase == wire.PhaseFailed || one.State.Phase == wire.PhaseStopped
		})
		if ended || time.Now().After(deadline) || !wait.Sleep(ctx, pauses.NextBackOff()) {
			for _, one := range behind {
				s.notef("%s", strings.TrimSuffix(one.ID+" is "+one.State.Phase+": "+cmp.Or(one.State.Reason, one.State.ErrorMessage), ": "))
			}
			return failf(exitFailed, "the change is stored, but %d of the %d subscribers that it started do not run with it", len(behind), len(started))
		}
	}
	return nil
}

// notRunning counts one that a rolling edit has yet to reach as not running.
func notRunning(ctx context.Context, s *Session, ids map[string]bool) ([]subscriber, error) {
	all, err := fetch[[]subscriber](ctx, s, get(subscribers).with("resolved", "false"))
	return slices.DeleteFunc(all, func(one subscriber) bool {
		return !ids[one.ID] || one.State.Phase == wire.PhaseRunning && one.State.ReasonCode != wire.ReasonRollingEdit
	}), err
}

// sendAndAwait shows the changes that a request made, and waits if the flags ask for it.
func (w waitFlags) sendAndAwait(ctx context.Context, s *Session, r request) error {
	answer, err := s.send(ctx, r)
	if err != nil {
		return err
	}
	report, err := showReport(s, answer)
	if err != nil {
		return err
	}
	return w.awaitRunning(ctx, s, report)
}
