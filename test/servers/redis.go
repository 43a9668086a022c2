package servers

import (
	"fmt"
	"strings"
)

var sharedRedis shared[Broker]

// Redis returns the shared Redis.
func Redis(t T) *Broker {
	t.Helper()
	return useBroker(t, &sharedRedis, NewRedis)
}

// NewRedis starts a Redis whose only user is Username, and adds lines to its configuration file.
func NewRedis(t T, lines ...string) *Broker {
	t.Helper()
	return startRedis(t, "Ready to accept connections", append([]string{
		`save ""`, "appendonly yes", "appendfsync no", "repl-diskless-sync-delay 0",
		"masteruser " + Username, fmt.Sprintf("masterauth %q", Password),
	}, lines...))
}

func startRedis(t T, ready string, lines []string, flags ...string) *Broker {
	t.Helper()
	port, tlsPort := FreePort(t), FreePort(t)
	b, dir := newBroker(t, "redis", port, "rediss", tlsPort), Dir(t, "redis")
	config := writeFile(t, dir, "redis.conf", fmt.Sprintf(`
bind 127.0.0.1
port %d
tls-port %d
tls-ca-cert-file %q
tls-cert-file %q
tls-key-file %q
# Redis 7.0 replays its append-only file with this user's rights, even while it is off.
user default off ~* &* +@all
user %s on %q ~* &* +@all
%s
`, port, tlsPort, b.TLS.CA.File, b.TLS.ServerCert.File, b.TLS.ServerKey.File, Username, ">"+Password, strings.Join(lines, "\n")))
	b.Process = Run(t, Command{Path: Program(t, "redis-server"), Args: append([]string{config}, flags...), Dir: dir, Ready: ready})
	return b
}
