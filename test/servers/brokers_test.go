package servers_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"subfleet/test/servers"
)

// client runs a broker's own command-line client.
func client(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, servers.Program(t, name), args...).CombinedOutput()
	return string(output), err
}

func TestTLSDemandsAClientCertificate(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(servers.T) *servers.Broker{
		"redis":     servers.Redis,
		"mosquitto": func(t servers.T) *servers.Broker { return servers.Mosquitto(t).Broker },
		"rabbitmq":  func(t servers.T) *servers.Broker { return servers.RabbitMQ(t).Broker },
		"kafka":     func(t servers.T) *servers.Broker { return servers.Kafka(t).Broker },
		"nats":      servers.NATS,
		"stan":      servers.STAN,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := start(t)
			handshake := func(config *tls.Config) error {
				conn, err := net.Dial("tcp", broker.TLSAddr)
				require.NoError(t, err)
				defer conn.Close()
				if strings.HasPrefix(broker.URL, "nats") {
					_, err = conn.Read(make([]byte, 4096))
					require.NoError(t, err, "NATS greets before the handshake")
				}
				// Version 1.3 would report a refusal only after the handshake.
				config.ServerName, config.MaxVersion = "localhost", tls.VersionTLS12
				return tls.Client(conn, config).HandshakeContext(t.Context())
			}
			require.NoError(t, handshake(broker.TLS.ClientConfig()))
			require.Error(t, handshake(&tls.Config{RootCAs: broker.TLS.ClientConfig().RootCAs}))
		})
	}
}

func TestKafkaTakesEachPasswordMechanismThroughAProxy(t *testing.T) {
	t.Parallel()
	proxy := servers.Kafka(t).Proxy(t)
	login := scram.Auth{User: servers.Username, Pass: servers.Password}
	for _, mechanism := range []sasl.Mechanism{
		plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism(), login.AsSha256Mechanism(), login.AsSha512Mechanism(),
	} {
		kafka, err := kgo.NewClient(kgo.SeedBrokers(proxy.Addr), kgo.SASL(mechanism))
		require.NoError(t, err)
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), kafka)
		kafka.Close()
		require.NoError(t, err, mechanism.Name())
		require.Equal(t, proxy.Addr, fmt.Sprint(metadata.Brokers[0].Host, ":", metadata.Brokers[0].Port))
	}
}

func TestRabbitMQHasTheUserAndVirtualHost(t *testing.T) {
	t.Parallel()
	broker, queue := servers.RabbitMQ(t), servers.Name("queue")
	output, err := client(t, "amqp-declare-queue", "--url", broker.URLWithCredentials()+"/team%2Fa", "--durable", "--queue", queue)
	require.NoError(t, err, output)
	require.Contains(t, broker.Control(t, "list_queues", "--vhost", servers.RabbitMQVirtualHost), queue)
}

func TestMosquittoKeepsMessagesThroughARestart(t *testing.T) {
	t.Parallel()
	broker := servers.NewMosquitto(t)
	login := []string{"-L", broker.URL + "/topic", "-u", servers.Username, "-P", servers.Password, "-q", "1"}
	output, err := client(t, "mosquitto_pub", append(login, "--retain", "-m", "kept")...)
	require.NoError(t, err, output)
	broker.Restart(t)
	output, err = client(t, "mosquitto_sub", append(login, "-C", "1")...)
	require.NoError(t, err, output)
	require.Equal(t, "kept\n", output)
}
