package db

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Replanned returns queries that PostgreSQL plans anew each time. A plan that
// was kept from when a table was empty would read all of it once it is large.
func Replanned(pool *pgxpool.Pool) *Queries { return New(replanning{pool}) }

type replanning struct{ *pgxpool.Pool }

func unprepared(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

func (r replanning) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return r.Pool.Exec(ctx, sql, unprepared(args)...)
}

func (r replanning) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return r.Pool.Query(ctx, sql, unprepared(args)...)
}
