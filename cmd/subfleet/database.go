package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"subfleet/db"
)

type databaseFlags struct {
	DatabaseURL string `required:"" placeholder:"URL" help:"PostgreSQL 14 or later, as postgres://user:password@host:5432/name."`
}

// nodeFlags are common to API nodes and workers.
type nodeFlags struct {
	databaseFlags
	Migrate       bool     `default:"true" negatable:"" help:"Apply migrations at start."`
	EncryptionKey []string `placeholder:"KEY" help:"32 bytes in base64 that seal stored secrets. Give several to rotate: the first seals."`
	FleetName     string   `placeholder:"NAME" help:"Keeps this fleet apart from others that use the same brokers. The first node that is given it stores it for good."`
}

// connect waits for PostgreSQL and migrates it, once the checks have passed.
func (f *nodeFlags) connect(ctx context.Context, maxConns int32, checks ...func(context.Context, *pgxpool.Pool) error) (*pgxpool.Pool, error) {
	pool, err := db.Connect(ctx, f.DatabaseURL, maxConns)
	if err != nil {
		return nil, err
	}
	if f.Migrate {
		checks = append(checks, db.Migrate)
	}
	checks = append(checks, func(ctx context.Context, pool *pgxpool.Pool) error { return db.NameFleet(ctx, pool, f.FleetName) })
	complaints := rate.Sometimes{Interval: 30 * time.Second}
	for _, check := range checks {
		_, err = backoff.Retry(ctx, func() (struct{}, error) {
			err := check(ctx, pool)
			if !db.Unreachable(err) {
				return struct{}{}, backoff.Permanent(err)
			}
			complaints.Do(func() { slog.Warn("waiting for PostgreSQL", "error", err) })
			return struct{}{}, err
		}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/2)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			pool.Close()
			return nil, backoff.AsRetryError(err).LastErr
		}
	}
	return pool, nil
}

type migrateCommand struct {
	databaseFlags
}

func (c *migrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	pool, err := db.Connect(ctx, c.DatabaseURL, 2)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := db.Migrate(ctx, pool); err != nil {
		return err
	}
	log.Info("the database schema is up to date")
	return nil
}
