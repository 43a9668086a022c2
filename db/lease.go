package db

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/internal/wait"
)

const (
	// HeartbeatInterval is also how soon a worker sees that another is gone.
	HeartbeatInterval = 200 * time.Millisecond
	// LeaseTerm is how long a worker may act after it sent a heartbeat that was
	// answered. The server frees a silent worker's lock after lockTimeout, which
	// leaves that worker a second to cancel its calls and leave its brokers.
	LeaseTerm   = 3 * time.Second
	lockTimeout = LeaseTerm + time.Second
	// questionsChannel is apart from subfleet, so that a question wakes no supervisor.
	questionsChannel = "subfleet_questions"
)

// Registration is a worker's row. ID is zero until it has one.
type Registration struct {
	Name, Version string
	Abilities     []string
	// Leaving keeps other workers from placing anything on it.
	Leaving   bool
	ID        int32
	StartedAt time.Time
}

// Lease is a worker's advisory lock, on a connection of its own that also
// carries its heartbeats and notifications.
type Lease struct {
	// Asked is sent when an API node has a question for this worker; see package ask.
	Asked wait.Signal

	conn     *pgx.Conn
	workerID string
	deadline atomic.Pointer[time.Time]
}

// AcquireLease takes the lock of the worker's former row if the row is still
// there, and so keeps its claims. Otherwise it makes a new row.
func AcquireLease(ctx context.Context, pool *pgxpool.Pool, worker *Registration) (*Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*LeaseTerm)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, pool.Config().ConnConfig)
	if err != nil {
		return nil, fmt.Errorf("connecting to PostgreSQL: %w", err)
	}
	lease := &Lease{conn: conn, Asked: wait.NewSignal()}
	if err := lease.lock(ctx, worker); err != nil {
		lease.Close()
		return nil, err
	}
	lease.workerID = strconv.Itoa(int(worker.ID))
	return lease, nil
}

func (l *Lease) lock(ctx context.Context, worker *Registration) error {
	if err := requireSession(ctx, l.conn); err != nil {
		return err
	}
	_, err := l.conn.Exec(ctx, fmt.Sprintf("%s; SET idle_session_timeout = %d; LISTEN subfleet; LISTEN %s", sessionSettings, lockTimeout.Milliseconds(), questionsChannel))
	if err != nil {
		return fmt.Errorf("listening for changes (PostgreSQL must be a primary, version 14 or later): %w", err)
	}
	l.renew(time.Now())
	queries := New(l.conn)
	if worker.ID != 0 {
		locked, err := queries.RelockWorker(ctx, RelockWorkerParams{ID: worker.ID, StartedAt: worker.StartedAt, Abilities: worker.Abilities})
		switch {
		case errors.Is(err, pgx.ErrNoRows):
		case err != nil:
			return fmt.Errorf("taking the worker's lock again: %w", err)
		case !locked:
			return errors.New("the worker's former connection still holds its lock")
		default:
			return nil
		}
	}
	row, err := queries.RegisterWorker(ctx, RegisterWorkerParams{Name: worker.Name, Version: worker.Version, Abilities: worker.Abilities, Leaving: worker.Leaving})
	if err != nil {
		return fmt.Errorf("registering the worker (has `subfleet migrate` run?): %w", err)
	}
	if !row.Locked {
		return fmt.Errorf("another session holds the advisory lock of worker %d", row.ID)
	}
	worker.ID, worker.StartedAt = row.ID, row.StartedAt
	return nil
}

func (l *Lease) renew(sent time.Time) {
	deadline := sent.Add(LeaseTerm)
	l.deadline.Store(&deadline)
}

// ValidAt reports whether the lock is certain to be held at that time.
func (l *Lease) ValidAt(now time.Time) bool { return now.Before(*l.deadline.Load()) }

// Hold keeps the lease until ctx ends or it is lost, and says why. It calls
// notified for each notification, and beat after each heartbeat with the
// workers whose lock is free. Neither may block.
func (l *Lease) Hold(ctx context.Context, notified func(), beat func([]ListLostWorkersRow)) error {
	queries := New(l.conn)
	for ctx.Err() == nil {
		sent := time.Now()
		// Not ctx: cancelling a query would drop the lock before the caller is ready.
		answered, cancel := context.WithDeadline(context.WithoutCancel(ctx), *l.deadline.Load())
		lost, err := queries.ListLostWorkers(answered)
		cancel()
		if err != nil {
			return fmt.Errorf("no answer to the heartbeat: %w", err)
		}
		l.renew(sent)
		beat(lost)
		if err := l.listen(ctx, sent.Add(HeartbeatInterval), notified); err != nil {
			return fmt.Errorf("the connection broke: %w", err)
		}
	}
	return context.Cause(ctx)
}

func (l *Lease) listen(ctx context.Context, until time.Time, notified func()) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for {
		news, err := l.conn.WaitForNotification(ctx)
		switch {
		case err == nil && news.Channel == questionsChannel:
			if news.Payload == l.workerID {
				l.Asked.Send()
			}
		case err == nil:
			notified()
		case !l.conn.IsClosed() && (ctx.Err() != nil || pgconn.Timeout(err)):
			return nil
		default:
			return err
		}
	}
}

// Close frees the lock.
func (l *Lease) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// The socket is closed whatever the error.
	_ = l.conn.Close(ctx)
}
