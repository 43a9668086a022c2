package kafka

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// scene is a subscriber of a fresh topic, and an outsider's view of both.
type scene struct {
	*drivertest.Scene
	server *servers.KafkaBroker
	client *kgo.Client
	admin  *kadm.Client
	group  string
}

func newScene(t *testing.T, partitions int) *scene {
	t.Parallel()
	return sceneOn(t, servers.Kafka(t), partitions, nil)
}

func sceneOn(t *testing.T, server *servers.KafkaBroker, partitions int, configs map[string]*string) *scene {
	h := drivertest.Harness{Factory: Factory, Broker: func(*testing.T, drivertest.Need) drivertest.Broker {
		b := brokerOn(server, drivertest.Plain)
		b.Topic = func(t *testing.T, name string) (string, object) {
			if partitions > 0 {
				createTopic(t, server, name, partitions, configs)
			}
			return name, object{"topics": []string{name}, "metadataRefresh": "500ms"}
		}
		return b
	}}
	s := &scene{Scene: h.Scene(t, drivertest.Plain), server: server}
	s.client = outsider(t, server, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s.admin = kadm.NewClient(s.client)
	s.group = drivers.Subscription{Subscriber: s.Name}.DurableName()
	return s
}

func (s *scene) replica(number, of int) *drivertest.Worker {
	w := s.Worker()
	w.Subscription.Replica, w.Subscription.Replicas = number, of
	return w
}

func numbered(topic string, partition, first, end int) (records []*kgo.Record) {
	for number := first; number < end; number++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(strconv.Itoa(number))})
	}
	return records
}

func (s *scene) sendTo(partition, first, end int) {
	s.T.Helper()
	s.produce(s.client, numbered(s.Name, partition, first, end))
}

func (s *scene) produce(client *kgo.Client, records []*kgo.Record) {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), drivertest.Patience)
	defer cancel()
	require.NoError(s.T, client.ProduceSync(ctx, records...).FirstErr())
}

// commits returns the group's offset in each partition of the topic.
func (s *scene) commits(t require.TestingT) map[int32]int64 {
	fetched, err := s.admin.FetchOffsets(s.T.Context(), s.group)
	require.NoError(t, err)
	offsets := map[int32]int64{}
	for partition, offset := range fetched[s.Name] {
		offsets[partition] = offset.At
	}
	return offsets
}

func (s *scene) expectCommits(want map[int32]int64) {
	s.T.Helper()
	s.Eventually(func(t *assert.CollectT) { assert.Equal(t, want, s.commits(t)) })
}

func (s *scene) members(t require.TestingT) []kadm.DescribedGroupMember {
	groups, err := s.admin.DescribeGroups(s.T.Context(), s.group)
	require.NoError(t, err)
	return groups[s.group].Members
}

func ids(messages []message.Message) (all []string) {
	for _, msg := range messages {
		all = append(all, msg.ID)
	}
	return all
}

func requireCode(t *testing.T, want int, err error) {
	t.Helper()
	code, fatal := drivers.Classify(err)
	require.Equal(t, want, code, "%v", err)
	require.False(t, fatal, "%v", err)
}
