package db

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// ByIndex returns queries whose reads walk indexes, by plans that are kept. After a
// large import or a lost worker, PostgreSQL's statistics mislead it for a minute,
// and it would read whole tables just when the fleet is busiest.
func ByIndex(database DBTX) *Queries { return New(byIndex{database}) }

// The settings last until the end of the batch, which is one transaction. A step
// that is turned off but needed counts as so dear that the plan would be compiled.
const indexSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

type byIndex struct{ DBTX }

func (b byIndex) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	batch := &pgx.Batch{}
	batch.Queue(indexSettings)
	batch.Queue(sql, args...)
	results := b.SendBatch(ctx, batch)
	// A batch that has failed gives the same error for its next statement.
	_, _ = results.Exec()
	return results
}

func (b byIndex) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := b.send(ctx, sql, args)
	rows, err := results.Query()
	if err != nil {
		_ = results.Close()
		return nil, err
	}
	return batchRows{rows, results}, nil
}

func (b byIndex) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return batchRow{b.send(ctx, sql, args)}
}

type batchRows struct {
	pgx.Rows
	results pgx.BatchResults
}

func (r batchRows) Close() {
	r.Rows.Close()
	_ = r.results.Close()
}

type batchRow struct{ results pgx.BatchResults }

func (r batchRow) Scan(into ...any) error {
	defer r.results.Close()
	return r.results.QueryRow().Scan(into...)
}
