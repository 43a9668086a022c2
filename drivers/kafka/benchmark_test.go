package kafka

import (
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// BenchmarkBacklog reads a backlog of 1 KiB records, through the driver and
// with the client alone. An operation is the whole backlog, joining included.
func BenchmarkBacklog(b *testing.B) {
	const count = 200_000
	server, topic := servers.Kafka(b), servers.Name("backlog")
	createTopic(b, server, topic, 4, nil)
	records, body := make([]*kgo.Record, count), make([]byte, 1<<10)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: body}
	}
	writer := outsider(b, server, kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(b, writer.ProduceSync(b.Context(), records...).FirstErr())
	measure := func(name string, read func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read(b)
			}
			b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "messages/s")
		})
	}

	measure("bare", func(b *testing.B) {
		client := outsider(b, server, kgo.ConsumerGroup(servers.Name("bare")), kgo.ConsumeTopics(topic))
		defer client.Close()
		for seen := 0; seen < count; {
			fetches := client.PollFetches(b.Context())
			require.NoError(b, fetches.Err())
			seen += fetches.NumRecords()
		}
	})
	measure("driver", func(b *testing.B) {
		c := new(config)
		require.NoError(b, drivertest.Decode(object{
			"brokerConnection": object{"urls": []string{server.OpenURL}}, "subscribeTopic": object{"topics": []string{topic}},
		}, c))
		consumer, err := c.Subscribe(b.Context(), drivers.Subscription{
			Env:        drivers.Env{Dial: new(net.Dialer).DialContext, Log: slog.Default()},
			Subscriber: servers.Name("driver"), Replicas: 1, BufferBytes: 16 << 20, Events: onRevoke(func() {}), Notes: new(drivertest.Notes),
		})
		require.NoError(b, err)
		into, finished := make([]message.Message, 256), make([]message.Receipt, 256)
		for seen := 0; seen < count; {
			n, err := consumer.Receive(b.Context(), into)
			require.NoError(b, err)
			for i := range n {
				finished[i] = into[i].Receipt
			}
			require.NoError(b, consumer.Settle(b.Context(), drivers.Acks{Prefix: finished[:n]}))
			seen += n
		}
		require.NoError(b, consumer.Close(b.Context(), drivers.Leaving))
	})
}
