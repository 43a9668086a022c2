package servers

import (
	"fmt"
	"strings"
)

// STANClusterID is the cluster id of every NATS Streaming server.
const STANClusterID = "test-cluster"

var sharedNATS, sharedSTAN shared[Broker]

// NATS returns the shared NATS server, which has JetStream.
func NATS(t T) *Broker {
	t.Helper()
	return useBroker(t, &sharedNATS, NewNATS)
}

// NewNATS starts a NATS server with JetStream. Each line is added to its
// configuration file, and replaces an earlier one with the same key.
func NewNATS(t T, lines ...string) *Broker {
	t.Helper()
	b, dir, config := prepareNATS(t, append([]string{`jetstream { store_dir: "." }`}, lines...))
	b.Process = Run(t, Command{Path: Program(t, "nats-server"), Args: []string{"-c", config}, Dir: dir, Ready: "Server is ready"})
	return b
}

// STAN returns the shared NATS Streaming server.
func STAN(t T) *Broker {
	t.Helper()
	return useBroker(t, &sharedSTAN, NewSTAN)
}

// NewSTAN starts a NATS Streaming server with a file store, and adds flags to its command line.
func NewSTAN(t T, flags ...string) *Broker {
	t.Helper()
	b, dir, config := prepareNATS(t, nil)
	args := append([]string{
		"-c", config, "--cluster_id", STANClusterID, "--user", Username, "--pass", Password,
		"--store", "file", "--dir", "store", "--file_sync=false", "--max_channels", "0",
	}, flags...)
	b.Process = Run(t, Command{Path: Program(t, "nats-streaming-server"), Args: args, Dir: dir, Ready: "Streaming Server is ready"})
	return b
}

// prepareNATS serves plain and TLS clients on one port, as NATS has no second.
func prepareNATS(t T, lines []string) (b *Broker, dir, config string) {
	t.Helper()
	port := FreePort(t)
	b, dir = newBroker(t, "nats", port, "tls", port), Dir(t, "nats")
	authorization := fmt.Sprintf("authorization { user: '%s', password: '%s', timeout: 30 }", Username, Password)
	for _, line := range lines {
		// These cannot be combined with a single user.
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "operator") || strings.HasPrefix(line, "accounts") {
			authorization = ""
		}
	}
	return b, dir, writeFile(t, dir, "nats.conf", fmt.Sprintf(`
listen: %q
%s
tls { ca_file: %q, cert_file: %q, key_file: %q, verify: true, timeout: 30 }
allow_non_tls: true
%s
`, b.Addr, authorization, b.TLS.CA.File, b.TLS.ServerCert.File, b.TLS.ServerKey.File, strings.Join(lines, "\n")))
}
