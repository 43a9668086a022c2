package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

const (
	// clusterWitnesses is how many nodes of a cluster are asked for its layout.
	clusterWitnesses = 3
	// clusterPatience is how long a node of a cluster may be silent when any
	// other could do its work.
	clusterPatience = 3 * time.Second
)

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

// server reaches a standalone Redis, a Sentinel's master or a Cluster, as they
// were when it connected. After a failover its users connect anew.
type server struct {
	layout layout
	nodes  map[string]*node
	// clustered means that the node which answered first belongs to a cluster.
	clustered    bool
	releaseWatch func()
	broken       atomic.Bool
}

// nodeFor returns the master that holds a key.
func (s *server) nodeFor(key string) (*node, error) {
	address, err := s.layout.masterOf(key)
	return s.nodes[address], s.noteFailure(err)
}

// Broken implements drivers.Pooled.
func (s *server) Broken() bool {
	for _, node := range s.nodes {
		if node.mastership.ctx.Err() != nil {
			return true
		}
	}
	return s.broken.Load()
}

// Close implements drivers.Pooled.
func (s *server) Close() {
	for _, node := range s.nodes {
		node.close()
	}
	s.releaseWatch()
}

// noteFailure makes later subscriptions look for the masters afresh, if that may help.
func (s *server) noteFailure(err error) error {
	_, moved := redis.IsMovedError(err)
	if err != nil && (!answered(err) || moved || redis.IsReadOnlyError(err)) {
		s.broken.Store(true)
	}
	return err
}

var sharedServers drivers.Pool[*server]

// acquire returns the server that all with these settings share.
func (c *Connection) acquire(ctx context.Context, env drivers.Env) (*server, func(), error) {
	return sharedServers.Acquire(ctx, c.poolKey(env), func(ctx context.Context) (*server, error) { return c.connect(ctx, env, keyOwners) })
}

func (c *Connection) connect(ctx context.Context, env drivers.Env, need need) (*server, error) {
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	connect := c.connectDirectly
	if c.Sentinel != nil {
		connect = c.connectBySentinel
	}
	connected, err := connect(ctx, env, endpoints, need)
	if err != nil {
		return nil, drivers.Errorf(codeConnect, "%w", err)
	}
	return connected, nil
}

func (c *Connection) connectBySentinel(ctx context.Context, env drivers.Env, endpoints []drivers.Endpoint, need need) (*server, error) {
	sentinels := slices.Clone(endpoints)
	for i := range sentinels {
		sentinels[i].Username, sentinels[i].Password = c.Sentinel.Username, c.Sentinel.Password
	}
	s, err := c.follow(ctx, env, endpoints[0], sentinels, c.Sentinel.layout)
	if err != nil {
		return nil, err
	}
	if err := s.greet(ctx, need); err != nil {
		s.Close()
		return nil, fmt.Errorf("connecting to the master, %s: %w", s.layout[0].master, err)
	}
	return s, nil
}

func (c *Connection) connectDirectly(ctx context.Context, env drivers.Env, endpoints []drivers.Endpoint, need need) (*server, error) {
	return drivers.ConnectFirst(ctx, env, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*server, error) {
		s := c.newServer(env, endpoint, view{oneMaster(endpoint.Address, false), map[string]*mastership{endpoint.Address: newMastership()}}, func() {})
		if err := s.greet(ctx, need); err != nil {
			s.Close()
			return nil, err
		}
		if !s.clustered || need != keyOwners {
			return s, nil
		}
		defer s.Close()
		return c.connectToCluster(ctx, env, endpoint, s.firstNode(), endpoints)
	}, (*server).Close)
}

// connectToCluster takes as witnesses the node that answered, the other URLs and
// then the masters, so that one URL is enough for a failover to be noticed.
func (c *Connection) connectToCluster(ctx context.Context, env drivers.Env, seed drivers.Endpoint, answering *node, endpoints []drivers.Endpoint) (*server, error) {
	defer answering.closeWhenDone(ctx)()
	layout, err := clusterLayout(ctx, answering.Client)
	if err != nil {
		return nil, fmt.Errorf("asking for the cluster's slots: %w", err)
	}
	candidates := slices.Clone(endpoints)
	for _, slots := range layout {
		candidates = append(candidates, c.endpointAt(seed, slots.master))
	}
	witnesses := []drivers.Endpoint{seed}
	for _, candidate := range candidates {
		listed := slices.ContainsFunc(witnesses, func(witness drivers.Endpoint) bool { return witness.Address == candidate.Address })
		if !listed && len(witnesses) < clusterWitnesses {
			witnesses = append(witnesses, candidate)
		}
	}
	return c.follow(ctx, env, seed, witnesses, clusterLayout)
}

// follow returns a server for the masters that the witnesses name now.
func (c *Connection) follow(ctx context.Context, env drivers.Env, seed drivers.Endpoint, witnesses []drivers.Endpoint, ask layoutQuery) (*server, error) {
	watch, release, err := watches.Acquire(ctx, c.poolKey(env), func(context.Context) (*failoverWatch, error) {
		return newFailoverWatch(env, witnesses, ask), nil
	})
	if err != nil {
		return nil, err
	}
	seen, err := watch.look(ctx)
	if err != nil {
		release()
		return nil, err
	}
	return c.newServer(env, seed, seen, release), nil
}

// newServer takes the credentials, the database and TLS from seed. It dials nothing yet.
func (c *Connection) newServer(env drivers.Env, seed drivers.Endpoint, seen view, releaseWatch func()) *server {
	s := &server{layout: seen.layout, nodes: map[string]*node{}, releaseWatch: releaseWatch}
	for address, mastership := range seen.masters {
		options := clientOptions(env, c.endpointAt(seed, address))
		options.PoolSize, options.WriteBufferSize = sharedConnections, bufferSize
		// Check has refused a path that is no number.
		options.DB, _ = c.database(seed)
		s.nodes[address] = newNode(options, mastership)
	}
	return s
}

// firstNode is the only one, except in a cluster that was asked for keyOwners.
func (s *server) firstNode() *node { return s.nodes[s.layout[0].master] }

// greet connects to the first node, and learns what kind of server it is.
func (s *server) greet(ctx context.Context, need need) error {
	node := s.firstNode()
	stop := node.closeWhenDone(ctx)
	// Unlike PING, HELLO is open to every ACL user.
	reply, err := node.Do(ctx, "hello", 2).Slice()
	about := pairs(reply)
	s.clustered = about["mode"] == "cluster"
	switch {
	case !stop():
		return ctx.Err()
	case err != nil:
		return node.explain(err)
	case about["mode"] == "sentinel":
		return errors.New("it is a sentinel; set brokerConnection.sentinel.masterName")
	case about["role"] != "master" && need != anyNode && !s.clustered:
		return errors.New("it is a read-only replica")
	}
	return nil
}
