package servers_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

func execute(t *testing.T, url, statement string) error {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return err
	}
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), statement)
	return err
}

func TestDatabasesAreMigratedAndSeparate(t *testing.T) {
	t.Parallel()
	first, second := servers.Database(t), servers.Database(t)
	require.NoError(t, execute(t, first, "DROP TABLE goose_db_version"))
	require.NoError(t, execute(t, second, "SELECT FROM goose_db_version"))
	require.ErrorContains(t, execute(t, servers.EmptyDatabase(t), "SELECT FROM goose_db_version"), "does not exist")
}

func TestPostgresKeepsDataThroughRestartAndPromotion(t *testing.T) {
	t.Parallel()
	primary := servers.NewPostgres(t)
	require.NoError(t, execute(t, primary.URL, "CREATE TABLE early ()"))
	primary.Stop(t)
	require.Error(t, execute(t, primary.URL, "SELECT"))
	primary.Start(t)

	standby := primary.Standby(t)
	require.NoError(t, execute(t, primary.URL, "CREATE TABLE late ()"))
	primary.Crash()
	standby.Promote(t)
	require.NoError(t, execute(t, standby.URL, "DROP TABLE early, late"))
}
