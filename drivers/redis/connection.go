package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"subfleet/drivers"
	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

var schemes = drivers.Schemes{
	{Name: "redis", Port: 6379, Path: true},
	{Name: "rediss", Port: 6379, Path: true, TLS: true},
}

const (
	// commandTimeout is how long the server may take to answer.
	commandTimeout = 10 * time.Second
	// sharedConnections serve all subscribers of a server; none of their commands blocks.
	sharedConnections = 16
	bufferSize        = 16 << 10
)

// Connection is brokerConnection.
type Connection struct {
	drivers.Connection
	Database int       `json:"database" min:"0" doc:"Number of the database. Left out, the URL's path, or 0."`
	Sentinel *Sentinel `json:"sentinel" doc:"Makes urls the addresses of sentinels, which name the master."`
}

// Sentinel is how to ask Redis Sentinel for the master.
type Sentinel struct {
	MasterName string         `json:"masterName" required:"true" address:"true" doc:"Name under which the sentinels watch the master."`
	Username   string         `json:"username" doc:"User at the sentinels, if they need one."`
	Password   setting.Secret `json:"password" doc:"Password at the sentinels, if they need one."`
}

// Check implements setting.Checker.
func (c *Connection) Check() setting.Problems {
	problems := c.CheckURLs(schemes)
	// Without TLS, whose key may still be masked.
	endpoints, _ := drivers.Connection{URLs: c.URLs}.Endpoints(schemes)
	for i, endpoint := range endpoints {
		if _, err := c.database(endpoint); err != nil {
			problems.Add(fmt.Sprintf("urls[%d]", i), "%v", err)
		}
	}
	return problems
}

func (c *Connection) database(endpoint drivers.Endpoint) (int, error) {
	number, err := strconv.ParseUint(cmp.Or(strings.TrimPrefix(endpoint.Path, "/"), "0"), 10, 31)
	if err != nil {
		return 0, errors.New("its path must be the number of a database")
	}
	return cmp.Or(c.Database, int(number)), nil
}

// need is which nodes a client has to reach.
type need int

const (
	anyNode need = iota
	// anyMaster is for PUBLISH, which a replica passes on to nobody. Staying
	// with one node of a cluster keeps the messages in order.
	anyMaster
	// keyOwners is the master, or each master of a cluster.
	keyOwners
)

// server is a client for a standalone Redis, a Sentinel's master or a Cluster.
type server struct {
	redis.UniversalClient
	// seed reaches the node that answered first, and for Sentinel the current master.
	seed   *redis.Options
	broken atomic.Bool
}

// Broken implements drivers.Pooled.
func (s *server) Broken() bool { return s.broken.Load() }

// Close implements drivers.Pooled.
func (s *server) Close() { _ = s.UniversalClient.Close() }

// failed makes later subscriptions choose among the addresses afresh.
func (s *server) failed(err error) error {
	if err != nil && (!answered(err) || redis.IsReadOnlyError(err)) {
		s.broken.Store(true)
	}
	return err
}

var (
	shared drivers.Pool[*server]
	// The library would log to stderr each failure that it also returns.
	silence = sync.OnceFunc(logging.Disable)
)

// acquire returns the client that all with these settings share.
func (c *Connection) acquire(ctx context.Context, env drivers.Env) (*server, func(), error) {
	sentinel := *cmp.Or(c.Sentinel, &Sentinel{})
	key := c.PoolKey(strconv.Itoa(c.Database), sentinel.MasterName, sentinel.Username, string(sentinel.Password))
	return shared.Acquire(ctx, key, func(ctx context.Context) (*server, error) { return c.connect(ctx, env, keyOwners) })
}

func (c *Connection) connect(ctx context.Context, env drivers.Env, need need) (*server, error) {
	silence()
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	connected, err := drivers.ConnectAny(ctx, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*server, error) {
		options, err := c.options(env, endpoint)
		if err != nil {
			return nil, err
		}
		return c.greet(ctx, options, endpoints, need)
	})
	if err != nil {
		return nil, drivers.Errorf(codeConnect, "%w", err)
	}
	return connected, nil
}

func (c *Connection) options(env drivers.Env, endpoint drivers.Endpoint) (*redis.UniversalOptions, error) {
	database, err := c.database(endpoint)
	options := &redis.UniversalOptions{
		Addrs: []string{endpoint.Address}, DB: database,
		Username: endpoint.Username, Password: string(endpoint.Password),
		Dialer: func(ctx context.Context, _, address string) (net.Conn, error) {
			return c.node(endpoint, address).Dial(ctx, env)
		},
		// RESP2 keeps the order and the repeats of an entry's fields.
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		// The worker retries, and says so in the subscriber's state.
		MaxRetries: -1, DialerRetries: 1,
		ContextTimeoutEnabled: true, ReadTimeout: commandTimeout,
		PoolSize: sharedConnections, PipelinePoolSize: -1, ReadBufferSize: bufferSize, WriteBufferSize: bufferSize,
	}
	if s := c.Sentinel; s != nil {
		options.MasterName, options.SentinelUsername, options.SentinelPassword = s.MasterName, s.Username, string(s.Password)
	}
	return options, err
}

// node is the endpoint for an address that a sentinel or a cluster has named.
func (c *Connection) node(seed drivers.Endpoint, address string) drivers.Endpoint {
	if seed.TLS != nil && (c.TLS == nil || c.TLS.ServerName == "") {
		seed.TLS = seed.TLS.Clone()
		seed.TLS.ServerName, _, _ = net.SplitHostPort(address)
	}
	seed.Address = address
	return seed
}

// greet connects to the first of options.Addrs, and learns what kind of server it is.
func (c *Connection) greet(ctx context.Context, options *redis.UniversalOptions, all []drivers.Endpoint, need need) (*server, error) {
	withOthers := *options
	for _, other := range all {
		if !slices.Contains(withOthers.Addrs, other.Address) {
			withOthers.Addrs = append(withOthers.Addrs, other.Address)
		}
	}
	var client *redis.Client
	if c.Sentinel != nil {
		client = redis.NewFailoverClient(withOthers.Failover())
	} else {
		client = redis.NewClient(options.Simple())
	}
	// Unlike PING, HELLO is open to every ACL user.
	reply, err := client.Do(ctx, "hello", 2).Slice()
	switch about := pairs(reply); {
	case err != nil:
	case about["mode"] == "sentinel":
		err = errors.New("it is a sentinel; set brokerConnection.sentinel.masterName")
	case about["mode"] == "cluster" && need == keyOwners:
		_ = client.Close()
		return &server{UniversalClient: redis.NewClusterClient(withOthers.Cluster()), seed: client.Options()}, nil
	case about["role"] != "master" && need != anyNode:
		err = errors.New("it is a read-only replica")
	}
	if err != nil {
		_ = client.Close()
		return nil, err
	}
	return &server{UniversalClient: client, seed: client.Options()}, nil
}

// dedicated returns a client with one connection of its own, for commands that block.
func dedicated(node *redis.Options, readTimeout time.Duration, dial egress.Dial) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: node.Addr, DB: node.DB, Username: node.Username, Password: node.Password, Dialer: dial,
		Protocol: node.Protocol, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries:               -1, DialerRetries: 1, ContextTimeoutEnabled: true, ReadTimeout: readTimeout,
		PoolSize: 1, PipelinePoolSize: -1, ReadBufferSize: bufferSize, WriteBufferSize: 1 << 10,
	})
}
