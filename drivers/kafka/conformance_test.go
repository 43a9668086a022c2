package kafka

import (
	"context"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = drivertest.Object

var harness = drivertest.Harness{Factory: Factory, Broker: broker, ConnectCode: codeConnection, Deadline: 4 * time.Second}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness)
}

func broker(t *testing.T, need drivertest.Need) drivertest.Broker {
	if need == drivertest.Restartable {
		return brokerOn(servers.NewKafka(t), need)
	}
	return brokerOn(servers.Kafka(t), need)
}

func brokerOn(server *servers.KafkaBroker, need drivertest.Need) drivertest.Broker {
	connection, extra := object{"urls": []string{server.OpenURL}}, object{}
	switch need {
	case drivertest.Password:
		connection = object{"urls": []string{server.URL}, "username": server.Username, "password": server.Password}
	case drivertest.TLS, drivertest.MutualTLS:
		connection = object{"urls": []string{server.CertificateURL}, "tls": server.TLS.ClientSettings()}
	case drivertest.Impatient:
		extra = object{"sessionTimeout": "4s", "rebalanceTimeout": "1s"}
	}
	var restart func()
	return drivertest.Broker{
		Connection: connection,
		Topic: func(t *testing.T, name string) (string, object) {
			restart = func() { server.Restart(t) }
			createTopic(t, server, name, 1, nil)
			settings := object{"topics": []string{name}}
			maps.Copy(settings, extra)
			return name, settings
		},
		Restart: func() { restart() },
	}
}

// outsider returns a client that has nothing of the driver in it.
func outsider(t testing.TB, server *servers.KafkaBroker, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(server.OpenAddr), kgo.MetadataMinAge(20*time.Millisecond), kgo.DisableClientMetrics())...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func createTopic(t testing.TB, server *servers.KafkaBroker, name string, partitions int, configs map[string]*string) {
	admin := kadm.NewClient(outsider(t, server))
	_, err := admin.CreateTopic(t.Context(), int32(partitions), 1, configs, name)
	require.NoError(t, err)
	awaitLeaders(t, admin, name, partitions)
}

func awaitLeaders(t testing.TB, admin *kadm.Client, topic string, partitions int) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		ends, err := admin.ListEndOffsets(context.Background(), topic)
		require.NoError(t, err)
		require.NoError(t, ends.Error())
		require.Len(t, ends[topic], partitions)
	}, drivertest.Patience, 50*time.Millisecond)
}
