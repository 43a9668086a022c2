package kafka

import (
	"bytes"
	"context"
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestFedByKcat(t *testing.T) {
	s := newScene(t, 1)
	kcat := exec.CommandContext(t.Context(), servers.Program(t, "kcat"),
		"-P", "-b", s.server.OpenAddr, "-t", s.Name, "-K:", "-Z", "-H", "content-type=text/plain")
	kcat.Stdin = strings.NewReader("a:first\na:\n")
	output, err := kcat.CombinedOutput()
	require.NoError(t, err, "%s", output)

	messages := s.Subscribe().Take(2)
	assert.Equal(t, []string{s.Name + "/0/0", s.Name + "/0/1"}, ids(messages))
	assert.Equal(t, "first", string(messages[0].Body))
	assert.Equal(t, "text/plain", messages[0].ContentType)
	assert.WithinDuration(t, time.Now(), messages[0].Time, time.Hour)
	assert.Equal(t, "a", string(messages[1].Key))
	assert.Nil(t, messages[1].Body, "a tombstone has a null body")
}

func TestPatternMatchesWholeNamesAndLaterTopics(t *testing.T) {
	s := newScene(t, 1)
	s.SubscribeTopic = object{"topicPattern": s.Name + `(\.[ab])?`, "startFrom": "latest", "metadataRefresh": "200ms"}
	add := func(topic string, first, end int) {
		createTopic(t, s.server, topic, 1, nil)
		s.produce(s.client, numbered(topic, 0, first, end))
	}
	s.sendTo(0, 100, 101)
	r := s.Subscribe()
	add(s.Name+".ax", 200, 201)
	add("x"+s.Name, 300, 301)
	add(s.Name+".a", 0, 3)
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)

	add(s.Name+".b", 3, 6)
	r = s.Subscribe()
	r.Expect(3, 6)
	r.ExpectLag(0)
}

func TestPatternWaitsForItsFirstTopic(t *testing.T) {
	s := newScene(t, 0)
	s.SubscribeTopic = object{"topicPattern": s.Name, "startFrom": "latest", "metadataRefresh": "200ms"}
	s.Subscribe().Close(drivers.Leaving)
	r := s.Subscribe()
	createTopic(t, s.server, s.Name, 1, nil)
	s.sendTo(0, 0, 3)
	r.Expect(0, 3)
}

func TestLatestIsStoredAndAddedPartitionsStartAtEarliest(t *testing.T) {
	s := newScene(t, 2)
	s.SubscribeTopic["startFrom"] = "latest"
	grow := func(to int) {
		_, err := s.admin.UpdatePartitions(t.Context(), to, s.Name)
		require.NoError(t, err)
		awaitLeaders(t, s.admin, s.Name, to)
		s.client.PurgeTopicsFromProducing(s.Name)
	}
	s.sendTo(0, 100, 104)
	r := s.Subscribe()
	assert.Equal(t, map[int32]int64{0: 4, 1: 0}, s.commits(t))

	grow(3)
	s.sendTo(2, 0, 3)
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)

	grow(4)
	s.sendTo(3, 3, 6)
	s.Subscribe().Expect(3, 6)
}

func TestMissingTopic(t *testing.T) {
	s := newScene(t, 0)
	w := s.Worker()
	_, err := w.TrySubscribe()
	requireCode(t, drivers.CodeInvalidTopic, err)
	require.ErrorContains(t, err, s.Name+" does not exist")

	createTopic(t, s.server, s.Name, 1, nil)
	s.SubscribeTopic["startFrom"] = "latest"
	r := w.Subscribe()
	s.sendTo(0, 0, 3)
	r.Ack(r.Expect(0, 3))
	s.expectCommits(map[int32]int64{0: 3})

	_, err = s.admin.DeleteTopic(t.Context(), s.Name)
	require.NoError(t, err)
	requireCode(t, drivers.CodeInvalidTopic, r.Failure())
	r.Abandon()

	createTopic(t, s.server, s.Name, 1, nil)
	s.Send(3, 5)
	w.Resubscribe().Expect(3, 5)
}

func TestTransactions(t *testing.T) {
	s := newScene(t, 1)
	writer := outsider(t, s.server, kgo.TransactionalID(s.Name))
	transact := func(first, end int, outcome kgo.TransactionEndTry) {
		require.NoError(t, writer.BeginTransaction())
		s.produce(writer, numbered(s.Name, 0, first, end))
		require.NoError(t, writer.EndTransaction(t.Context(), outcome))
	}
	transact(0, 2, kgo.TryCommit)
	transact(100, 103, kgo.TryAbort)
	transact(2, 4, kgo.TryCommit)
	transact(103, 105, kgo.TryAbort)

	w := s.Worker()
	r := w.Subscribe()
	messages := r.Expect(0, 4)
	ctx, stop := context.WithCancel(t.Context())
	extra := make(chan int)
	go func() {
		n, _ := r.Consumer.Receive(ctx, make([]message.Message, 1))
		extra <- n
	}()
	r.ExpectLag(0)
	r.Ack(messages[:3])
	s.expectCommits(map[int32]int64{0: 8})
	r.Ack(messages[3:])
	s.expectCommits(map[int32]int64{0: 13})
	stop()
	assert.Zero(t, <-extra, "an aborted record or a marker was delivered")
	assert.Empty(t, w.Gaps())
	r.Close(drivers.Leaving)

	require.NoError(t, w.Seek(drivers.Earliest))
	s.SubscribeTopic["isolationLevel"] = "read_uncommitted"
	assert.Equal(t, []string{"0", "1", "100", "101", "102", "2"}, drivertest.Bodies(s.Subscribe().Take(6)))
}

func TestRetentionGapIsReported(t *testing.T) {
	s := newScene(t, 1)
	deleteBelow := func(offset int64) {
		below := kadm.Offsets{}
		below.AddOffset(s.Name, 0, offset, -1)
		results, err := s.admin.DeleteRecords(t.Context(), below)
		require.NoError(t, err)
		require.NoError(t, results.Error())
	}
	s.Subscribe().Close(drivers.Leaving)
	s.sendTo(0, 0, 10)
	deleteBelow(7)
	w := s.Worker()
	r := w.Subscribe()
	r.Ack(r.Expect(7, 10))
	require.Len(t, w.Gaps(), 1)
	assert.EqualValues(t, 7, w.Gaps()[0].Count)
	assert.Contains(t, w.Gaps()[0].Cause, "offsets 0 to 6 of "+s.Name+"/0")

	// The client holds one fetch and then waits, so what follows stays unread.
	s.sendTo(0, 10, 11)
	s.Eventually(func(t *assert.CollectT) { assert.EqualValues(t, 1, r.Consumer.(*consumer).buffered()) })
	s.sendTo(0, 11, 20)
	deleteBelow(15)
	r.ExpectLag(5)
	r.Expect(10, 11)
	r.Expect(15, 20)
	require.Len(t, w.Gaps(), 2)
	assert.EqualValues(t, 4, w.Gaps()[1].Count)
}

// buffered counts the records that the client holds for the next poll.
func (c *consumer) buffered() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.source.BufferedFetchRecords()
}

func TestPartitionsTakeTurns(t *testing.T) {
	s := newScene(t, 4)
	for partition := range 4 {
		s.sendTo(partition, 0, 300)
	}
	r := s.Subscribe()
	// The first fetch is a sample of one partition.
	messages := r.Take(1200)
	mixed := 0
	for i := 1; i < len(messages); i++ {
		if messages[i].Receipt.Partition != messages[i-1].Receipt.Partition {
			mixed++
		}
	}
	assert.Greater(t, mixed, 500)
}

func TestCompressedBacklogStaysWithinTheBuffer(t *testing.T) {
	const count, size, buffer = 2400, 10 << 10, 2 << 20
	s := newScene(t, 2)
	writer := outsider(t, s.server, kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.ProducerBatchMaxBytes(128<<10), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	records := numbered(s.Name, 0, 0, count)
	for _, record := range records {
		record.Value = bytes.Repeat([]byte("x"), size)
	}
	s.produce(writer, records)

	w := s.Worker()
	w.Subscription.BufferBytes = buffer
	r := w.Subscribe()
	c, most := r.Consumer.(*consumer), int64(0)
	for range count {
		r.Take(1)
		held := c.buffered()
		c.mu.Lock()
		for _, p := range c.waiting {
			held += int64(len(p.queue))
		}
		c.mu.Unlock()
		most = max(most, held*size)
	}
	assert.Less(t, most, int64(2*buffer))
}

func TestBatchThatInflatesTooFarNamesTheRemedy(t *testing.T) {
	s := newScene(t, 1)
	s.SubscribeTopic["maxBatchBytes"] = "64KiB"
	s.produce(s.client, []*kgo.Record{{Topic: s.Name, Value: make([]byte, 500<<10)}})
	s.sendTo(0, 0, 1)
	w := s.Worker()
	r := w.Subscribe()
	require.ErrorContains(t, r.Failure(), "maxBatchBytes; raise that, or seek to "+s.Name+"/0/1")
	r.Abandon()
	require.NoError(t, w.Seek(drivers.Position(s.Name+"/0/1")))
	w.Subscribe().Expect(0, 1)
}

func TestBatchOfTinyRecordsCountsByItsMemory(t *testing.T) {
	for name, c := range map[string]struct{ records, headers int }{"records": {20_000, 0}, "headers": {1, 100_000}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.SubscribeTopic["maxBatchBytes"] = "1MiB"
			writer := outsider(t, s.server, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ManualFlushing(), kgo.MaxBufferedRecords(c.records))
			for _, record := range numbered(s.Name, 0, 0, c.records) {
				record.Headers = make([]kgo.RecordHeader, c.headers)
				writer.Produce(t.Context(), record, func(_ *kgo.Record, err error) { assert.NoError(t, err) })
			}
			require.NoError(t, writer.Flush(t.Context()))
			r := s.Subscribe()
			s.Do(func(ctx context.Context) {
				_, err := r.Consumer.Receive(ctx, make([]message.Message, 1))
				require.ErrorContains(t, err, "maxBatchBytes; raise that")
			})
			r.Abandon()
			s.SubscribeTopic["maxBatchBytes"] = "8MiB"
			s.Subscribe().Expect(0, c.records)
		})
	}
}

func TestBacklogOfACompactedTopicIsNotGuessed(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, servers.Kafka(t), 1, map[string]*string{"cleanup.policy": new("compact,delete")})
	send := func(first, end int) {
		records := numbered(s.Name, 0, first, end)
		for _, record := range records {
			record.Key = []byte("same")
		}
		s.produce(s.client, records)
	}
	send(0, 10)
	r := s.Subscribe()
	s.Eventually(func(t *assert.CollectT) {
		s.Do(func(ctx context.Context) {
			lag, err := r.Consumer.(drivers.Lagger).Lag(ctx)
			assert.ErrorIs(t, err, drivers.ErrLagUnknown, "the lag is given as %d", lag)
		})
	})
	r.Expect(0, 10)
	r.ExpectLag(0)

	send(10, 15)
	c := r.Consumer.(*consumer)
	c.mu.Lock()
	// A slow machine must not make the new records old.
	p := c.owned[partitionID{s.Name, 0}]
	p.caughtUp = p.caughtUp.Add(time.Hour)
	c.mu.Unlock()
	r.ExpectLag(5)
}

func TestSeekToOffsets(t *testing.T) {
	s := newScene(t, 3)
	s.SubscribeTopic["startFrom"] = "latest"
	for partition := range 3 {
		s.sendTo(partition, 0, 10)
	}
	w := s.Worker()
	require.NoError(t, w.Seek(drivers.Position(s.Name+"/0/4, "+s.Name+"/1/999")))
	assert.Equal(t, map[int32]int64{0: 4, 1: 10, 2: 10}, s.commits(t))
	position, err := w.Probe()
	require.NoError(t, err)
	assert.Contains(t, position, s.Name+"/0/4,"+s.Name+"/1/10")
	require.ErrorContains(t, w.Seek(drivers.Position(s.Name+"/0/0,"+s.Name+"/3/0")), "no partition 3")

	// A dead owner's member would keep the group from being empty.
	w.Subscribe().Expect(4, 10)
	w.Network.Kill()
	require.NoError(t, s.Worker().Seek(drivers.Position(s.Name+"/0/8")))
	s.Subscribe().Expect(8, 10)
}

func TestTimestampThatWrappedRoundIsLeftOut(t *testing.T) {
	const millis = 1769846400123
	timeOf := func(timestamp int64) time.Time {
		var msg message.Message
		// This is how the client reads a timestamp.
		fill(&msg, &kgo.Record{Timestamp: time.Unix(0, timestamp*1e6)}, new(partition))
		return msg.Time
	}
	assert.EqualValues(t, millis, timeOf(millis).UnixMilli())
	for day := range int64(1000) {
		assert.Zero(t, timeOf((millis+day*86_400_000)*1000))
	}
}

func TestAFetchOfManyBatchesStaysWithinMaxBatchBytes(t *testing.T) {
	const limit, size, count = 2 << 20, 512 << 10, 120
	s := newScene(t, 2)
	s.SubscribeTopic["maxBatchBytes"] = "2MiB"
	// Records that do not compress make the fetches large, and those that follow shrink to nothing.
	writer := outsider(t, s.server, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for partition := range 2 {
		records := numbered(s.Name, partition, 0, 1+count/2)
		for _, record := range records {
			record.Value = make([]byte, size)
		}
		_, _ = rand.Read(records[0].Value)
		s.produce(writer, records)
	}
	r := s.Subscribe()
	c, most, next := r.Consumer.(*consumer), int64(0), map[int32]int64{}
	for range count + 2 {
		at := r.Take(1)[0].Position
		require.Equal(t, next[at.Partition], at.Offset)
		next[at.Partition]++
		held := c.buffered()
		c.mu.Lock()
		for _, p := range c.waiting {
			held += int64(len(p.queue))
		}
		c.mu.Unlock()
		most = max(most, held*size)
	}
	assert.LessOrEqual(t, most, int64(3*limit))
}
