package redis

import (
	"net"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// backlog fills a stream with b.N entries of 1 KiB.
func backlog(b *testing.B) (client *redis.Client, stream string) {
	server, stream := servers.Redis(b), servers.Name("bench")
	client = redis.NewClient(&redis.Options{Addr: server.Addr, Username: server.Username, Password: server.Password, ReadTimeout: -1})
	b.Cleanup(func() { _ = client.Close() })
	pipeline, body := client.Pipeline(), make([]byte, 1024)
	for range b.N {
		pipeline.Do(b.Context(), "xadd", stream, "*", "body", body)
	}
	_, err := pipeline.Exec(b.Context())
	require.NoError(b, err)
	b.ReportAllocs()
	b.ResetTimer()
	return client, stream
}

func BenchmarkDrain(b *testing.B) {
	b.Run(Streams.ID, func(b *testing.B) {
		_, stream := backlog(b)
		config := Streams.NewConfig()
		require.NoError(b, drivertest.Decode(object{
			"brokerConnection": object{"urls": []string{servers.Redis(b).URLWithCredentials()}},
			"subscribeTopic":   object{"streams": []string{stream}},
		}, config))
		consumer, err := config.Subscribe(b.Context(), drivers.Subscription{
			Env: drivers.Env{Dial: new(net.Dialer).DialContext}, Subscriber: stream, Replicas: 1, Window: 1024, BufferBytes: 8 << 20,
			Notes: new(drivertest.Notes),
		})
		require.NoError(b, err)
		into, acks := make([]message.Message, 1024), drivers.Acks{}
		for left := b.N; left > 0; left -= len(acks.Prefix) {
			n, err := consumer.Receive(b.Context(), into)
			require.NoError(b, err)
			acks.Prefix = acks.Prefix[:0]
			for i := range n {
				acks.Prefix = append(acks.Prefix, into[i].Receipt)
			}
			require.NoError(b, consumer.Settle(b.Context(), acks))
		}
		require.NoError(b, consumer.Close(b.Context(), drivers.Leaving))
	})
	b.Run("bare go-redis client", func(b *testing.B) {
		client, stream := backlog(b)
		require.NoError(b, client.XGroupCreate(b.Context(), stream, "g", "0").Err())
		var ids []string
		for left := b.N; left > 0; left -= len(ids) {
			read, err := client.XReadGroup(b.Context(), &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{stream, ">"}, Count: 1024}).Result()
			require.NoError(b, err)
			ids = ids[:0]
			for _, entry := range read[0].Messages {
				ids = append(ids, entry.ID)
			}
			require.NoError(b, client.XAck(b.Context(), stream, "g", ids...).Err())
		}
	})
}
