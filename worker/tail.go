package worker

import (
	"bytes"
	"context"
	"time"

	"golang.org/x/time/rate"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/wait"
	"subfleet/message/expression"
	"subfleet/worker/delivery"
)

const (
	// One worker shows tailRate messages a second, and tailBurst after a lull.
	tailRate, tailBurst = 20, 100
	// tailCandidates is how many events a filter gets to choose from in each round.
	tailCandidates = 2048
	// A round of looking at events ends after tailRound, and is followed by a
	// pause tailRest times as long. That holds a filter to 2% of a core.
	tailRound, tailRest = 5 * time.Millisecond, 50
	// A long round may only mean that the process had to wait for a core.
	maxTailRest   = 5 * time.Second
	tailBodyBytes = 4096
	// A message with more than maxTailEnvelope in its key and headers is left out.
	maxTailEnvelope = 32 << 10
	// maxTailBatch keeps a batch, as JSON, within what can be sent.
	maxTailBatch = 1 << 20
)

// tail samples the outcomes of a subscriber's replicas on one worker.
type tail struct {
	worker   *Worker
	question wire.TailQuestion
	since    time.Time
	// filter is nil for none.
	filter  *expression.Program
	input   expression.Input
	pace    *rate.Limiter
	watched map[*delivery.Engine]*watchedReplica

	batch      wire.TailBatch
	batchBytes int
}

type watchedReplica struct {
	replica *replica
	watch   *delivery.Watch
	// events[next:] have not been looked at yet.
	events []delivery.Event
	next   int
}

// answerTail sends batches until the subscriber has left this worker.
func (w *Worker) answerTail(ctx context.Context, question wire.TailQuestion, send func(wire.TailBatch) error) (err error) {
	t := &tail{
		worker: w, question: question, since: time.Now().Add(-question.Unwatched),
		pace: rate.NewLimiter(tailRate, tailBurst), watched: map[*delivery.Engine]*watchedReplica{},
	}
	if question.Filter != "" {
		if t.filter, err = expression.Compile(question.Filter, expression.Bool); err != nil {
			return err
		}
	}
	defer func() {
		for _, watched := range t.watched {
			watched.watch.Close()
		}
	}()
	for watching := -1; ; {
		present, err := t.follow()
		if err != nil {
			return err
		}
		rest := t.round()
		t.batch.Watching = len(t.watched)
		if len(t.batch.Messages) > 0 || t.batch.TailCounts != (wire.TailCounts{}) || t.batch.Watching != watching {
			if err := send(t.batch); err != nil {
				return err
			}
		}
		watching, t.batch, t.batchBytes = t.batch.Watching, wire.TailBatch{}, 0
		if !present || !wait.Sleep(ctx, min(max(rest, wire.TailInterval), maxTailRest)) {
			return nil
		}
	}
}

// follow watches the engines that have started, and leaves those that have ended.
// It reports whether the worker still has a replica of the subscriber.
func (t *tail) follow() (present bool, err error) {
	running := map[*delivery.Engine]*replica{}
	for _, r := range t.worker.replicasOf(t.question.Subscriber) {
		present = true
		if engine := r.runningEngine(); engine != nil {
			running[engine] = r
		}
	}
	for engine, watched := range t.watched {
		if running[engine] == nil {
			t.leave(watched)
			delete(t.watched, engine)
		}
	}
	most := tailBurst
	if t.filter != nil {
		most = tailCandidates
	}
	for engine, r := range running {
		if t.watched[engine] == nil {
			watch, err := engine.Watch(t.question.Outcomes, most, t.since)
			if err != nil {
				return present, err
			}
			t.watched[engine] = &watchedReplica{replica: r, watch: watch}
		}
	}
	return present, nil
}

// leave shows what there is time for of an engine's last events, and counts the rest.
func (t *tail) leave(watched *watchedReplica) {
	watched.watch.Close()
	t.examine(watched, time.Now().Add(tailRound))
	last, missed := watched.watch.Take(nil)
	t.batch.LeftOut += missed + int64(len(last)+len(watched.events)-watched.next)
}

// round looks at each replica's events, and returns how long to rest after that.
func (t *tail) round() (rest time.Duration) {
	for engine, watched := range t.watched {
		began := time.Now()
		t.examine(watched, began.Add(tailRound))
		// The tails of one replica share the allowance.
		rest = max(rest, time.Since(began)*time.Duration(tailRest*engine.Watches()))
	}
	t.input.Reset(nil)
	return rest
}

func (t *tail) examine(watched *watchedReplica, until time.Time) {
	if watched.next == len(watched.events) {
		var missed int64
		watched.events, missed = watched.watch.Take(watched.events)
		watched.next, t.batch.LeftOut = 0, t.batch.LeftOut+missed
	}
	for watched.next < len(watched.events) {
		event := &watched.events[watched.next]
		if watched.next++; t.matches(watched.replica, event) {
			t.show(watched.replica, event)
		}
		if time.Now().After(until) {
			return
		}
	}
}

func (t *tail) matches(r *replica, event *delivery.Event) bool {
	if t.filter == nil {
		return true
	}
	t.input.Reset(&event.Message)
	matches, err := t.filter.Bool(&t.input)
	if err != nil {
		if t.batch.FilterErrors++; t.batch.FilterError == "" {
			t.batch.FilterError = r.scrub(err.Error())
		}
	} else if !matches {
		t.batch.Unmatched++
	}
	return matches && err == nil
}

func (t *tail) show(r *replica, event *delivery.Event) {
	m := &event.Message
	envelope := m.Size() - len(m.Body) + len(m.ID) + len(m.ContentType) + len(event.Key)
	if envelope > maxTailEnvelope || t.batchBytes >= maxTailBatch || !t.pace.Allow() {
		t.batch.LeftOut++
		return
	}
	shown := wire.TailMessage{
		Time: event.Time, Outcome: event.Outcome, Replica: r.key.replica, OrderingKey: db.CleanText(event.Key),
		Attempts: event.Attempts, Answer: r.scrub(event.Answer), Redriven: m.Redriven, Sample: wire.NewSample(&m.Message, tailBodyBytes),
	}
	if !bytes.Equal(bytes.TrimSpace(m.Payload), bytes.TrimSpace(m.Body)) && m.Inflated {
		shown.Decoded = new(db.CleanText(string(m.Payload[:min(len(m.Payload), tailBodyBytes)])))
	}
	t.batch.Messages = append(t.batch.Messages, shown)
	t.batchBytes += envelope + len(shown.Answer) + min(len(m.Body), tailBodyBytes) + min(len(m.Payload), tailBodyBytes)
}
