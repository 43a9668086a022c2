package worker

import (
	"context"
	"time"

	"subfleet/db"
	"subfleet/worker/delivery"
)

const unknownLag = -1

// sample is the part of a replica's state that changes all the time. It is
// written to an unlogged table, and recorded durably once a minute and when the
// replica ends.
type sample struct {
	counters delivery.Counters
	// highestLag is that of the sample's minute.
	lag, highestLag int64
	busy            bool
}

// samples is what the database has of a replica's samples. It belongs to the supervisor.
type samples struct {
	// last is nil until one is written, and again once it may have been lost.
	last *sample
	// minute is that of the samples that are not recorded yet, or zero if there are none.
	minute time.Time
	// recordedGaps is the count of gaps that is durable.
	recordedGaps int64
}

// due reports whether the samples must be recorded. A gap does not wait for the
// end of its minute, since a crash must not hide a loss.
func (s *samples) due(minute time.Time) bool {
	return s.last != nil && !s.minute.IsZero() && (!s.minute.Equal(minute) || s.last.counters.Gaps > s.recordedGaps)
}

func (s *samples) recorded() {
	s.minute = time.Time{}
	if s.last != nil {
		s.recordedGaps = s.last.counters.Gaps
	}
}

// next returns the sample of a state, and whether the database lacks it.
func (s *samples) next(state report, counters delivery.Counters) (next sample, news bool) {
	next = sample{counters: counters, lag: unknownLag, busy: state.InternalCode == internalOnMessage}
	if state.Lag != nil {
		next.lag = *state.Lag
	}
	next.highestLag = next.lag
	if s.last == nil {
		return next, true
	}
	recorded := s.minute.IsZero()
	if !recorded {
		next.highestLag = max(next.lag, s.last.highestLag)
	}
	// A backlog that stands still belongs in the history of every minute.
	return next, next != *s.last || recorded && next.lag > 0
}

// samplePause is the least time between two samples of that many replicas. A
// worker with many lets up to two ticks pass, which keeps a state under 2 s old.
func samplePause(replicas int) time.Duration {
	return min(time.Duration(replicas)*2*time.Millisecond, 5*tickInterval/2)
}

// resetSamples has every sample written again, since the last term may have
// ended with a crash that emptied the table.
func (t *term) resetSamples() {
	t.minute = time.Now().Truncate(time.Minute)
	for _, r := range t.replicas {
		r.samples.last = nil
	}
}

// writeSamples writes the samples that are news, in one statement.
func (t *term) writeSamples(ctx context.Context, all []news) error {
	params := db.WriteSamplesParams{WorkerID: t.registration.ID}
	for i := range all {
		r, s := all[i].replica, all[i].sample
		if s == nil {
			continue
		}
		if r.samples.minute.IsZero() {
			r.samples.minute = t.minute
		}
		params.SubscriberIds = append(params.SubscriberIds, r.key.subscriber)
		params.Replicas = append(params.Replicas, r.key.replica)
		params.Epochs = append(params.Epochs, r.claim.Epoch)
		params.Generations = append(params.Generations, r.claim.Generation)
		params.Minutes = append(params.Minutes, r.samples.minute)
		params.Delivered = append(params.Delivered, s.counters.Delivered)
		params.Filtered = append(params.Filtered, s.counters.Filtered)
		params.Failures = append(params.Failures, s.counters.Failures)
		params.DeadLetters = append(params.DeadLetters, s.counters.DeadLetters)
		params.Gaps = append(params.Gaps, s.counters.Gaps)
		params.Lags = append(params.Lags, s.lag)
		params.HighestLags = append(params.HighestLags, s.highestLag)
		params.Busy = append(params.Busy, s.busy)
	}
	if len(params.Replicas) == 0 {
		return nil
	}
	err := t.queries.WriteSamples(ctx, params)
	for i := range all {
		if r, s := all[i].replica, all[i].sample; s != nil && err == nil {
			r.samples.last = s
		} else if s != nil {
			r.samples.last = nil
		}
	}
	return err
}

// closeMinute records the samples that are due. Minutes go by
// the database's clock, which all workers share.
func (t *term) closeMinute(ctx context.Context) error {
	if time.Now().After(t.minuteEnds) {
		now, err := t.queries.ReadClock(ctx)
		if err != nil {
			return err
		}
		t.minute = now.Truncate(time.Minute)
		t.minuteEnds = time.Now().Add(t.minute.Add(time.Minute).Sub(now))
	}
	var due []*replica
	for _, r := range t.replicas {
		if r.samples.due(t.minute) {
			due = append(due, r)
		}
	}
	return t.recordSamples(ctx, due)
}

// recordSamples makes the replicas' counts durable. A replica whose claim is
// locked keeps its minute, and so is tried again.
func (t *term) recordSamples(ctx context.Context, replicas []*replica) error {
	if len(replicas) == 0 {
		return nil
	}
	subscribers := make([]string, len(replicas))
	for i, r := range replicas {
		subscribers[i] = r.key.subscriber
	}
	passedOver, err := t.queries.RecordSamples(ctx, subscribers)
	if err != nil {
		return err
	}
	locked := make(map[string]bool, len(passedOver))
	for _, subscriber := range passedOver {
		locked[subscriber] = true
	}
	for _, r := range replicas {
		if !locked[r.key.subscriber] {
			r.samples.recorded()
		}
	}
	return nil
}
