package main

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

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
}

func (f *nodeFlags) connect(ctx context.Context, maxConns int32) (*pgxpool.Pool, error) {
	pool, err := db.Connect(ctx, f.DatabaseURL, maxConns)
	if err != nil || !f.Migrate {
		return pool, err
	}
	if err := db.Migrate(ctx, pool); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

type migrateCommand struct {
	databaseFlags
}

func (c *migrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	node := nodeFlags{databaseFlags: c.databaseFlags, Migrate: true}
	pool, err := node.connect(ctx, 2)
	if err != nil {
		return err
	}
	pool.Close()
	log.Info("the database schema is up to date")
	return nil
}
