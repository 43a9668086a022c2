package mqtt

import (
	"testing"
	"time"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = drivertest.Object

func harness(factory drivers.Factory) drivertest.Harness {
	// Mosquitto drops a client after one and a half keep-alives.
	return drivertest.Harness{Factory: factory, Broker: broker, ConnectCode: codeConnect, Deadline: 4 * time.Second}
}

func broker(t *testing.T, need drivertest.Need) drivertest.Broker {
	return brokerOn(t, servers.Mosquitto(t).Broker, need)
}

func brokerOn(t *testing.T, server *servers.Broker, need drivertest.Need) drivertest.Broker {
	connection := drivertest.Connection(server, need)
	if need == drivertest.Impatient {
		connection["keepAlive"] = "3s"
	}
	return drivertest.Broker{
		Connection: connection,
		Topic:      func(_ *testing.T, name string) (string, object) { return name, object{"topics": []string{name}} },
		Restart:    func() { server.Restart(t) },
	}
}

// inBothVersions runs a test once for each factory.
func inBothVersions(t *testing.T, test func(*testing.T, drivertest.Harness)) {
	t.Parallel()
	for _, factory := range []drivers.Factory{Factory3, Factory5} {
		t.Run(factory.ID, func(t *testing.T) {
			t.Parallel()
			test(t, harness(factory))
		})
	}
}

func TestConformance(t *testing.T) {
	// The suite holds more messages than the 20 that Mosquitto would send an MQTT
	// 3.1.1 client. The other tests keep to that default.
	const wideWindow = "max_inflight_messages 1000"
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		shared := servers.NewMosquitto(t, wideWindow)
		h.Broker = func(t *testing.T, need drivertest.Need) drivertest.Broker {
			if need == drivertest.Restartable {
				return brokerOn(t, servers.NewMosquitto(t, wideWindow).Broker, need)
			}
			return brokerOn(t, shared.Broker, need)
		}
		drivertest.Run(t, h)
	})
}
