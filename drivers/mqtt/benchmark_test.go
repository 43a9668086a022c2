package mqtt

import (
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// backlog queues b.N messages of 1 KiB for a subscriber that is away.
func backlog(b *testing.B, factory drivers.Factory) (drivers.Config, drivers.Subscription) {
	server, topic := servers.Mosquitto(b), servers.Name("bench")
	connection := object{"urls": []string{server.URLWithCredentials()}}
	config, target := factory.NewConfig(), factory.NewTarget()
	require.NoError(b, drivertest.Decode(object{"brokerConnection": connection, "subscribeTopic": object{"topics": []string{topic}}}, config))
	require.NoError(b, drivertest.Decode(connection, target))
	sub := drivers.Subscription{Env: drivers.Env{Dial: new(net.Dialer).DialContext}, Subscriber: topic, Replicas: 1, Window: 1024, BufferBytes: 8 << 20, Notes: new(drivertest.Notes)}
	consumer, err := config.Subscribe(b.Context(), sub)
	require.NoError(b, err)
	require.NoError(b, consumer.Close(b.Context(), drivers.Leaving))

	publisher, err := target.Connect(b.Context(), sub.Env)
	require.NoError(b, err)
	defer publisher.Close()
	errs := make([]error, b.N)
	publisher.Publish(b.Context(), slices.Repeat([]drivers.Outgoing{{Message: message.Message{Topic: topic, Body: make([]byte, 1024)}}}, b.N), errs)
	require.NoError(b, errors.Join(errs...))
	b.ReportAllocs()
	b.ResetTimer()
	return config, sub
}

func BenchmarkDrain(b *testing.B) {
	for _, factory := range []drivers.Factory{Factory3, Factory5} {
		b.Run(factory.ID, func(b *testing.B) {
			config, sub := backlog(b, factory)
			consumer, err := config.Subscribe(b.Context(), sub)
			require.NoError(b, err)
			into := make([]message.Message, 256)
			for left := b.N; left > 0; {
				n, err := consumer.Receive(b.Context(), into)
				require.NoError(b, err)
				require.NoError(b, consumer.Settle(b.Context(), drivers.Acks{Prefix: []message.Receipt{into[n-1].Receipt}}))
				left -= n
			}
			require.NoError(b, consumer.Close(b.Context(), drivers.Leaving))
		})
	}
	b.Run("bare Paho client", func(b *testing.B) {
		_, sub := backlog(b, Factory5)
		conn, err := sub.Dial(b.Context(), "tcp", servers.Mosquitto(b).Addr)
		require.NoError(b, err)
		left, done := b.N, make(chan struct{})
		client := paho.NewClient(paho.ClientConfig{Conn: conn, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
			func(paho.PublishReceived) (bool, error) {
				if left--; left == 0 {
					close(done)
				}
				return true, nil
			},
		}})
		_, err = client.Connect(b.Context(), &paho.Connect{
			ClientID: sub.ReplicaName(), KeepAlive: 30, Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(1024))},
			UsernameFlag: true, Username: servers.Username, PasswordFlag: true, Password: []byte(servers.Password),
		})
		require.NoError(b, err)
		<-done
		require.NoError(b, client.Disconnect(&paho.Disconnect{}))
	})
}
