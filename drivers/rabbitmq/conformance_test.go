package rabbitmq_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"subfleet/drivers/drivertest"
	"subfleet/drivers/rabbitmq"
	"subfleet/test/servers"
)

type object = drivertest.Object

func TestMain(m *testing.M) { servers.Main(m) }

// admin is a channel of a client other than the driver.
func admin(t *testing.T, server *servers.RabbitMQBroker) *amqp.Channel {
	conn, err := amqp.Dial(server.URLWithCredentials())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	require.NoError(t, err)
	return channel
}

// harness reads existing queues that have the given arguments. It uses the
// shared server of the system's version, unless it is given another.
func harness(own *servers.RabbitMQBroker, arguments amqp.Table) drivertest.Harness {
	return drivertest.Harness{
		Factory: rabbitmq.Factory, ConnectCode: -402, Deadline: 2 * time.Second, CannotPeek: true,
		Broker: func(t *testing.T, need drivertest.Need) drivertest.Broker {
			server := own
			switch {
			case need == drivertest.Restartable && own == nil:
				server = servers.NewRabbitMQ(t)
			case need == drivertest.Restartable:
				server = servers.NewRabbitMQ4(t)
			case own == nil:
				server = servers.RabbitMQ(t)
			}
			connection := drivertest.Connection(server.Broker, need)
			if need == drivertest.Impatient {
				connection["heartbeat"] = "2s"
			}
			return drivertest.Broker{
				Connection: connection,
				Restart:    func() { server.Restart(t) },
				Topic: func(t *testing.T, name string) (string, object) {
					_, err := admin(t, server).QueueDeclare(name, true, false, false, false, arguments)
					require.NoError(t, err)
					return name, object{"queue": object{"name": name}}
				},
			}
		},
	}
}

var quorum = amqp.Table{"x-queue-type": "quorum"}

func TestClassicQueue(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(nil, nil))
}

func TestQuorumQueue(t *testing.T) {
	t.Parallel()
	drivertest.RunPositions(t, harness(nil, quorum))
}

func TestRabbitMQ4QuorumQueue(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(servers.RabbitMQ4(t), quorum))
}

func TestRabbitMQ4ClassicQueue(t *testing.T) {
	t.Parallel()
	drivertest.RunPositions(t, harness(servers.RabbitMQ4(t), nil))
}

// onBothVersions runs a test on a new queue of each shared server.
func onBothVersions(t *testing.T, arguments amqp.Table, test func(*testing.T, *drivertest.Scene, *servers.RabbitMQBroker)) {
	t.Parallel()
	for name, shared := range map[string]func(servers.T) *servers.RabbitMQBroker{"System": servers.RabbitMQ, "4": servers.RabbitMQ4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := shared(t)
			test(t, harness(server, arguments).Scene(t, drivertest.Plain), server)
		})
	}
}
