package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

var schemes = drivers.Schemes{{Name: "kafka", Port: 9092}, {Name: "kafkas", Port: 9093, TLS: true}}

// requestTimeout is how long a request is retried: long enough for the cluster to
// elect a leader or move a coordinator, and short enough to report an outage.
const requestTimeout = 8 * time.Second

const retryPause = 250 * time.Millisecond

type connection struct {
	drivers.Connection
	Mechanism string       `json:"saslMechanism" enum:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER" doc:"How to authenticate. Left out: OAUTHBEARER with oauth, PLAIN with a username, otherwise none."`
	OAuth     *oauthSource `json:"oauth" doc:"Where OAUTHBEARER gets its token."`
	ClientID  string       `json:"clientId" default:"subfleet" doc:"Name in the broker's logs and quotas."`
}

// Check implements setting.Checker.
func (c *connection) Check() setting.Problems {
	problems := c.CheckURLs(schemes)
	if len(c.ClientID) > 256 {
		problems.Add("clientId", "is longer than 256 bytes")
	}
	if c.Mechanism == oauthBearer && c.OAuth == nil {
		problems.Add("oauth", "is required with the saslMechanism %s", oauthBearer)
	}
	if c.OAuth != nil && cmp.Or(c.Mechanism, oauthBearer) != oauthBearer {
		problems.Add("oauth", "has no use with the saslMechanism %s", c.Mechanism)
	}
	if len(problems) > 0 {
		return problems
	}
	// Without its TLS settings, whose key may still be masked.
	endpoints, err := drivers.Connection{URLs: c.URLs, Username: c.Username}.Endpoints(schemes)
	if err != nil {
		return problems
	}
	if c.TLS == nil && slices.ContainsFunc(endpoints, func(e drivers.Endpoint) bool { return e.Scheme != endpoints[0].Scheme }) {
		problems.Add("urls", "mixes kafka:// and kafkas://; one cluster is reached in one way")
	}
	if (c.Mechanism != "" || c.Password != "") && c.OAuth == nil && endpoints[0].Username == "" {
		problems.Add("username", "is required with a password or a saslMechanism")
	}
	return problems
}

// cluster is a Kafka cluster that answered, and the way to make clients of it.
type cluster struct {
	id      string
	poolKey drivers.PoolKey
	options []kgo.Opt
	dial    egress.Dial
	log     *slog.Logger
}

// connect returns a client once a broker has accepted its credentials.
func (c *connection) connect(ctx context.Context, env drivers.Env, more ...kgo.Opt) (cluster, *kgo.Client, error) {
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return cluster{}, nil, err
	}
	shared, err := c.options(env, endpoints[0])
	if err != nil {
		return cluster{}, nil, err
	}
	type answered struct {
		cluster
		client *kgo.Client
	}
	first, err := drivers.ConnectFirst(ctx, env, endpoints, func(ctx context.Context, seed drivers.Endpoint) (answered, error) {
		// The client picks among its seeds at random and waits long for a dead
		// one, so it gets the one that answers. That one names all the others.
		reached := cluster{options: append(slices.Clip(shared), kgo.SeedBrokers(seed.Address)), dial: c.dialer(env, endpoints[0]), log: env.Log}
		client, err := reached.client(more...)
		if err != nil {
			return answered{}, err
		}
		// The client's first exchange with a broker ends only with the client.
		keep := context.AfterFunc(ctx, client.Close)
		metadata, err := brokersRequest().RequestWith(ctx, client.SeedBrokers()[0])
		if !keep() {
			return answered{}, ctx.Err()
		}
		if err != nil {
			client.Close()
			return answered{}, err
		}
		if metadata.ClusterID != nil {
			reached.id = *metadata.ClusterID
		}
		reached.poolKey = c.poolKey(env, reached.id)
		return answered{reached, client}, nil
	}, func(late answered) { late.client.Close() })
	if err != nil {
		return cluster{}, nil, &drivers.Error{Code: codeConnection, Err: err}
	}
	return first.cluster, first.client, nil
}

func (c cluster) client(more ...kgo.Opt) (*kgo.Client, error) {
	watch := &frozenWatch{dial: c.dial, log: c.log, avoided: map[string]time.Time{}}
	client, err := kgo.NewClient(slices.Concat(c.options, more, []kgo.Opt{kgo.Dialer(watch.dialWatched), kgo.WithHooks(watch)})...)
	if err != nil {
		return nil, fmt.Errorf("configuring the Kafka client: %w", err)
	}
	return client, nil
}

func (c *connection) options(env drivers.Env, first drivers.Endpoint) ([]kgo.Opt, error) {
	options := []kgo.Opt{
		kgo.ClientID(c.ClientID),
		kgo.DisableClientMetrics(),
		kgo.RetryTimeout(requestTimeout),
		// The default pause grows to 5 s, which a new leader would have to wait out.
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.RequestRetries(int(requestTimeout / retryPause)),
		// The default of 5 s is how long a moved partition would stand still.
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	mechanism, err := c.mechanism(env, first)
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, err
}

// dialer reaches the seeds and the brokers that they advertise, all alike.
func (c *connection) dialer(env drivers.Env, first drivers.Endpoint) egress.Dial {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		broker := drivers.Endpoint{Address: address, TLS: first.TLS.Clone()}
		if broker.TLS != nil && (c.TLS == nil || c.TLS.ServerName == "") {
			broker.TLS.ServerName, _, _ = net.SplitHostPort(address)
		}
		return broker.Dial(ctx, env)
	}
}
