package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func (s *scene) publishWith(settings object, messages ...drivers.Outgoing) []error {
	w := s.Worker()
	w.Connection["producer"] = settings
	publisher, err := w.Connect()
	require.NoError(s.T, err)
	for i := range messages {
		if messages[i].Topic == "" {
			messages[i].Topic = s.Name
		}
	}
	errs := make([]error, len(messages))
	s.Do(func(ctx context.Context) { publisher.Publish(ctx, messages, errs) })
	require.NoError(s.T, publisher.Close())
	return errs
}

func withBody(body []byte) drivers.Outgoing {
	return drivers.Outgoing{Message: message.Message{Body: body}}
}

func TestCompressionsAndAcks(t *testing.T) {
	s := newScene(t, 1)
	r, stored := s.Subscribe(), outsider(t, s.server, kgo.ConsumeTopics(s.Name))
	// In the order of the protocol's numbers for them.
	for codec, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		body := bytes.Repeat([]byte(name), 1000)
		settings := object{"compression": name, "acks": []string{"all", "1", "0"}[codec%3], "linger": "1ms"}
		require.NoError(t, errors.Join(s.publishWith(settings, withBody(body))...))
		assert.Equal(t, body, r.Take(1)[0].Body)
		attributes := stored.PollRecords(t.Context(), 1).Records()[0]
		assert.EqualValues(t, codec, attributes.Attrs.CompressionType(), name)
		assert.Equal(t, codec%3 == 0, attributes.ProducerID >= 0, "only acks all is idempotent")
	}
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	s := newScene(t, 7)
	var lines strings.Builder
	var messages []drivers.Outgoing
	for i := range 40 {
		fmt.Fprintf(&lines, "key-%d:kcat\n", i)
		messages = append(messages, drivers.Outgoing{Message: message.Message{Key: fmt.Appendf(nil, "key-%d", i)}})
	}
	require.NoError(t, errors.Join(s.publishWith(nil, messages...)...))
	// murmur2 is librdkafka's copy of the Java client's partitioner.
	kcat := exec.CommandContext(t.Context(), servers.Program(t, "kcat"), "-P", "-b", s.server.OpenAddr, "-t", s.Name, "-K:", "-X", "partitioner=murmur2")
	kcat.Stdin = strings.NewReader(lines.String())
	output, err := kcat.CombinedOutput()
	require.NoError(t, err, "%s", output)

	places := map[string]bool{}
	for _, msg := range s.Subscribe().Take(80) {
		places[fmt.Sprint(string(msg.Key), " in ", msg.Receipt.Partition)] = true
	}
	assert.Len(t, places, 40)
}

func TestPartitionTimeAndContentType(t *testing.T) {
	s := newScene(t, 3)
	at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	chosen := drivers.Outgoing{Message: message.Message{Key: []byte("k"), Time: at, ContentType: "text/csv"}, Partition: new(int32(1))}
	require.NoError(t, errors.Join(s.publishWith(nil, chosen)...))
	r := s.Subscribe()
	got := r.Take(1)[0]
	assert.Equal(t, s.Name+"/1/0", got.ID)
	assert.True(t, at.Equal(got.Time))
	assert.Equal(t, "text/csv", got.ContentType)

	require.NoError(t, errors.Join(s.publishWith(nil, make([]drivers.Outgoing, 3)...)...))
	assert.ElementsMatch(t, []string{s.Name + "/0/0", s.Name + "/1/1", s.Name + "/2/0"}, ids(r.Take(3)))
}

func TestOnlyCulpritsAreRefused(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, servers.Kafka(t), 1, map[string]*string{"max.message.bytes": new("50000")})
	number := func(n int) drivers.Outgoing { return withBody(fmt.Append(nil, n)) }
	errs := s.publishWith(object{"linger": "50ms"},
		number(0), withBody(make([]byte, 60_000)),
		number(1), withBody(make([]byte, 2<<20)),
		number(2), drivers.Outgoing{Partition: new(int32(1))},
		number(3), drivers.Outgoing{Partition: new(int32(-1))},
		number(4), drivers.Outgoing{Message: message.Message{Topic: "no spaces"}},
		number(5))
	for i, err := range errs {
		if i%2 == 0 {
			assert.NoError(t, err, i)
		} else {
			assert.ErrorIs(t, err, drivers.ErrRefused, i)
		}
	}
	s.Subscribe().Expect(0, 6)
}

func TestResendingARefusedBatchStopsAtATemporaryFailure(t *testing.T) {
	s, fake := fakeScene(t)
	// The batch is refused, and so is its first record alone. The second meets a
	// failure that may pass, and the broker would take whatever came next.
	for _, answer := range []*kerr.Error{kerr.InvalidRecord, kerr.InvalidRecord, kerr.TopicAuthorizationFailed} {
		fake.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
			topic := request.(*kmsg.ProduceRequest).Topics[0]
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.Topics = []kmsg.ProduceResponseTopic{{
				Topic: topic.Topic, TopicID: topic.TopicID,
				Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: answer.Code}},
			}}
			return response, nil, true
		})
	}
	messages := []drivers.Outgoing{withBody([]byte("culprit")), withBody([]byte("0")), withBody([]byte("1")), withBody([]byte("2"))}
	for i := range messages {
		messages[i].Topic = "t"
	}
	publishing := &scene{Scene: s}
	errs := publishing.publishWith(object{"linger": "500ms"}, messages...)
	assert.ErrorIs(t, errs[0], drivers.ErrRefused)
	for _, err := range errs[1:] {
		assert.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
		assert.NotErrorIs(t, err, drivers.ErrRefused)
	}
	require.NoError(t, errors.Join(publishing.publishWith(nil, messages[1:]...)...))
	s.Subscribe().Expect(0, 3)
}

func TestRecordLargerThanABatchKeepsItsPlace(t *testing.T) {
	s := newScene(t, 1)
	large := strings.Repeat("x", 100_000)
	errs := s.publishWith(object{"batchSize": 16384, "bufferMemory": "32KiB"}, withBody([]byte("a")), withBody([]byte(large)), withBody([]byte("b")))
	require.NoError(t, errors.Join(errs...))
	assert.Equal(t, []string{"a", large, "b"}, drivertest.Bodies(s.Subscribe().Take(3)))
}

func TestMissingTopicIsNoFaultOfTheMessage(t *testing.T) {
	s := newScene(t, 0)
	err := s.publishWith(nil, withBody(nil))[0]
	requireCode(t, drivers.CodeInvalidTopic, err)
	assert.NotErrorIs(t, err, drivers.ErrRefused)
}
