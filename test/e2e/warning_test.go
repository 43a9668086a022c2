package e2e

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestTheStateShowsWhatADriverLearnsAtTheBroker(t *testing.T) {
	l := newScene(t, 1).plan("mqtt5", 1).subscribe(nil)
	host, port, err := net.SplitHostPort(l.Broker.Addr)
	require.NoError(t, err)
	output, err := exec.CommandContext(t.Context(), servers.Program(t, "mosquitto_pub"), "-h", host, "-p", port,
		"-u", l.Broker.Username, "-P", l.Broker.Password, "-q", "0", "-t", l.Name, "-m", servers.ProbeBody).CombinedOutput()
	require.NoError(t, err, "%s", output)
	l.await("the warning", func(state fleet.State) bool { return strings.Contains(state.Warning, "QoS 0") })
}
