package kafka

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
)

// sharedClient looks up topics and offsets for all of a worker's replicas that
// connect alike. Nothing else can be shared: a broker answers a connection's
// requests in turn, and holds fetches, joins and commits open.
type sharedClient struct {
	*kgo.Client
	// failed keeps new subscriptions off a client that may know only brokers that are gone.
	failed atomic.Bool
}

var sharedClients drivers.Pool[*sharedClient]

// Broken implements drivers.Pooled.
func (s *sharedClient) Broken() bool { return s.failed.Load() }

func (c cluster) acquireSharedClient(ctx context.Context) (client *sharedClient, release func(), err error) {
	return sharedClients.Acquire(ctx, c.poolKey, func(context.Context) (*sharedClient, error) {
		client, err := c.client()
		return &sharedClient{Client: client}, err
	})
}

// poolKey is equal only where a cluster is reached by the same rules, as the same user.
func (c *connection) poolKey(env drivers.Env, clusterID string) drivers.PoolKey {
	parts := []string{clusterID, env.DialRules, c.Mechanism, c.ClientID}
	if o := c.OAuth; o != nil {
		parts = append(parts, string(o.Token), string(o.TokenURL), o.ClientID, string(o.ClientSecret),
			fmt.Sprintf("%q%q%q%x", o.Scopes, o.Params, o.Extensions, drivers.Connection{TLS: o.TLS}.PoolKey()))
	}
	return c.PoolKey(parts...)
}
