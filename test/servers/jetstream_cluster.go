package servers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NewJetStreamCluster starts three NATS servers. A stream has three replicas, and
// its name is its one subject. An election takes 4 to 9 s, which no setting shortens.
func NewJetStreamCluster(t T) *Cluster {
	t.Helper()
	var routes []string
	for range clusterNodes {
		routes = append(routes, loopback(FreePort(t)))
	}
	cluster := new(Cluster)
	for i, route := range routes {
		node := NewNATS(t, fmt.Sprintf("server_name: n%d", i),
			fmt.Sprintf(`cluster { name: c, listen: %q, routes: ["nats://%s"] }`, route, strings.Join(routes, `", "nats://`)))
		cluster.Nodes, cluster.URLs = append(cluster.Nodes, node), append(cluster.URLs, node.URL)
	}
	cluster.Client = jetStreamCluster(cluster.Nodes)
	return cluster
}

// jetStreamCluster implements ClusterClient. A node's name is n and its index.
type jetStreamCluster []*Broker

// use runs call with a client of the first of the nodes that takes a connection.
func (jetStreamCluster) use(nodes []*Broker, call func(jetstream.JetStream) error) error {
	var urls []string
	for _, node := range nodes {
		urls = append(urls, node.URL)
	}
	conn, err := nats.Connect(strings.Join(urls, ","), nats.UserInfo(Username, Password), nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return call(js)
}

func (j jetStreamCluster) Create(ctx context.Context, stream string) error {
	return j.use(j, func(js jetstream.JetStream) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: stream, Subjects: []string{stream}, Replicas: clusterNodes})
		return err
	})
}

// streamGroups returns that of the stream, and then those of its consumers, once each has a leader.
func streamGroups(ctx context.Context, js jetstream.JetStream, name string) ([]*jetstream.ClusterInfo, error) {
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	groups := []*jetstream.ClusterInfo{stream.CachedInfo().Cluster}
	// Only the leader of the metadata answers this.
	consumers := stream.ConsumerNames(ctx)
	var names []string
	for name := range consumers.Name() {
		names = append(names, name)
	}
	if err := consumers.Err(); err != nil {
		return nil, err
	}
	for _, name := range names {
		consumer, err := stream.Consumer(ctx, name)
		if err != nil {
			return nil, err
		}
		groups = append(groups, consumer.CachedInfo().Cluster)
	}
	if slices.ContainsFunc(groups, func(group *jetstream.ClusterInfo) bool { return group == nil || group.Leader == "" }) {
		return nil, errors.New("the stream or a consumer has no leader")
	}
	return groups, nil
}

func (j jetStreamCluster) Leaders(ctx context.Context, stream string) (leaders []*Broker, err error) {
	err = j.use(j, func(js jetstream.JetStream) error {
		groups, err := streamGroups(ctx, js, stream)
		for _, group := range groups {
			if node := j[group.Leader[1]-'0']; !slices.Contains(leaders, node) {
				leaders = append(leaders, node)
			}
		}
		return err
	})
	return leaders, err
}

func (j jetStreamCluster) Probe(ctx context.Context, stream string, up []*Broker) error {
	return j.use(up, func(js jetstream.JetStream) error {
		if _, err := streamGroups(ctx, js, stream); err != nil {
			return err
		}
		_, err := js.Publish(ctx, stream, []byte(ProbeBody))
		return err
	})
}

func (j jetStreamCluster) Whole(ctx context.Context, stream string) error {
	return j.use(j, func(js jetstream.JetStream) error {
		groups, err := streamGroups(ctx, js, stream)
		for _, group := range groups {
			if len(group.Replicas) < clusterNodes-1 || slices.ContainsFunc(group.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline }) {
				return fmt.Errorf("a replica of %s has not caught up", group.RaftGroup)
			}
		}
		return err
	})
}
