package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// throughPgBouncer returns the URL of the same database behind a pooler in that mode.
func throughPgBouncer(t *testing.T, direct, mode string) string {
	database, err := url.Parse(direct)
	require.NoError(t, err)
	password, _ := database.User.Password()
	port := servers.FreePort(t)
	config := filepath.Join(servers.Dir(t, "pgbouncer"), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"[databases]\n* = host=%s port=%s user=%s password=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n",
		database.Hostname(), database.Port(), database.User.Username(), password, port, mode), 0o600))
	args := []string{config}
	if current, err := user.Current(); err == nil && current.Uid == "0" {
		args = append(args, "--user", "nobody")
	}
	servers.Run(t, servers.Command{Path: servers.Program(t, "pgbouncer"), Args: args, Ready: "process up"})

	database.Host = fmt.Sprint("127.0.0.1:", port)
	return database.String()
}

func TestAWorkerRefusesAPooler(t *testing.T) {
	t.Parallel()
	pooled := throughPgBouncer(t, servers.EmptyDatabase(t), "transaction")
	output, err := exec.CommandContext(t.Context(), fleet.Binary(t), "worker", "--database-url", pooled).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "connection pooler")
}

// PgBouncer makes up process ids in this mode too, as Neon's direct endpoint does.
func TestAWorkerRunsBehindAProxyThatKeepsSessionsWhole(t *testing.T) {
	s := newScene(t, 0)
	proxied := fleet.StartWorker(t, throughPgBouncer(t, s.database, "session"), "proxied")
	l := s.plan("jetstream", 4).subscribe(nil)
	l.send(20)
	l.AwaitAll()

	s.addWorker()
	proxied.Kill()
	l.await("the takeover", func(state fleet.State) bool { return state.Phase == "running" && state.Workers[0] == "worker-0" })
}
