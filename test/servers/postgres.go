package servers

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"subfleet/db"
	"subfleet/db/embedded"
)

const templateDatabase = "migrated"

var sharedPostgres shared[Postgres]

// Database returns the URL of a new, migrated database on the shared server.
func Database(t T) string {
	t.Helper()
	return usePostgres(t).Database(t)
}

// EmptyDatabase returns the URL of a new database with no tables on the shared server.
func EmptyDatabase(t T) string {
	t.Helper()
	return usePostgres(t).createDatabase(t, "template0")
}

func usePostgres(t T) *Postgres {
	t.Helper()
	p := sharedPostgres.get(t, func(t T) *Postgres { return NewPostgres(t, "max_connections=500") })
	showLogOnFailure(t, "PostgreSQL", filepath.Join(p.config.Dir, embedded.LogName))
	return p
}

// Postgres is a PostgreSQL server. It keeps its port and data when it is restarted.
type Postgres struct {
	// URL is that of a migrated database, as the superuser.
	URL string
	// Addr is host:port.
	Addr string

	config embedded.Config
	server *embedded.Server
}

// NewPostgres starts a server for this test alone. Each setting is name=value.
func NewPostgres(t T, settings ...string) *Postgres {
	t.Helper()
	p := preparePostgres(t, settings)
	p.Start(t)
	p.administer(t, "CREATE DATABASE "+templateDatabase)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pool, err := db.Connect(ctx, p.server.URL(templateDatabase), 2)
	check(t, err)
	err = db.Migrate(ctx, pool)
	pool.Close()
	check(t, err)
	p.administer(t, "CREATE DATABASE subfleet TEMPLATE "+templateDatabase)
	return p
}

// Log is all that the server has written.
func (p *Postgres) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.config.Dir, embedded.LogName)) // A missing one is empty.
	return string(log)
}

func preparePostgres(t T, settings []string) *Postgres {
	t.Helper()
	p := &Postgres{config: embedded.Config{
		Dir:          Dir(t, "postgres"),
		Port:         FreePort(t),
		Settings:     settings,
		Throwaway:    true,
		LockPatience: patience,
	}}
	p.Addr = loopback(p.config.Port)
	t.Cleanup(func() {
		if p.server != nil {
			p.Crash()
		}
	})
	showLogOnFailure(t, "PostgreSQL", filepath.Join(p.config.Dir, embedded.LogName))
	return p
}

// Database returns the URL of one more new, migrated database.
func (p *Postgres) Database(t T) string {
	t.Helper()
	return p.createDatabase(t, templateDatabase)
}

func (p *Postgres) createDatabase(t T, template string) string {
	t.Helper()
	name := Name("test")
	p.administer(t, "CREATE DATABASE "+name+" TEMPLATE "+template)
	t.Cleanup(func() {
		// This only saves space, and the test may have left the server stopped.
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = p.query(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
	})
	return p.server.URL(name)
}

// Start starts the stopped server, and waits until it accepts connections.
func (p *Postgres) Start(t T) {
	t.Helper()
	server, err := embedded.Start(context.Background(), p.config)
	check(t, err)
	p.server = server
	if p.URL == "" {
		p.URL = server.URL("subfleet")
	}
}

// Stop disconnects the clients and shuts down cleanly.
func (p *Postgres) Stop(t T) {
	t.Helper()
	check(t, p.server.Stop())
}

// Crash ends the server at once.
func (p *Postgres) Crash() { p.server.Crash() }

// Restart is Stop and Start.
func (p *Postgres) Restart(t T) {
	t.Helper()
	p.Stop(t)
	p.Start(t)
}

// Standby starts a streaming replica of p, with the same password. From then on
// a commit on p waits for the replica, so that a promotion loses nothing.
func (p *Postgres) Standby(t T) *Postgres {
	t.Helper()
	standby := preparePostgres(t, p.config.Settings)
	password, err := os.ReadFile(filepath.Join(p.config.Dir, embedded.PasswordName))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(standby.config.Dir, embedded.PasswordName), password, 0o600))
	run(t, exec.Command(p.server.Program("pg_basebackup"), "--dbname", p.URL, "--write-recovery-conf",
		"--checkpoint=fast", "--no-sync", "--pgdata", filepath.Join(standby.config.Dir, embedded.DataName)))
	standby.Start(t)

	p.administer(t, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	p.administer(t, "SELECT pg_reload_conf()")
	check(t, await(func(ctx context.Context) error {
		return p.query(ctx, "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'", new(int))
	}, never))
	return standby
}

// Promote makes a standby the primary, and waits until it accepts writes.
func (p *Postgres) Promote(t T) {
	t.Helper()
	p.administer(t, "SELECT pg_promote(wait_seconds => 170)")
}

// Execute runs SQL on the database at URL.
func (p *Postgres) Execute(t T, statement string, args ...any) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.URL)
	check(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement, args...)
	check(t, err)
}

// administer runs SQL on the database postgres, from which others can be made and dropped.
func (p *Postgres) administer(t T, statement string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := p.query(ctx, statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

func (p *Postgres) query(ctx context.Context, statement string, row ...any) error {
	conn, err := pgx.Connect(ctx, p.server.URL("postgres"))
	if err != nil {
		return err
	}
	if len(row) > 0 {
		err = conn.QueryRow(ctx, statement).Scan(row...)
	} else {
		_, err = conn.Exec(ctx, statement)
	}
	return errors.Join(err, conn.Close(ctx))
}

// PostgresProgram returns the path of a program, such as pg_dump, of the shared server's version.
func PostgresProgram(t T, name string) string {
	t.Helper()
	return usePostgres(t).server.Program(name)
}
