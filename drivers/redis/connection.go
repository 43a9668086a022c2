package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"subfleet/drivers"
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
	// smallBufferSize still lets the commands of a fetch travel in one piece.
	smallBufferSize = 2 << 10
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
	Username   string         `json:"username" file:"true" doc:"User at the sentinels, if they need one."`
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

// poolKey is equal for connections that can be shared.
func (c *Connection) poolKey(env drivers.Env) drivers.PoolKey {
	sentinel := *cmp.Or(c.Sentinel, &Sentinel{})
	return c.PoolKey(env.DialRules, strconv.Itoa(c.Database), sentinel.MasterName, sentinel.Username, string(sentinel.Password))
}

// endpointAt is the endpoint for an address that a sentinel or a cluster has named.
func (c *Connection) endpointAt(seed drivers.Endpoint, address string) drivers.Endpoint {
	if seed.TLS != nil && (c.TLS == nil || c.TLS.ServerName == "") {
		seed.TLS = seed.TLS.Clone()
		seed.TLS.ServerName, _, _ = net.SplitHostPort(address)
	}
	seed.Address = address
	return seed
}

// The library would log to stderr each failure that it also returns.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// clientOptions describes a client with one connection. Its caller may change it.
func clientOptions(env drivers.Env, endpoint drivers.Endpoint) redis.Options {
	silenceLibrary()
	return redis.Options{
		Addr: endpoint.Address, Username: endpoint.Username, Password: string(endpoint.Password),
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return endpoint.Dial(ctx, env) },
		// RESP2 keeps the order and the repeats of an entry's fields.
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		// The worker retries, and says so in the subscriber's state.
		MaxRetries: -1, DialerRetries: 1,
		ContextTimeoutEnabled: true, ReadTimeout: commandTimeout,
		PoolSize: 1, PipelinePoolSize: -1, ReadBufferSize: bufferSize, WriteBufferSize: smallBufferSize,
	}
}
