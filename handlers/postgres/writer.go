// Package postgres is what the sql and table handlers share: a batch as one
// transaction, the search for the message at fault, and the records that make a
// repeat harmless. Its SQL runs in the users' databases, so sqlc cannot check it.
package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/handlers"
	"subfleet/message"
)

// Batch is a call's messages, bound to what they are to write.
type Batch interface {
	// Refusal says why a message cannot be written, if it cannot.
	Refusal(message int) (result handlers.Result, refused bool)
	// Statements write the messages, given by their indexes in the call.
	Statements(messages []int) []Statement
	// Outdated reports whether the catalog has changed since the binding.
	Outdated(ctx context.Context, conn *pgx.Conn) bool
	// Suspects guesses which of the messages caused a fault, in order. It may name none.
	Suspects(ctx context.Context, conn *pgx.Conn, messages []int, fault *pgconn.PgError) []int
	// Values are those that a message would write, for naming the one at fault.
	Values(message int) []Value
}

// Refusals implements Batch.Refusal.
type Refusals map[int]handlers.Result

// Refusal implements Batch.
func (r Refusals) Refusal(message int) (result handlers.Result, refused bool) {
	result, refused = r[message]
	return result, refused
}

// Binder binds those of all the messages that have the given indexes. It writes no row.
type Binder func(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (Batch, error)

// Writer runs the calls of one replica.
type Writer struct {
	// Overwrites means that a late write would replace newer values. Each commit
	// then takes a round trip of its own.
	Overwrites bool

	pool            *pgxpool.Pool
	records         *Records
	retriesRejected bool
	allowed         func(now time.Time) bool

	// Transactions take turns for a while after a deadlock, since the same rows
	// would mostly meet again, and each deadlock costs a second.
	turn           chan struct{}
	takeTurnsUntil atomic.Pointer[time.Time]
}

const turnTaking = time.Minute

// NewWriter returns a writer on the named pool.
func NewWriter(env handlers.Env, pool string, exactlyOnce bool) (*Writer, error) {
	w := &Writer{pool: env.Pools[pool], retriesRejected: env.RetriesRejected, allowed: env.Allowed, turn: make(chan struct{}, 1)}
	if w.pool == nil {
		return nil, fmt.Errorf("this worker has no SQL pool %q; start it with --sql-pool %s=URL", pool, pool)
	}
	if exactlyOnce {
		w.records = NewRecords(w.pool, env)
	}
	return w, nil
}

// Use lends a connection of the pool.
func (w *Writer) Use(ctx context.Context, use func(*pgx.Conn) error) error {
	pooled, err := w.pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoConnection, err)
	}
	defer pooled.Release()
	return use(pooled.Conn())
}

// Probe runs a handler's own check, and then checks the rights to the records.
func (w *Writer) Probe(ctx context.Context, check func(*pgx.Conn) error) error {
	return w.Use(ctx, func(conn *pgx.Conn) error {
		if err := check(conn); err != nil || w.records == nil {
			return err
		}
		return probeRecords(ctx, conn)
	})
}

// Preview binds a message, has its values read by their types, and writes nothing.
// The result is Done if it was not refused.
func (w *Writer) Preview(ctx context.Context, msg *message.Decoded, bind Binder) (values []Value, result handlers.Result) {
	err := w.Use(ctx, func(conn *pgx.Conn) error {
		batch, err := bind(ctx, conn, []*message.Decoded{msg}, []int{0})
		if err != nil {
			return err
		}
		var refused bool
		if result, refused = batch.Refusal(0); !refused {
			values = batch.Values(0)
			result, err = judgeValues(ctx, conn, values)
		}
		return err
	})
	if err != nil {
		return nil, resultOf(ctx, err)
	}
	return values, result
}

// Handle writes as many of the call's messages as can be, and fills in the results.
func (w *Writer) Handle(ctx context.Context, call *handlers.Call, bind Binder) {
	ctx, cancel := context.WithDeadline(ctx, call.Deadline)
	defer cancel()
	call.Cutoff.Watch(handlers.CloserFunc(cancel))
	defer call.Cutoff.Unwatch()
	call.SetAll(interrupted)
	a := &attempt{Writer: w, call: call, decided: make([]bool, len(call.Messages)), heldFrom: map[uint64]int{}}
	messages := make([]int, len(call.Messages))
	for i := range messages {
		messages[i] = i
	}
	err := w.inTurn(ctx, func() error {
		return w.Use(ctx, func(conn *pgx.Conn) error {
			a.conn = conn
			return a.run(ctx, slices.Clone(messages), bind)
		})
	})
	if hasCode(err, deadlockDetected) {
		w.takeTurnsUntil.Store(new(time.Now().Add(turnTaking)))
	}
	if err == nil {
		return
	}
	result := resultOf(ctx, err)
	if result.Outcome == handlers.Rejected {
		// What no message was found guilty of is the database's fault.
		result.Outcome = handlers.Unavailable
	}
	if ctx.Err() != nil && a.committed {
		// The search for bad rows used up the time, and the rest did no wrong.
		return
	}
	for _, i := range a.open(messages) {
		call.Results[i] = result
	}
}

func (w *Writer) inTurn(ctx context.Context, run func() error) error {
	if until := w.takeTurnsUntil.Load(); until == nil || time.Now().After(*until) {
		return run()
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return run()
	case <-ctx.Done():
		return errInterrupted
	}
}
