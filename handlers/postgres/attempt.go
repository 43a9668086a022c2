package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers"
)

const (
	// maxCulprits is how many bad messages are taken out of a transaction one by
	// one. With more, splitting it costs less.
	maxCulprits = 4
	// parts is how many transactions a failed one is split into.
	parts = 4
)

// attempt is the work on one call. It knows messages by their index in the call.
type attempt struct {
	*Writer
	call  *handlers.Call
	conn  *pgx.Conn
	batch Batch

	decided []bool
	// heldFrom has, for a queue, its first message that will be tried again.
	// The later ones must not be written ahead of it.
	heldFrom  map[uint64]int
	committed bool
	// current means that the catalog was found unchanged since the binding.
	current bool
	// deadline is the call's, on the database's clock.
	deadline time.Time
}

// run returns an error that is no one message's fault.
func (a *attempt) run(ctx context.Context, messages []int, bind Binder) (err error) {
	if _, err := a.passOverRepeats(ctx, messages); err != nil {
		return err
	}
	if messages = a.open(messages); len(messages) == 0 {
		return nil
	}
	if a.batch, err = bind(ctx, a.conn, a.call.Messages, messages); err != nil {
		return err
	}
	for _, i := range messages {
		result, refused := a.batch.Refusal(i)
		if !refused {
			continue
		}
		if a.outdated(ctx) {
			return errInterrupted
		}
		a.decide(i, result)
	}
	return a.write(ctx, messages)
}

// write commits the messages together if it can, and else all but those at fault.
func (a *attempt) write(ctx context.Context, messages []int) error {
	for culprits := 0; ; culprits++ {
		if messages = a.open(messages); len(messages) == 0 {
			return nil
		}
		culprit, err := a.commit(ctx, messages)
		if err == nil {
			return nil
		}
		fault, fromServer := errors.AsType[*pgconn.PgError](err)
		if !fromServer || a.conn.IsClosed() {
			return err
		}
		if a.current = a.current && !errors.Is(err, errInterrupted); a.outdated(ctx) {
			return errInterrupted
		}
		// A former owner may have committed some of them in the meantime.
		if repeats, err := a.passOverRepeats(ctx, messages); err != nil {
			return err
		} else if repeats > 0 {
			continue
		}
		if len(messages) == 1 {
			culprit = messages[0]
		}
		switch {
		case errors.Is(err, ErrStatement) || errors.Is(err, errInterrupted) || hasClass(fault, lostRace):
			return err
		case hasClass(fault, ofTheServer) && culprit == NoMessage:
			return err
		case hasClass(fault, ofTheServer):
			a.decide(culprit, resultOfFault(fault))
			return errInterrupted
		case culprit == NoMessage || culprits >= maxCulprits && len(messages) > 1:
			return a.writeInParts(ctx, messages, a.batch.Suspects(ctx, a.conn, messages, fault))
		}
		result := blame(ctx, a.conn, fault, a.batch.Values(culprit))
		if a.decide(culprit, result); result.Outcome == handlers.Unavailable {
			// The others would most likely fare no better.
			return errInterrupted
		}
	}
}

// outdated keeps a message from being blamed for a change of the table.
func (a *attempt) outdated(ctx context.Context) bool {
	a.current = a.current || !a.batch.Outdated(ctx, a.conn)
	return !a.current
}

// writeInParts keeps the order of the messages, and gives each suspect a transaction of its own.
func (a *attempt) writeInParts(ctx context.Context, messages, suspects []int) error {
	var split [][]int
	if len(suspects) == 0 {
		split = slices.Collect(slices.Chunk(messages, (len(messages)+parts-1)/parts))
	} else {
		for _, suspect := range suspects {
			at := slices.Index(messages, suspect)
			split, messages = append(split, messages[:at], messages[at:at+1]), messages[at+1:]
		}
		split = append(split, messages)
	}
	for _, part := range split {
		if err := a.write(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) commit(ctx context.Context, messages []int) (culprit int, err error) {
	statements := a.batch.Statements(messages)
	if a.records != nil {
		// It comes last, so that the rows which batches share are locked briefly.
		recording, err := a.records.recording(a.conn, a.call.Messages, messages, a.deadline)
		if err != nil {
			return NoMessage, err
		}
		statements = append(statements, recording)
	}
	// A worker that was frozen during the call would put old values over its successor's.
	if a.allowed != nil && !a.allowed(time.Now()) {
		return NoMessage, errInterrupted
	}
	// With records, a late write is a repeat, and has no effect anyway.
	if a.Overwrites && a.allowed != nil && a.records == nil || slices.ContainsFunc(statements, isCopy) {
		culprit, err = transactAsOwner(ctx, a.conn.PgConn(), statements, a.allowed)
	} else {
		culprit, err = transact(ctx, a.conn.PgConn(), statements)
	}
	if err != nil {
		return culprit, err
	}
	a.committed = true
	for _, i := range messages {
		a.decide(i, handlers.Result{Outcome: handlers.Done})
	}
	return NoMessage, nil
}

// passOverRepeats finishes the messages that were applied before, and counts them.
func (a *attempt) passOverRepeats(ctx context.Context, messages []int) (repeats int, err error) {
	if a.records == nil {
		return 0, nil
	}
	found, err := a.records.find(ctx, a.conn, a.call.Messages, messages)
	if err != nil {
		return 0, err
	}
	// A process that was frozen until now may have missed records that are pruned by now.
	if a.deadline = found.now.Add(time.Until(a.call.Deadline)); a.deadline.Before(found.now) {
		return 0, errInterrupted
	}
	for _, i := range found.applied {
		a.decide(i, handlers.Result{Outcome: handlers.Done})
	}
	for _, i := range found.twice {
		if !a.decided[i] {
			a.decide(i, interrupted)
		}
	}
	return len(found.applied), nil
}

func (a *attempt) decide(message int, result handlers.Result) {
	a.call.Results[message], a.decided[message] = result, true
	if result.Outcome == handlers.Done || result.Outcome == handlers.Rejected && !a.retriesRejected {
		return
	}
	if first, held := a.heldFrom[a.queueOf(message)]; !held || message < first {
		a.heldFrom[a.queueOf(message)] = message
	}
}

func (a *attempt) queueOf(message int) uint64 {
	if a.call.Queues == nil {
		return 0
	}
	return a.call.Queues[message]
}

// open keeps, in place, the messages that are still to be written.
func (a *attempt) open(messages []int) []int {
	return slices.DeleteFunc(messages, func(i int) bool {
		first, held := a.heldFrom[a.queueOf(i)]
		return a.decided[i] || held && i > first
	})
}
