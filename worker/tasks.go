package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/wait"
	"subfleet/spec"
	"subfleet/worker/delivery"
)

const (
	// taskTimeout ends before the API node stops waiting for the result.
	taskTimeout = 8 * time.Second
	// maxTasks is high because removals wait, cheaply, for brokers that are down.
	maxTasks = 1024
	// taskBatch leaves some tasks to the other workers.
	taskBatch = 32
)

// takeTasks starts the tasks that API nodes have asked for.
func (t *term) takeTasks(ctx context.Context) error {
	params := db.TakeTasksParams{WorkerID: t.registration.ID, Abilities: t.registration.Abilities, Running: []int64{}}
	t.mu.Lock()
	for id := range t.tasks {
		params.Running = append(params.Running, id)
	}
	t.mu.Unlock()
	if params.Most = int32(min(taskBatch, maxTasks-len(params.Running))); params.Most == 0 || t.leaving.Load() {
		return nil
	}
	tasks, err := t.queries.TakeTasks(ctx, params)
	t.recheck = t.recheck || len(tasks) == taskBatch
	if err == nil {
		tasks, err = t.passOnForbidden(ctx, tasks)
	}
	for _, task := range tasks {
		t.mu.Lock()
		t.tasks[task.ID] = struct{}{}
		t.mu.Unlock()
		t.goroutines.Go(func() {
			t.runTask(t.ctx, task)
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.tasks, task.ID)
		})
	}
	return err
}

// runTask leaves a task whose result it cannot write to be taken again.
func (w *Worker) runTask(ctx context.Context, task db.TakeTasksRow) {
	if task.Kind == db.TaskForget {
		w.forgetPosition(ctx, task)
		return
	}
	// Strings and integers always encode.
	result, _ := json.Marshal(w.attemptTask(ctx, task))
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := w.queries.FinishTask(ctx, db.FinishTaskParams{ID: task.ID, Result: result}); err != nil {
		w.Log.Warn("the result of a task could not be written", "task", task.Kind, "error", err)
	}
}

func (w *Worker) forgetPosition(ctx context.Context, task db.TakeTasksRow) {
	pauses := newBackoff(5 * time.Second)
	for {
		result := w.attemptTask(ctx, task)
		writing, cancel := context.WithTimeout(ctx, queryTimeout)
		ended, err := w.queries.EndForgetTask(writing, db.EndForgetTaskParams{ID: task.ID, Succeeded: result.Error == ""})
		cancel()
		if err == nil && ended && result.Error != "" {
			w.Log.Warn("the subscriber's position stays at its broker", "subscriber", task.SubscriberID, "error", result.Error)
		}
		if err == nil && ended || !wait.Sleep(ctx, pauses.NextBackOff()) {
			return
		}
	}
}

func (w *Worker) attemptTask(ctx context.Context, task db.TakeTasksRow) db.TaskResult {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	var hidden secrets
	var position string
	var err error
	if task.Kind == db.TaskSkip {
		err = w.skip(ctx, task.SubscriberID, task.MessageID)
	} else {
		position, err = w.askBroker(ctx, task, &hidden)
	}
	if err != nil {
		code, _ := drivers.Classify(err)
		return db.TaskResult{ErrorCode: code, Error: hidden.scrub(err.Error())}
	}
	return db.TaskResult{Position: hidden.scrub(position)}
}

func (w *Worker) askBroker(ctx context.Context, task db.TakeTasksRow, hidden *secrets) (position string, err error) {
	plan, err := w.load(task.Config, map[string]string{})
	if err != nil {
		return "", err
	}
	hidden.add(plan.Secrets)
	if plan.Confinement, err = w.readConfinement(ctx, task.SubscriberID); err != nil {
		return "", err
	}
	sub := w.subscription(plan, task.SubscriberID, 0, task.Replicas, w.Log.With("subscriber", task.SubscriberID))
	defer drivers.Recover(sub.Log, func(panicked error) { err = panicked })
	if task.Kind == db.TaskProbe {
		if err := plan.Confinement.Admit(plan, task.Config); err != nil {
			return "", err
		}
		return w.probe(ctx, plan, sub)
	}
	if err := w.clearRecords(ctx, plan, sub); err != nil {
		return "", err
	}
	if forgetter, ok := plan.Broker.(drivers.Forgetter); ok {
		return "", forgetter.Forget(ctx, sub)
	}
	// This driver leaves nothing of its own at the broker, but may have kept notes.
	return "", w.queries.EraseDriverNotes(ctx, sub.Subscriber)
}

// probe tries the handler's destination, the schema registries and the broker, and names
// the faults of all. It tries them at once, so that a silent one leaves the others their time.
func (w *Worker) probe(ctx context.Context, plan *spec.Plan, sub drivers.Subscription) (position string, err error) {
	var faults [4]error
	var probing sync.WaitGroup
	try := func(place int, setting string, probe func() error) {
		probing.Go(func() {
			if err := callDriver(sub.Log, probe); err != nil {
				faults[place] = fmt.Errorf("%s: %w", setting, err)
			}
		})
	}
	if prober, ok := plan.Handler.(handlers.Prober); ok {
		try(0, "handler."+plan.Kind.Name, func() error { return prober.Probe(ctx, w.handlerEnv(plan, sub)) })
	}
	try(1, "decoder.registry", func() error { return plan.Decoder.Probe(ctx, sub.Dial) })
	try(2, "keyDecoder.registry", func() error { return plan.KeyDecoder.Probe(ctx, sub.Dial) })
	position, faults[3] = plan.Broker.Probe(ctx, sub)
	probing.Wait()
	return position, errors.Join(faults[:]...)
}

func (w *Worker) skip(ctx context.Context, subscriber, messageID string) error {
	for _, r := range w.listReplicas() {
		engine := r.runningEngine()
		if r.key.subscriber != subscriber || engine == nil {
			continue
		}
		err := engine.Skip(ctx, func(id string) bool { return db.CleanText(id) == messageID })
		if !errors.Is(err, delivery.ErrNotBlocking) {
			r.sample(time.Now(), 1)
			return err
		}
	}
	return delivery.ErrNotBlocking
}
