package servers

import (
	"context"
	"fmt"
	"net"
	"os/exec"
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

// RedisSentinel is a master, its replica and one sentinel, which all take
// Username and Password. The replica is promoted when the master stops.
type RedisSentinel struct {
	MasterName                string
	Sentinel, Master, Replica *Broker
}

// NewRedisSentinel starts the three, and waits until a failover is possible.
func NewRedisSentinel(t T) *RedisSentinel {
	t.Helper()
	s := &RedisSentinel{MasterName: "main", Master: NewRedis(t)}
	master := strings.Replace(s.Master.Addr, ":", " ", 1)
	s.Replica = NewRedis(t, "replicaof "+master)
	awaitRedis(t, s.Master, "state=online", "info", "replication")
	s.Sentinel = startRedis(t, "+monitor", []string{
		"sentinel monitor main " + master + " 1",
		"sentinel auth-user main " + Username,
		fmt.Sprintf("sentinel auth-pass main %q", Password),
		"sentinel down-after-milliseconds main 2000",
		"sentinel failover-timeout main 5000",
	}, "--sentinel")
	awaitRedis(t, s.Sentinel, "master-link-status\nok", "sentinel", "replicas", s.MasterName)
	return s
}

// NewRedisCluster starts three masters that share the slots.
func NewRedisCluster(t T) []*Broker {
	t.Helper()
	const slots, size = 16384, 3
	var nodes []*Broker
	for i := range size {
		busPort := fmt.Sprint(FreePort(t))
		node := NewRedis(t, "cluster-enabled yes", "cluster-port "+busPort, "cluster-announce-ip 127.0.0.1")
		awaitRedis(t, node, "OK", "cluster", "addslotsrange", fmt.Sprint(i*slots/size), fmt.Sprint((i+1)*slots/size-1))
		host, port, _ := net.SplitHostPort(node.Addr)
		for _, earlier := range nodes {
			awaitRedis(t, earlier, "OK", "cluster", "meet", host, port, busPort)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		awaitRedis(t, node, "cluster_state:ok", "cluster", "info")
	}
	return nodes
}

// awaitRedis repeats a command until its answer holds want.
func awaitRedis(t T, b *Broker, want string, command ...string) {
	t.Helper()
	cli := Program(t, "redis-cli")
	host, port, _ := net.SplitHostPort(b.Addr)
	args := append([]string{"-h", host, "-p", port, "--user", Username, "--pass", Password, "--no-auth-warning"}, command...)
	check(t, await(func(ctx context.Context) error {
		if answer, _ := exec.CommandContext(ctx, cli, args...).CombinedOutput(); !strings.Contains(string(answer), want) {
			return fmt.Errorf("%v: want %q in the answer %q", command, want, answer)
		}
		return nil
	}, b.child.Exited))
}
