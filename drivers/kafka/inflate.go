package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordBytes = int(unsafe.Sizeof(kgo.Record{})) + 8
	headerBytes = int(unsafe.Sizeof(kgo.RecordHeader{}))
)

// inflater holds a compressed batch to a number of bytes of memory. The client
// bounds only what a batch decompresses to, and then takes over twenty times that
// for tiny records.
type inflater struct {
	codecs kgo.Decompressor
	limit  int
}

func newInflater(limit int) (*inflater, error) {
	// Only a client gives out codecs with a bound. This one never connects.
	lender, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(limit))
	if err != nil {
		return nil, err
	}
	defer lender.Close()
	return &inflater{lender.OptValue(kgo.WithDecompressor).(kgo.Decompressor), limit}, nil
}

func (i *inflater) inflate(compressed []byte, codec kgo.CompressionCodecType) (records []byte, memory int, err error) {
	if records, err = i.codecs.Decompress(compressed, codec); err != nil {
		return nil, 0, err
	}
	if memory = memoryOf(records); memory > i.limit {
		return nil, 0, kgo.ErrMaxDecompress
	}
	return records, memory, nil
}

// errFetchFull ends a partition's part of a fetch. The client keeps the batches
// before it, and asks for the rest again.
var errFetchFull = errors.New("the batches that were fetched fill subscribeTopic.maxBatchBytes")

// fetchBound holds all batches that wait to be polled to the inflater's limit.
// Fetches are sized by how well earlier batches compressed, which later ones may outdo by far.
type fetchBound struct {
	*inflater
	unpolled atomic.Int64
}

// Decompress implements kgo.Decompressor.
func (b *fetchBound) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.unpolled.Load() > int64(b.limit) {
		return nil, errFetchFull
	}
	records, memory, err := b.inflate(compressed, codec)
	if b.unpolled.Add(int64(memory)) > int64(b.limit) && err == nil {
		return nil, errFetchFull
	}
	return records, err
}

// poll is the client's PollFetches, and makes room for further batches.
func (b *fetchBound) poll(ctx context.Context, client *kgo.Client) kgo.Fetches {
	fetches := client.PollFetches(ctx)
	if len(fetches) > 0 && ctx.Err() == nil {
		b.unpolled.Store(0)
	}
	return fetches
}

// memoryOf is what the client holds once it has parsed a batch's records. It
// stops at what is no record, such as a message in the format before Kafka 0.11.
func memoryOf(records []byte) int {
	total := len(records)
	for {
		length, used := binary.Varint(records)
		if used <= 0 || length <= 0 || length > int64(len(records)-used) {
			return total
		}
		record := kbin.Reader{Src: records[used : used+int(length)]}
		record.Int8()        // attributes
		record.Varlong()     // timestamp
		record.Varint()      // offset
		record.VarintBytes() // key
		record.VarintBytes() // value
		total += recordBytes + headerBytes*max(int(record.VarintArrayLen()), 0)
		records = records[used+int(length):]
	}
}
