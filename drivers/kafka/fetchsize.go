package kafka

import (
	"log/slog"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
)

const (
	// firstFetch asks for a sample, as nothing is known of the records yet. A
	// broker always sends one whole batch, however large.
	firstFetch = 1
	// firstShare lasts until a partition has been read from: a fetch session
	// tells the broker a partition's limit only along with a new offset.
	firstShare = 256 << 10
	// largestFetch is past the size at which larger fetches gain anything.
	largestFetch = 8 << 20

	batchHeaderBytes = 61
)

// fetchSizer keeps fetched records within a number of bytes. Kafka's limits
// count compressed bytes, and those can grow a thousandfold, so it sets them by
// how much the latest batches grew.
type fetchSizer struct {
	bufferBytes func() int
	log         *slog.Logger
	fail        func(error)

	mu                  sync.Mutex
	clients             []*kgo.Client
	brokers, partitions int
	// These fade with each batch.
	wire, memory, largestBatch float64
}

func (s *fetchSizer) setBrokers(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokers = count
}

func (s *fetchSizer) setPartitions(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions = count
}

// OnNewClient implements kgo.HookNewClient.
func (s *fetchSizer) OnNewClient(client *kgo.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, client)
	client.UpdateFetchMaxBytes(firstFetch, firstShare)
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	defer drivers.Recover(s.log, s.fail)
	s.mu.Lock()
	defer s.mu.Unlock()
	total, perPartition := s.observe(batch)
	for _, client := range s.clients {
		client.UpdateFetchMaxBytes(total, perPartition)
	}
}

func (s *fetchSizer) observe(batch kgo.FetchBatchMetrics) (total, perPartition int32) {
	const fade = 0.98
	wire := float64(batch.CompressedBytes + batchHeaderBytes)
	s.wire = s.wire*fade + wire
	s.memory = s.memory*fade + max(wire, float64(batch.UncompressedBytes+batch.NumRecords*recordBytes))
	s.largestBatch = max(s.largestBatch*fade, wire)

	// Of each broker, one fetch is in the queues and the next in the client.
	brokers := float64(max(min(s.brokers, s.partitions), 1))
	limit := min(max(float64(s.bufferBytes())/(2*brokers)*s.wire/s.memory, 1), largestFetch)
	// An equal share puts every partition into every fetch, if a batch fits it.
	share := limit * brokers / float64(max(s.partitions, 1))
	// The broker cuts a batch off at the limit, and that piece is sent in vain.
	batches := max(math.Floor(share/s.largestBatch), 1)
	return int32(limit), int32(min((batches+0.05)*s.largestBatch, limit))
}
