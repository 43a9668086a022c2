// Package postgrestest gives the tests of the sql and table handlers a database.
package postgrestest

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"subfleet/db"
	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/test/servers"
)

// PoolName is the name under which Env lends the database.
const PoolName = "main"

// Database is one database, for one test.
type Database struct {
	T    testing.TB
	URL  string
	Pool *pgxpool.Pool
}

// New makes a database on the shared server, and runs schema in it.
func New(t testing.TB, schema string) *Database {
	d := Connect(t, servers.EmptyDatabase(t))
	d.Run(schema)
	return d
}

// Connect uses the database at url, with a pool such as a worker has.
func Connect(t testing.TB, url string) *Database {
	pool, err := db.Connect(t.Context(), url, 8)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return &Database{T: t, URL: url, Pool: pool}
}

// AsNewRole uses the same database as a role that has no rights yet.
func (d *Database) AsNewRole() (other *Database, role string) {
	role = servers.Name("role")
	d.Run("CREATE ROLE " + role + "; REVOKE CREATE ON SCHEMA public FROM public")
	return Connect(d.T, d.URL+"&options=-crole%3D"+role), role
}

// Run runs statements that must succeed.
func (d *Database) Run(sql string) {
	d.T.Helper()
	_, err := d.Pool.Exec(d.T.Context(), sql)
	require.NoError(d.T, err, sql)
}

// Text returns the one value of a query as text, or "NULL".
func (d *Database) Text(query string) (text string) {
	d.T.Helper()
	require.NoError(d.T, d.Pool.QueryRow(d.T.Context(), "SELECT coalesce(("+query+")::text, 'NULL')").Scan(&text), query)
	return text
}

// Rows returns a table's rows, sorted, as in "(1,a) (2,b)".
func (d *Database) Rows(table string) string {
	d.T.Helper()
	return d.Text(`SELECT coalesce(string_agg(whole::text, ' ' ORDER BY whole::text COLLATE "C"), '') FROM ` + table + " whole")
}

// Env is what a worker that has this database would lend.
func (d *Database) Env() handlers.Env {
	env := handlertest.Env()
	env.Pools = map[string]*pgxpool.Pool{PoolName: d.Pool}
	env.Allowed = func(time.Time) bool { return true }
	return env
}

// Handle makes a call of a message for each body, and returns the outcomes.
func Handle(t testing.TB, handler handlers.Handler, bodies ...string) []handlers.Outcome {
	call := handlertest.Bodies(bodies...)
	handler.Handle(t.Context(), call)
	return handlertest.Outcomes(*call)
}
