package worker

import (
	"context"
	"errors"
	"time"

	"subfleet/internal/wait"
)

const pruneInterval = 10 * time.Minute

func (t *term) advanceRollouts(ctx context.Context) error {
	// Asking first spares an idle fleet the triggers of an empty update.
	rolling, err := t.byIndex.HasRollouts(ctx)
	if err != nil || !rolling {
		return err
	}
	return t.queries.AdvanceRollouts(ctx)
}

// pruneHistory removes what is past the retention, in short transactions, until
// ctx ends. Of the workers that try at one time, one gets the lock. It also
// records the samples that no owner will.
func (w *Worker) pruneHistory(ctx context.Context) {
	for pause := time.Second; wait.Sleep(ctx, pause); {
		pruning, cancel := context.WithTimeout(ctx, time.Minute)
		removed, err := w.queries.PruneHistory(pruning, w.HistoryRetention.Seconds())
		err = errors.Join(err, w.queries.RecordAbandonedSamples(pruning))
		cancel()
		if err != nil && ctx.Err() == nil {
			w.Log.Warn("old history could not be removed", "error", err)
		}
		if pause = pruneInterval; removed > 0 {
			pause = 100 * time.Millisecond
		}
	}
}
