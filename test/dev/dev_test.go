// Package dev_test runs subfleet dev as its users do.
package dev_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

func TestMain(m *testing.M) { servers.Main(m) }

// refusal runs a dev that must not start, and returns what it said.
func refusal(t *testing.T, flags ...string) string {
	t.Helper()
	dev := servers.Run(t, servers.Command{Path: fleet.Binary(t), Args: append([]string{"dev", "--listen", "127.0.0.1:0"}, flags...)})
	require.Error(t, dev.Wait(t))
	return dev.Log()
}

func refusesConnections(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

func TestKeepsSubscribersAndSecretsThroughAKill(t *testing.T) {
	t.Parallel()
	// As root, PostgreSQL's user cannot enter this parent.
	parent := servers.Dir(t, "private")
	dir := filepath.Join(parent, "my data")
	address, databasePort := fmt.Sprint("127.0.0.1:", servers.FreePort(t)), fmt.Sprint(servers.FreePort(t))
	databaseAddress := "127.0.0.1:" + databasePort
	dev := servers.Run(t, servers.Command{
		Path: fleet.Binary(t), Ready: "subfleet is ready",
		Args: []string{"dev", "--listen", address, "--data-dir", dir, "--database-port", databasePort},
	})
	client := fleet.NewClient(t, "http://"+address)
	stream, ledger := traffic.NewStream(t, "jetstream", servers.NATS(t)), traffic.NewLedger(t, 3)
	client.Create("orders", stream.Config(ledger.URL, nil))
	ledger.MustSend(stream, 10)
	ledger.AwaitAll()
	require.Contains(t, string(client.Do("GET /metrics", nil)), `subscriber="orders"`)

	require.Contains(t, refusal(t, "--data-dir", dir), "another subfleet dev is using")
	_, err := pgx.Connect(t.Context(), "postgres://subfleet:guess@"+databaseAddress+"/postgres")
	require.ErrorContains(t, err, "password authentication failed")

	dev.Kill()
	fleet.Eventually(t, "the end of PostgreSQL", func() bool { return refusesConnections(databaseAddress) })
	dev.Start(t)
	ledger.MustSend(stream, 10)
	ledger.AwaitAll()

	dev.Signal(syscall.SIGINT)
	require.NoError(t, dev.Wait(t))
	require.True(t, refusesConnections(databaseAddress))
	info, err := os.Stat(parent)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	for _, name := range []string{"postgresql/password", "encryption-key"} {
		secret, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.NotContains(t, dev.Log(), string(secret[:20]))
	}

	version := filepath.Join(dir, "postgresql", "data", "PG_VERSION")
	require.NoError(t, os.WriteFile(version, []byte("12\n"), 0o600))
	require.Contains(t, refusal(t, "--data-dir", dir), "holds data of PostgreSQL 12")
	require.DirExists(t, filepath.Join(dir, "postgresql", "data", "base"))

	require.NoError(t, os.Remove(filepath.Join(dir, "encryption-key")))
	require.Contains(t, refusal(t, "--data-dir", dir), "encryption-key is missing")
}

func TestImportsAFile(t *testing.T) {
	t.Parallel()
	dir := servers.Dir(t, "dev")
	file := filepath.Join(dir, "subscribers.yaml")
	write := func(handler string) {
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `subscribers:
  - id: orders
    startOnCreation: false
    config: {factory: {id: nats}, brokerConfig: {subscribeTopic: {subjects: [orders]}}, handler: {%s: {}}}
`, handler), 0o600))
	}
	write("lag")
	require.Regexp(t, `import.*lag`, refusal(t, "--data-dir", dir, "--import", file))

	write("log")
	address := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	dev := servers.Run(t, servers.Command{
		Path: fleet.Binary(t), Ready: "subfleet is ready", Args: []string{"dev", "--listen", address, "--data-dir", dir, "--import", file},
	})
	defer dev.Stop(t)
	require.Equal(t, "stopped", fleet.NewClient(t, "http://"+address).State("orders").Phase)
}

func TestServesLoopbackOnly(t *testing.T) {
	t.Parallel()
	require.Contains(t, refusal(t, "--data-dir", t.TempDir(), "--listen", "0.0.0.0:0"), "loopback only")
}

func TestAnswersWhatPeopleTypeFirst(t *testing.T) {
	t.Parallel()
	output := func(args ...string) string {
		printed, err := exec.CommandContext(t.Context(), fleet.Binary(t), args...).Output()
		require.NoError(t, err)
		return string(printed)
	}
	require.Contains(t, output(), "Commands:")
	require.Equal(t, output("version"), output("--version"))
	require.Contains(t, output("help", "import"), "--token")
	require.NotContains(t, output("worker", "--help"), "--token")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "run", "subfleet/examples/demo", "--subfleet", fleet.Binary(t)).CombinedOutput()
	require.NoError(t, err, string(output))
	require.Contains(t, string(output), "delivered: 5, dead letters: 1")
	require.Regexp(t, `(?s)"order": 1.*500.*"order": 1.*200.*"order": 3`, string(output))
}
