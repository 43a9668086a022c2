package redis

import (
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = drivertest.Object

// harness uses the given server, or with nil the one that each case needs.
func harness(factory drivers.Factory, own *servers.Broker) drivertest.Harness {
	broker := func(t *testing.T, need drivertest.Need) drivertest.Broker {
		server := own
		if need == drivertest.Restartable {
			server = servers.NewRedis(t)
		} else if server == nil {
			server = servers.Redis(t)
		}
		topic := func(_ *testing.T, name string) (string, object) {
			switch {
			case factory.ID == PubSub.ID:
				return name, object{"channels": []string{name}}
			case need == drivertest.Impatient:
				return name, object{"streams": []string{name}, "claimAfter": "1s"}
			}
			return name, object{"streams": []string{name}}
		}
		return drivertest.Broker{Connection: drivertest.Connection(server, need), Topic: topic, Restart: func() { server.Restart(t) }}
	}
	return drivertest.Harness{Factory: factory, Broker: broker, ConnectCode: codeConnect, Deadline: time.Second}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, factory := range []drivers.Factory{Streams, PubSub} {
		t.Run(factory.ID, func(t *testing.T) {
			t.Parallel()
			drivertest.Run(t, harness(factory, nil))
		})
	}
}

// scene marks the test as parallel, and makes a topic on the shared server.
func scene(t *testing.T, factory drivers.Factory) *drivertest.Scene {
	t.Parallel()
	return harness(factory, nil).Scene(t, drivertest.Plain)
}

// cli runs redis-cli on the shared server.
func cli(t *testing.T, command ...string) string {
	t.Helper()
	return cliOn(t, servers.Redis(t), command...)
}

func cliOn(t *testing.T, server *servers.Broker, command ...string) string {
	t.Helper()
	host, port, _ := net.SplitHostPort(server.Addr)
	args := append([]string{"-e", "-h", host, "-p", port, "--user", server.Username, "--pass", server.Password, "--no-auth-warning"}, command...)
	output, err := exec.CommandContext(t.Context(), servers.Program(t, "redis-cli"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func requireCode(t *testing.T, want int, err error) {
	t.Helper()
	code, fatal := drivers.Classify(err)
	require.Equal(t, want, code, "%v", err)
	require.False(t, fatal)
}
