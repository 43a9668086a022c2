package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"subfleet/api/wire"
	"subfleet/internal/wait"
	"subfleet/message"
)

const (
	maxLettersAtOnce = 500
	storeTimeout     = time.Minute
)

// DeadLetter is a message that was given up, and why.
type DeadLetter struct {
	*message.Message
	Cause, Detail string
	Attempts      int
	AttemptLog    []wire.Attempt
}

// queueDeadLetter has the head of a queue stored as a dead letter. Its key waits for
// that: after a crash the message would come again, behind later ones.
func (e *Engine) queueDeadLetter(q *queue) {
	log := q.head.log
	f := log.feed
	// Those right behind it that are given up too, as when a key is skipped, go along.
	for it := q.head; it != nil && it.log == log && it.trouble != nil && it.trouble.givenUp; it = it.next {
		it.hold()
		log.started = max(log.started, it.sequence)
		f.pendingDeadLetters = append(f.pendingDeadLetters, it)
	}
	if !f.storingDeadLetters {
		f.storingDeadLetters = true
		e.goroutines.Go(f.storeDeadLetters)
	}
}

// storeDeadLetters runs while there are dead letters to store. It takes the lock.
func (f *Feed) storeDeadLetters() {
	e := f.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	for failures := 0; len(f.pendingDeadLetters) > 0; {
		items := f.pendingDeadLetters[:min(len(f.pendingDeadLetters), maxLettersAtOnce)]
		f.pendingDeadLetters = f.pendingDeadLetters[len(items):]
		letters := make([]DeadLetter, len(items))
		for i, it := range items {
			letters[i] = it.deadLetter()
		}
		e.mu.Unlock()
		ctx, cancel := context.WithTimeout(f.ctx, storeTimeout)
		err := f.Store(ctx, letters)
		cancel()
		e.mu.Lock()

		f.storeError = err
		if err == nil {
			failures = 0
		} else {
			failures++
			e.mu.Unlock()
			wait.Sleep(f.ctx, e.probePause(failures))
			e.mu.Lock()
		}
		f.afterStore(items, err == nil)
	}
	f.storingDeadLetters, f.pendingDeadLetters, f.storeError = false, nil, nil
}

func (f *Feed) afterStore(items []*item, stored bool) {
	e := f.engine
	now := time.Now()
	for _, it := range items {
		q := it.queue
		it.unhold()
		switch {
		case stored:
			if !f.Redrive {
				e.counters.DeadLetters++
			}
			e.announce(it, outcomeDeadLetter, now)
			it.trouble.stored()
			e.finish(it, now)
		case it.abandoned() || f.ctx.Err() != nil:
			// Later messages of its key must not go ahead of it.
			e.abandonAbove(it.log, it.sequence, now)
			e.abandon(it)
		}
		e.reschedule(q, now)
	}
	// A drain may have parked some of them meanwhile, and so moved them to another feed.
	for feed := range e.feeds {
		feed.advance(now)
	}
	e.dispatch(now)
}

func (it *item) deadLetter() DeadLetter {
	t := it.trouble
	letter := DeadLetter{Message: &it.Message, Cause: t.last.Cause, Detail: t.last.Detail, Attempts: t.attempts, AttemptLog: t.attemptLog}
	if t.skipped {
		letter.Cause, letter.Detail = "skipped", "skipped by an operator"
		if t.last.Cause != "" {
			letter.Detail += " after: " + answer(t.last)
		}
	}
	return letter
}

// stored tells Skip, if it waits, that the message is a dead letter.
func (t *trouble) stored() {
	if t.left != nil {
		t.left <- struct{}{}
	}
}

// Errors of Skip.
var (
	ErrNotBlocking = errors.New("no message with this id is blocking a key")
	ErrNotSkipped  = errors.New("the message succeeded, or went back to the broker, before it could be skipped")
)

// Skip makes the failed message in memory whose id matches a dead letter, and
// waits until it is stored.
func (e *Engine) Skip(ctx context.Context, matches func(id string) bool) error {
	e.mu.Lock()
	var found *item
	for it := range e.troubled {
		if it.leads() && !it.trouble.skipped && matches(it.ID) {
			found = it
			break
		}
	}
	if found == nil {
		e.mu.Unlock()
		return ErrNotBlocking
	}
	skipped := make(chan struct{}, 1)
	found.trouble.skipped, found.trouble.left = true, skipped
	if !found.busy {
		found.trouble.givenUp = true
		e.reschedule(found.queue, time.Now())
	}
	e.mu.Unlock()
	select {
	case _, stored := <-skipped:
		if !stored {
			return ErrNotSkipped
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the message is marked, but is not stored as a dead letter yet: %w", ctx.Err())
	}
}
