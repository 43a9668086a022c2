package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	clusterNodes      = 3
	clusterPartitions = 4
	offsetsTopic      = "__consumer_offsets"
)

// NewKafkaCluster starts three nodes, each a broker and a controller. They give a
// silent node up after 4 s. A stream is a topic of four partitions.
func NewKafkaCluster(t T) *Cluster {
	t.Helper()
	var voters, controllers []string
	for id := 1; id <= clusterNodes; id++ {
		controllers = append(controllers, loopback(FreePort(t)))
		voters = append(voters, fmt.Sprintf("%d@%s", id, controllers[id-1]))
	}
	var client kafkaCluster
	var commands []Command
	for i, controller := range controllers {
		node, command := prepareKafka(t, kafkaJVMForTests, controller, []string{
			fmt.Sprint("node.id=", i+1), "controller.quorum.voters=" + strings.Join(voters, ","),
			"offsets.topic.replication.factor=3", "min.insync.replicas=2",
			"broker.session.timeout.ms=4000", "request.timeout.ms=4000", "auto.leader.rebalance.enable=false",
			// A broker asks the controller for producer ids, and would wait 30 s for a frozen one.
			"controller.socket.timeout.ms=4000",
		})
		client, commands = append(client, node), append(commands, command)
	}
	cluster := &Cluster{Client: client}
	for i, process := range RunTogether(t, commands...) {
		client[i].Process = process
		cluster.Nodes, cluster.URLs = append(cluster.Nodes, client[i].Broker), append(cluster.URLs, client[i].URL)
	}
	return cluster
}

// kafkaCluster implements ClusterClient. A node's id is its index plus one.
type kafkaCluster []*KafkaBroker

// use runs call with a client of the given nodes, or of all.
func (k kafkaCluster) use(ctx context.Context, up []*Broker, call func(*kgo.Client, *kadm.Client) error) error {
	var seeds []string
	for _, node := range k {
		if up == nil || slices.Contains(up, node.Broker) {
			seeds = append(seeds, node.OpenAddr)
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.WithContext(ctx), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	// A record that waits to be sent outlasts the client's context, and fails only on Close.
	closeClient := sync.OnceFunc(client.Close)
	defer closeClient()
	defer context.AfterFunc(ctx, closeClient)()
	return call(client, kadm.NewClient(client))
}

func (k kafkaCluster) Create(ctx context.Context, stream string) error {
	return k.use(ctx, nil, func(_ *kgo.Client, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, clusterPartitions, clusterNodes, nil, stream)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		// The first search for a coordinator makes the topic of offsets.
		return admin.FindGroupCoordinators(ctx, stream).Error()
	})
}

// partitionsOf returns those of the stream, and then the one that all groups' offsets are in.
func partitionsOf(ctx context.Context, admin *kadm.Client, stream string) (all []kadm.PartitionDetail, err error) {
	topics, err := admin.ListTopicsWithInternal(ctx, stream, offsetsTopic)
	if err = cmp.Or(err, topics.Error()); err != nil {
		return nil, err
	}
	all = append(topics[stream].Partitions.Sorted(), topics[offsetsTopic].Partitions.Sorted()...)
	for _, partition := range all {
		if partition.Leader < 1 {
			return nil, fmt.Errorf("%s/%d has no leader", partition.Topic, partition.Partition)
		}
	}
	return all, nil
}

func (k kafkaCluster) Leaders(ctx context.Context, stream string) (leaders []*Broker, err error) {
	err = k.use(ctx, nil, func(_ *kgo.Client, admin *kadm.Client) error {
		partitions, err := partitionsOf(ctx, admin, stream)
		for _, partition := range partitions {
			if node := k[partition.Leader-1].Broker; !slices.Contains(leaders, node) {
				leaders = append(leaders, node)
			}
		}
		return err
	})
	return leaders, err
}

func (k kafkaCluster) Probe(ctx context.Context, stream string, up []*Broker) error {
	return k.use(ctx, up, func(client *kgo.Client, admin *kadm.Client) error {
		partitions, err := partitionsOf(ctx, admin, stream)
		if err != nil {
			return err
		}
		var records []*kgo.Record
		for _, partition := range partitions {
			if !slices.Contains(up, k[partition.Leader-1].Broker) {
				return fmt.Errorf("the failed node still leads %s/%d", partition.Topic, partition.Partition)
			}
			if partition.Topic == stream {
				records = append(records, &kgo.Record{Topic: stream, Partition: partition.Partition, Value: []byte(ProbeBody)})
			}
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		if _, err = admin.FetchOffsets(ctx, stream); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
}

func (k kafkaCluster) Whole(ctx context.Context, stream string) error {
	return k.use(ctx, nil, func(client *kgo.Client, admin *kadm.Client) error {
		partitions, err := partitionsOf(ctx, admin, stream)
		for _, partition := range partitions {
			if len(partition.ISR) < clusterNodes {
				return fmt.Errorf("%s/%d has only the replicas %v in sync", partition.Topic, partition.Partition, partition.ISR)
			}
		}
		if err != nil {
			return err
		}
		return stockProducerIDs(ctx, client)
	})
}

// stockProducerIDs succeeds once every broker can give out a producer id. A broker
// gets its first ids from the controller only when it is asked for one. If the
// controller had just frozen, the sender would wait for that, and not the subscriber.
func stockProducerIDs(ctx context.Context, client *kgo.Client) (failures error) {
	for id := 1; id <= clusterNodes; id++ {
		response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, client.Broker(id))
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
