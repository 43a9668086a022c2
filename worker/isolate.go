package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/child"
)

// Nobody can tell which of a lost worker's replicas killed it, or whether any
// did. So replicas that lose their workers again and again run in child
// processes, half in each. The half that dies is halved again, until one replica
// dies alone. The others run all the while.

const (
	// maxLossesAlone is above one, since a child can be killed from outside too.
	maxLossesAlone    = 2
	childStartTimeout = 10 * time.Second
)

// Suspect names a replica that runs in a child process.
type Suspect struct {
	Subscriber string
	Replica    int32
}

// isolate starts child processes for the suspects, and returns those that must
// run here because that is not possible.
func (t *term) isolate(suspects []claimKey) (here []claimKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ChildCommand == nil || time.Now().Before(t.childrenFailUntil) {
		return suspects
	}
	suspects = slices.DeleteFunc(suspects, func(key claimKey) bool { return t.isolated[key] != nil })
	for half := range slices.Chunk(suspects, max(1, (len(suspects)+1)/2)) {
		running, stop := context.WithCancel(context.Background())
		for _, key := range half {
			t.isolated[key] = stop
		}
		t.goroutines.Go(func() {
			defer stop()
			t.superviseChild(running, half)
		})
	}
	return nil
}

// stopChildren has the child processes hand their replicas over and exit.
func (w *Worker) stopChildren() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, stop := range w.isolated {
		stop()
	}
}

func (w *Worker) superviseChild(running context.Context, keys []claimKey) {
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, key := range keys {
			delete(w.isolated, key)
		}
	}()
	process, err := w.startChild(keys)
	if err != nil {
		w.Log.Error("subscribers whose workers keep dying could not be isolated, and run here", "error", err)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.childrenFailUntil = time.Now().Add(time.Minute)
		return
	}
	w.Log.Warn("subscribers whose workers keep dying run in a process of their own",
		"replicas", len(keys), "first", keys[0].subscriber, "pid", process.PID())
	defer context.AfterFunc(running, func() { process.Signal(syscall.SIGTERM) })()
	if death := process.Wait(context.Background()); death != nil && len(keys) == 1 && running.Err() == nil {
		if err := w.blame(running, keys[0], death); err != nil {
			w.Log.Warn("the death of an isolated subscriber could not be recorded", "subscriber", keys[0].subscriber, "error", err)
		}
	}
}

// startChild returns once the child holds its lock, so that a child that cannot
// start is never taken for one that its replicas killed.
func (w *Worker) startChild(keys []claimKey) (*child.Process, error) {
	orders, toChild, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer toChild.Close()
	fromChild, answers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer fromChild.Close()
	command := w.ChildCommand()
	command.Stdin, command.Stdout, command.Stderr = orders, os.Stdout, os.Stderr
	command.ExtraFiles = []*os.File{answers}
	process, err := child.Start(command, syscall.SIGKILL)
	_, _ = orders.Close(), answers.Close()
	if err != nil {
		return nil, err
	}
	suspects := make([]Suspect, len(keys))
	for i, key := range keys {
		suspects[i] = Suspect{key.subscriber, key.replica}
	}
	deadline := time.Now().Add(childStartTimeout)
	err = errors.Join(toChild.SetDeadline(deadline), fromChild.SetDeadline(deadline), json.NewEncoder(toChild).Encode(suspects))
	if err == nil {
		_, err = fromChild.Read(make([]byte, 1))
	}
	if err != nil {
		process.Kill()
		return nil, fmt.Errorf("waiting for the child process to be ready: %w", err)
	}
	return process, nil
}

// blame counts a death that only this replica can have caused, and stops its
// subscriber if it was not the first.
func (w *Worker) blame(ctx context.Context, key claimKey, death error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	count, err := w.queries.CountLossAlone(ctx, db.CountLossAloneParams{SubscriberID: key.subscriber, Replica: key.replica})
	if err != nil || count.Alone < maxLossesAlone {
		return err
	}
	reason := fmt.Sprintf("it kills its workers: %d processes that ran nothing else died too (%s); the log of worker %s has their last output",
		count.Alone, death, w.Name)
	w.Log.Error("the subscriber failed, and is stopped", "subscriber", key.subscriber, "error", reason)
	ending := report{Phase: wire.PhaseFailed, Reason: reason, ReasonCode: wire.ReasonKillsWorkers, ErrorMessage: reason}
	return w.queries.EndSubscriber(ctx, db.EndSubscriberParams{
		SubscriberID: key.subscriber, Generation: count.Generation, Actor: "worker:" + w.Name, Ending: ending.json(),
	})
}
