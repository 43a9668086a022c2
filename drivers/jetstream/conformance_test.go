package jetstream_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"subfleet/drivers/drivertest"
	"subfleet/drivers/jetstream"
	"subfleet/test/servers"
)

type object = drivertest.Object

func TestMain(m *testing.M) { servers.Main(m) }

// admin is a client other than the driver.
func admin(t testing.TB, server *servers.Broker) js.JetStream {
	conn, err := nats.Connect(server.URL, nats.UserInfo(server.Username, server.Password), nats.Timeout(drivertest.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	api, err := js.New(conn, js.WithDefaultTimeout(drivertest.Patience))
	require.NoError(t, err)
	return api
}

// setup says what each scene starts with: a stream of the subjects NAME.>, and
// perhaps a durable that the subscriber is to adopt.
type setup struct {
	server   *servers.Broker
	stream   js.StreamConfig
	existing *js.ConsumerConfig
}

func (u setup) harness() drivertest.Harness {
	return drivertest.Harness{
		Factory: jetstream.Factory, ConnectCode: -402, Deadline: 2 * time.Second,
		Broker: func(t *testing.T, need drivertest.Need) drivertest.Broker {
			server := u.server
			if need == drivertest.Restartable {
				server = servers.NewNATS(t)
			} else if server == nil {
				server = servers.NATS(t)
			}
			return drivertest.Broker{
				Connection: drivertest.Connection(server, need),
				Restart:    func() { server.Restart(t) },
				Topic: func(t *testing.T, name string) (string, object) {
					config := u.stream
					config.Name, config.Subjects = name, []string{name + ".>"}
					stream, err := admin(t, server).CreateStream(t.Context(), config)
					require.NoError(t, err)
					topic := object{"stream": name}
					if u.existing != nil {
						existing := *u.existing
						existing.Durable, topic["durable"] = "theirs", "theirs"
						if need == drivertest.Impatient {
							existing.AckWait = 2 * time.Second
						}
						_, err = stream.CreateConsumer(t.Context(), existing)
						require.NoError(t, err)
					}
					return name + ".a", topic
				},
			}
		},
	}
}

func (u setup) scene(t *testing.T) *drivertest.Scene { return u.harness().Scene(t, drivertest.Plain) }

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, setup{}.harness())
}

func TestOtherStreamsAndDurables(t *testing.T) {
	t.Parallel()
	for name, u := range map[string]setup{
		"WorkQueue":         {stream: js.StreamConfig{Retention: js.WorkQueuePolicy}},
		"Interest":          {stream: js.StreamConfig{Retention: js.InterestPolicy}},
		"AdoptedExplicit":   {existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy, AckWait: time.Hour}},
		"AdoptedCumulative": {existing: &js.ConsumerConfig{AckPolicy: js.AckAllPolicy, AckWait: time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			drivertest.RunPositions(t, u.harness())
		})
	}
}
