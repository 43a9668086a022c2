package db

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrPooled means that a connection is not one session of PostgreSQL for as long as it lasts.
var ErrPooled = errors.New("the database URL leads to a connection pooler such as PgBouncer, behind which advisory locks and LISTEN break; give workers the address of PostgreSQL itself")

// RefusePooler returns ErrPooled if the pool's URL leads to a pooler, so that a
// worker can say so before it migrates.
func RefusePooler(ctx context.Context, pool *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(ctx, 4*LeaseTerm)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, pool.Config().ConnConfig)
	if err != nil {
		return fmt.Errorf("connecting to PostgreSQL: %w", err)
	}
	defer conn.Close(ctx)
	return requireSession(ctx, conn)
}

// requireSession returns ErrPooled unless locks and LISTEN work on conn. They do
// where the server's own process id reached the client. Poolers make that id up,
// but so do proxies that keep sessions whole, such as Neon's, so those are tried.
func requireSession(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	// Nothing here is prepared, since that fails behind some poolers before we can say why.
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid); err != nil {
		return fmt.Errorf("checking the database connection: %w", err)
	}
	if pid == conn.PgConn().PID() {
		return nil
	}
	other, err := pgx.ConnectConfig(ctx, conn.Config())
	if err != nil {
		return fmt.Errorf("connecting to PostgreSQL: %w", err)
	}
	defer other.Close(ctx)
	works, err := sessionsAreApart(ctx, conn, other)
	switch {
	case err != nil:
		return fmt.Errorf("trying advisory locks and LISTEN: %w", err)
	case !works:
		return ErrPooled
	}
	return nil
}

// sessionsAreApart reports whether a lock of conn keeps other out, and a
// notification from other reaches conn while it is idle.
func sessionsAreApart(ctx context.Context, conn, other *pgx.Conn) (bool, error) {
	key := rand.Int64()
	if _, err := conn.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_lock(%d); LISTEN probe_%[1]d", key)); err != nil {
		return false, err
	}
	var shared, unlocked bool
	err := other.QueryRow(ctx, fmt.Sprintf("SELECT pg_try_advisory_xact_lock(%d) FROM pg_notify('probe_%[1]d', '')", key),
		pgx.QueryExecModeSimpleProtocol).Scan(&shared)
	if err != nil {
		return false, err
	}
	heard := false
	if !shared {
		waiting, cancel := context.WithTimeout(ctx, LeaseTerm)
		defer cancel()
		_, err := conn.WaitForNotification(waiting)
		if heard = err == nil; !heard && !pgconn.Timeout(err) {
			return false, err
		}
	}
	err = conn.QueryRow(ctx, fmt.Sprintf("SELECT pg_advisory_unlock(%d); UNLISTEN probe_%[1]d", key), pgx.QueryExecModeSimpleProtocol).Scan(&unlocked)
	return heard && unlocked, err
}
