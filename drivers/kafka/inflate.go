package kafka

import (
	"encoding/binary"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordBytes = int(unsafe.Sizeof(kgo.Record{})) + 8
	headerBytes = int(unsafe.Sizeof(kgo.RecordHeader{}))
	// On the wire a record has at least 7 bytes, and a header 2.
	leastRecordBytes, leastHeaderBytes = 7, 2
	// mostGrowth bounds the memory that one byte of a batch can take.
	mostGrowth = 2 + max(recordBytes/leastRecordBytes, headerBytes/leastHeaderBytes)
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

// Decompress implements kgo.Decompressor.
func (i *inflater) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	records, err := i.codecs.Decompress(compressed, codec)
	if err == nil && len(records) > i.limit/mostGrowth && memoryOf(records) > i.limit {
		return nil, kgo.ErrMaxDecompress
	}
	return records, err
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
