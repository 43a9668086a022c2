package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

type target struct {
	connection
	Producer producer `json:"producer" doc:"How records are written."`
}

type producer struct {
	Acks         string           `json:"acks" default:"all" enum:"all,1,0" doc:"Who confirms a record: all replicas in sync, the leader, or nobody. Only all cannot lose one."`
	Linger       setting.Duration `json:"linger" max:"1m" doc:"How long a batch waits for more records. Batches grow under load even without."`
	BatchSize    setting.ByteSize `json:"batchSize" default:"1000000" min:"0" max:"64MiB" doc:"Most bytes in a batch, before compression. A larger record is sent alone."`
	BufferMemory setting.ByteSize `json:"bufferMemory" default:"32MiB" min:"1KiB" max:"1GiB" doc:"Most bytes of batched records that await confirmation."`
	Compression  string           `json:"compression" default:"none" enum:"none,gzip,snappy,lz4,zstd" doc:"How batches are compressed."`
}

const (
	// smallestBatch is the least that the client takes.
	smallestBatch = 512
	// largestRecord leaves the real limit to the topic's max.message.bytes.
	largestRecord = 64 << 20
)

func (p producer) options() []kgo.Opt {
	codec := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[p.Compression]
	options := []kgo.Opt{
		kgo.ProducerBatchCompression(codec),
		kgo.RecordPartitioner(partitioner{}),
		// As with the Java producer, the broker decides whether topics are created.
		kgo.AllowAutoTopicCreation(),
	}
	switch p.Acks {
	case "0":
		return append(options, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	case "1":
		return append(options, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	}
	// Otherwise the client retries for ever what it has once sent.
	return append(options, kgo.AllowIdempotentProduceCancellation())
}

// Connect implements drivers.Target.
func (t *target) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	shared, batchSize := t.Producer.options(), max(int(t.Producer.BatchSize), smallestBatch)
	reached, batching, err := t.connect(ctx, env, append(slices.Clip(shared),
		kgo.ProducerLinger(t.Producer.Linger.Std()),
		kgo.ProducerBatchMaxBytes(int32(batchSize)),
		kgo.MaxBufferedBytes(int(t.Producer.BufferMemory)))...)
	if err != nil {
		return nil, err
	}
	single, err := reached.client(append(shared, kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(largestRecord))...)
	if err != nil {
		batching.Close()
		return nil, err
	}
	return &publisher{
		batching: batching, batchable: min(batchSize, int(t.Producer.BufferMemory)),
		single: single, alone: make(chan struct{}, 1),
	}, nil
}
