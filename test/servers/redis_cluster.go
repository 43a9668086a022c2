package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// RedisMasterName is the name under which the sentinels watch the master.
	RedisMasterName = "main"
	// redisDownAfter is how many milliseconds a silent node has before it is replaced.
	redisDownAfter = "2000"
)

// NewRedisSentinel starts a master, two replicas and three sentinels, and waits
// until a failover is possible. The first node is the master.
func NewRedisSentinel(t T) *Cluster {
	t.Helper()
	master := NewRedis(t)
	hostAndPort := strings.Replace(master.Addr, ":", " ", 1)
	set := &redisSentinelSet{nodes: []*Broker{master, NewRedis(t, "replicaof "+hostAndPort), NewRedis(t, "replicaof "+hostAndPort)}}
	cluster := &Cluster{
		Nodes: set.nodes, Client: redisClusterClient{set},
		Settings: map[string]any{"sentinel": map[string]any{"masterName": RedisMasterName, "username": Username, "password": Password}},
	}
	for range 3 {
		sentinel := startRedis(t, "+monitor", []string{
			fmt.Sprintf("sentinel monitor %s %s 2", RedisMasterName, hostAndPort),
			fmt.Sprintf("sentinel auth-user %s %s", RedisMasterName, Username),
			fmt.Sprintf("sentinel auth-pass %s %q", RedisMasterName, Password),
			fmt.Sprintf("sentinel down-after-milliseconds %s %s", RedisMasterName, redisDownAfter),
			fmt.Sprintf("sentinel failover-timeout %s 3000", RedisMasterName),
			"sentinel sentinel-user " + Username,
			fmt.Sprintf("sentinel sentinel-pass %q", Password),
		}, "--sentinel")
		// These shorten the waits for sentinels to find each other, and to take a former master back.
		awaitRedis(t, sentinel, "sentinel", "debug", "info-period", "500", "publish-period", "500", "tilt-period", "2000")
		set.sentinels, cluster.URLs = append(set.sentinels, sentinel), append(cluster.URLs, sentinel.URL)
	}
	cluster.AwaitWhole(t, "")
	return cluster
}

// NewRedisCluster starts three masters that share the slots, which are the first
// three nodes, and a replica for each. It waits until a failover is possible.
func NewRedisCluster(t T) *Cluster {
	t.Helper()
	const slots, masters = 16384, 3
	cluster := new(Cluster)
	for i := range 2 * masters {
		busPort := fmt.Sprint(FreePort(t))
		node := NewRedis(t, "cluster-enabled yes", "cluster-port "+busPort, "cluster-announce-ip 127.0.0.1",
			"cluster-node-timeout "+redisDownAfter, "cluster-replica-validity-factor 0", "repl-ping-replica-period 1")
		awaitRedis(t, node, "cluster", "set-config-epoch", i+1)
		host, port, _ := net.SplitHostPort(node.Addr)
		for _, earlier := range cluster.Nodes {
			awaitRedis(t, earlier, "cluster", "meet", host, port, busPort)
		}
		if i < masters {
			awaitRedis(t, node, "cluster", "addslotsrange", i*slots/masters, (i+1)*slots/masters-1)
		} else {
			awaitRedis(t, node, "cluster", "replicate", awaitRedis(t, cluster.Nodes[i-masters], "cluster", "myid"))
		}
		cluster.Nodes, cluster.URLs = append(cluster.Nodes, node), append(cluster.URLs, node.URL)
	}
	cluster.Client = redisClusterClient{redisShards(cluster.Nodes)}
	cluster.AwaitWhole(t, "")
	return cluster
}

// redisSetup is what differs between Sentinel and Cluster.
type redisSetup interface {
	// master returns the stream's master, which must be one of up. Nil stands for all nodes.
	master(ctx context.Context, stream string, up []*Broker) (*Broker, error)
	Whole(ctx context.Context, stream string) error
}

type redisClusterClient struct{ redisSetup }

// Create has nothing to do, since the first entry or group makes a stream.
func (redisClusterClient) Create(context.Context, string) error { return nil }

func (c redisClusterClient) Leaders(ctx context.Context, stream string) ([]*Broker, error) {
	master, err := c.master(ctx, stream, nil)
	return []*Broker{master}, err
}

func (c redisClusterClient) Probe(ctx context.Context, stream string, up []*Broker) error {
	master, err := c.master(ctx, stream, up)
	if err != nil {
		return err
	}
	return askRedis(ctx, master, "xadd", stream, "*", "body", ProbeBody).Err()
}

type redisSentinelSet struct{ nodes, sentinels []*Broker }

func (s *redisSentinelSet) master(ctx context.Context, _ string, up []*Broker) (*Broker, error) {
	if up == nil {
		up = s.nodes
	}
	var failures error
	// The sentinel that leads a failover knows its outcome first.
	for _, sentinel := range s.sentinels {
		address, err := askRedis(ctx, sentinel, "sentinel", "get-master-addr-by-name", RedisMasterName).StringSlice()
		master, missing := nodeAt(up, strings.Join(address, ":"))
		if err == nil && missing == nil {
			return master, nil
		}
		failures = errors.Join(failures, err, missing)
	}
	return nil, failures
}

func (s *redisSentinelSet) Whole(ctx context.Context, stream string) error {
	master, err := s.master(ctx, stream, nil)
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(master.Addr)
	for _, sentinel := range s.sentinels {
		err = errors.Join(err,
			expectRedis(ctx, sentinel, 1, "flags master ", "sentinel", "master", RedisMasterName),
			expectRedis(ctx, sentinel, 2, "flags sentinel ", "sentinel", "sentinels", RedisMasterName),
			expectRedis(ctx, sentinel, 2, "flags slave ", "sentinel", "replicas", RedisMasterName),
			expectRedis(ctx, sentinel, 2, "master-link-status ok master-host 127.0.0.1 master-port "+port, "sentinel", "replicas", RedisMasterName))
	}
	return errors.Join(err, expectRedis(ctx, master, 2, "state=online", "info", "replication"))
}

type redisShards []*Broker

func (s redisShards) master(ctx context.Context, stream string, up []*Broker) (*Broker, error) {
	if up == nil {
		up = s
	}
	err := askRedis(ctx, up[0], "exists", stream).Err()
	if address, moved := redis.IsMovedError(err); moved {
		return nodeAt(up, address)
	}
	return up[0], err
}

func (s redisShards) Whole(ctx context.Context, _ string) (err error) {
	for _, node := range s {
		err = errors.Join(err,
			expectRedis(ctx, node, 1, "cluster_state:ok", "cluster", "info"),
			// This lists only the replicas that are up and have data.
			expectRedis(ctx, node, len(s), "127.0.0.1", "cluster", "slots"),
			expectRedis(ctx, node, 0, "master_link_status:down", "info", "replication"),
			expectRedis(ctx, node, 0, "role:master\r\nconnected_slaves:0", "info", "replication"))
		if err != nil {
			return err
		}
	}
	return nil
}

func nodeAt(nodes []*Broker, address string) (*Broker, error) {
	found := slices.IndexFunc(nodes, func(node *Broker) bool { return node.Addr == address })
	if found < 0 {
		return nil, fmt.Errorf("the master is %q, which is not up", address)
	}
	return nodes[found], nil
}

// askRedis runs one command on a connection of its own.
func askRedis(ctx context.Context, node *Broker, command ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{
		Addr: node.Addr, Username: Username, Password: Password,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
	})
	defer client.Close()
	return client.Do(ctx, command...)
}

// expectRedis fails unless the command's answer holds want that many times.
func expectRedis(ctx context.Context, node *Broker, times int, want string, command ...any) error {
	reply, err := askRedis(ctx, node, command...).Result()
	if answer := fmt.Sprint(reply); err == nil && strings.Count(answer, want) != times {
		return fmt.Errorf("%v at %s: want %q %d times in %s", command, node.Addr, want, times, answer)
	}
	return err
}

// awaitRedis repeats a command until it succeeds, and returns its answer.
func awaitRedis(t T, node *Broker, command ...any) (answer string) {
	t.Helper()
	check(t, await(func(ctx context.Context) (err error) {
		answer, err = askRedis(ctx, node, command...).Text()
		return err
	}, node.child.Exited))
	return answer
}
