// Package db is subfleet's access to PostgreSQL: the queries that sqlc
// generates, transactions, migrations, advisory locks and LISTEN.
package db

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Compiling a plan takes longer than any of our queries, and a node that
// freezes in a transaction must not keep its row locks.
const sessionSettings = "SET jit = off; SET idle_in_transaction_session_timeout = '30s'"

// Connect returns a pool of at most maxConns connections, unless the URL sets
// pool_max_conns. It opens none until they are needed.
func Connect(ctx context.Context, url string, maxConns int32) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || splitsPassword(url) {
		// pgx quotes the URL, and masks a password only if it can find it.
		return nil, errors.New("the database URL is not valid; it looks like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = maxConns
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	params := config.ConnConfig.RuntimeParams
	if params["application_name"] == "" {
		params["application_name"] = "subfleet"
	}
	// Set after connecting, since poolers refuse them as parameters.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("setting up the database pool: %w", err)
	}
	return pool, nil
}

// splitsPassword reports whether a /, ? or # in a URL's password would end its
// host. Errors would then quote the pieces as a port and a database's name.
func splitsPassword(url string) bool { return misplacedAt.MatchString(url) }

// An @ belongs only before the host, or in the value of a parameter.
var misplacedAt = regexp.MustCompile(`^postgres(ql)?://[^/?#]*([/?#][^=]*|(/[^?]*)?#.*)@`)

// InTransaction commits what fn does, or nothing if it returns an error.
func InTransaction(ctx context.Context, pool *pgxpool.Pool, fn func(*Queries) error) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return fn(New(tx)) })
}

// Unreachable reports whether err is a failure to connect that may pass by
// itself, unlike a wrong password or database name.
func Unreachable(err error) bool {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		return false
	}
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	// Classes 53 and 57: out of connections, or starting up or shutting down.
	return !answered || strings.HasPrefix(refusal.Code, "53") || strings.HasPrefix(refusal.Code, "57")
}

// CleanText makes any bytes fit for a text or jsonb value.
func CleanText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
