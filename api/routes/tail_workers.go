package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"subfleet/api/wire"
	"subfleet/db/ask"
	"subfleet/internal/wait"
)

// maxUnwritten bounds the messages that wait for a slow reader.
const maxUnwritten = 1000

// tailedWorkers gathers the batches of the workers that run a subscriber. It
// never waits for the reader, since a question that is left alone expires.
type tailedWorkers struct {
	asker    *ask.Asker
	question wire.TailQuestion
	began    time.Time
	asking   sync.WaitGroup
	news     wait.Signal

	mu       sync.Mutex
	byID     map[int32]*tailedWorker
	messages []wire.TailMessage
	counts   wire.TailCounts
}

type tailedWorker struct {
	asked    bool
	watching int
	// problem is why it refused the last question, if it did.
	problem string
	// watchedUntil is when its last question ended.
	watchedUntil time.Time
}

func newTailedWorkers(asker *ask.Asker, question wire.TailQuestion) *tailedWorkers {
	return &tailedWorkers{asker: asker, question: question, began: time.Now(), news: wait.NewSignal(), byID: map[int32]*tailedWorker{}}
}

// follow asks those of the workers that are not being asked, until ctx ends.
func (t *tailedWorkers) follow(ctx context.Context, running []ask.Worker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, tailed := range t.byID {
		if !slices.ContainsFunc(running, func(worker ask.Worker) bool { return worker.ID == id }) {
			tailed.problem = ""
		}
	}
	for _, worker := range running {
		if t.byID[worker.ID] == nil {
			t.byID[worker.ID] = &tailedWorker{watchedUntil: t.began}
		}
		if tailed := t.byID[worker.ID]; !tailed.asked {
			question := t.question
			tailed.asked, question.Unwatched = true, time.Since(tailed.watchedUntil)
			t.asking.Go(func() { t.listen(ctx, worker, tailed, question) })
		}
	}
}

func (t *tailedWorkers) listen(ctx context.Context, worker ask.Worker, tailed *tailedWorker, question wire.TailQuestion) {
	problem := ""
	for answer, err := range wire.AskTail.Ask(ctx, t.asker, []ask.Worker{worker}, question) {
		if err == nil {
			t.add(worker, tailed, answer.Value)
			// The next batch is not due yet, and looking for it would only cost queries.
			wait.Sleep(ctx, wire.TailInterval*7/8)
		} else if answer.Worker.Name != "" && !errors.Is(err, ask.ErrGone) {
			problem = fmt.Sprintf("the worker %s cannot be watched: %s", worker.Name, err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	*tailed = tailedWorker{problem: problem, watchedUntil: time.Now()}
	t.news.Send()
}

func (t *tailedWorkers) add(worker ask.Worker, tailed *tailedWorker, batch wire.TailBatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tailed.watching, tailed.problem = batch.Watching, ""
	fitting := min(len(batch.Messages), maxUnwritten-len(t.messages))
	for _, message := range batch.Messages[:fitting] {
		message.Worker = worker.Name
		t.messages = append(t.messages, message)
	}
	t.counts.LeftOut += batch.LeftOut + int64(len(batch.Messages)-fitting)
	t.counts.Unmatched += batch.Unmatched
	t.counts.FilterErrors += batch.FilterErrors
	t.counts.FilterError = cmp.Or(batch.FilterError, t.counts.FilterError)
	t.news.Send()
}

// take returns the messages that have come since the last call, and the totals.
func (t *tailedWorkers) take() (messages []wire.TailMessage, status wire.TailStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	messages, t.messages, status.TailCounts = t.messages, nil, t.counts
	for _, tailed := range t.byID {
		status.Watching += tailed.watching
		status.Note = max(status.Note, tailed.problem)
	}
	return messages, status
}
