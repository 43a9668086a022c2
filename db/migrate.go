package db

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"subfleet/migrations"
)

// Migrate brings the schema up to date. Nodes that start together take turns.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	// One try a second for ten minutes; goose's own five seconds would delay
	// every node but the first.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return fmt.Errorf("preparing the migration lock: %w", err)
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(pool), migrations.Files,
		goose.WithSessionLocker(locker))
	if err != nil {
		return fmt.Errorf("reading the migrations: %w", err)
	}
	if _, err = provider.Up(ctx); err != nil {
		err = fmt.Errorf("migrating the database: %w", err)
	}
	return errors.Join(err, provider.Close())
}
