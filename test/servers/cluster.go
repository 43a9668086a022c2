package servers

import (
	"context"
	"slices"
	"sync"
	"time"
)

// ProbeBody is the body of the messages that probes write. A ledger ignores them.
const ProbeBody = `{"key":-1,"n":0}`

// Cluster is a broker of several nodes, which outlives the loss of any one.
// A node fails through its own Stop, Kill or Freeze, and comes back through
// Start or Thaw.
type Cluster struct {
	// Nodes are the servers that hold messages.
	Nodes []*Broker
	// URLs are what a brokerConnection lists, with Username and Password.
	URLs []string
	// Settings are the other members that a brokerConnection needs.
	Settings map[string]any
	// Client knows this kind of broker.
	Client ClusterClient
}

// ClusterClient asks a cluster about a stream, that is a topic, queue or stream.
// It uses the broker's own library and none of subfleet's drivers, so that it
// shows what the broker can do. Each call connects anew, makes one attempt, and
// returns when its context ends. Calls may run at once.
type ClusterClient interface {
	// Create makes a stream that is replicated, and that keeps what it has confirmed.
	Create(ctx context.Context, stream string) error
	// Leaders returns the node that leads the stream, and then those that lead
	// anything else that its consumers need, such as a group or the metadata.
	Leaders(ctx context.Context, stream string) ([]*Broker, error)
	// Probe succeeds if the stream takes ProbeBody, in each partition, and
	// all that its consumers need has a leader. It calls only the nodes in up.
	Probe(ctx context.Context, stream string, up []*Broker) error
	// Whole succeeds if every replica has caught up, so that any node may fail next.
	Whole(ctx context.Context, stream string) error
}

// Create makes a stream, and waits until any node may fail.
func (c *Cluster) Create(t T, stream string) {
	t.Helper()
	check(t, await(func(ctx context.Context) error { return c.Client.Create(ctx, stream) }, never))
	c.AwaitWhole(t, stream)
}

// AwaitWhole waits until every replica of the stream has caught up.
func (c *Cluster) AwaitWhole(t T, stream string) {
	t.Helper()
	check(t, await(func(ctx context.Context) error { return c.Client.Whole(ctx, stream) }, never))
}

// Leaders returns the nodes that the stream's consumers depend on, the stream's own leader first.
func (c *Cluster) Leaders(t T, stream string) (leaders []*Broker) {
	t.Helper()
	check(t, await(func(ctx context.Context) (err error) {
		leaders, err = c.Client.Leaders(ctx, stream)
		return err
	}, never))
	return leaders
}

// AwaitRecovery returns the time at which the broker first served the stream
// without the failed node. Probes overlap, because one that began too early may
// hang for longer than the recovery takes.
func (c *Cluster) AwaitRecovery(t T, stream string, failed *Broker) time.Time {
	t.Helper()
	const probeInterval, probeTimeout = 200 * time.Millisecond, 3 * time.Second
	up := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *Broker) bool { return node == failed })
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answers, ticks := make(chan error), time.Tick(probeInterval)
	probe := func() {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		select {
		case answers <- c.Client.Probe(attempt, stream, up):
		case <-ctx.Done():
		}
	}
	probes.Go(probe)
	var err error
	for {
		select {
		case <-ticks:
			probes.Go(probe)
		case err = <-answers:
			if err == nil {
				return time.Now()
			}
		case <-ctx.Done():
			t.Fatalf("the broker did not recover within %s: %v", patience, err)
			return time.Time{}
		}
	}
}
