package kafka

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

// fakeScene is for answers that a real broker cannot be made to give on cue.
func fakeScene(t *testing.T) (*drivertest.Scene, *kfake.Cluster) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	h := drivertest.Harness{Factory: Factory, Broker: func(*testing.T, drivertest.Need) drivertest.Broker {
		return drivertest.Broker{
			Connection: object{"urls": []string{"kafka://" + fake.ListenAddrs()[0]}},
			Topic:      func(*testing.T, string) (string, object) { return "t", object{"topics": []string{"t"}} },
		}
	}}
	return h.Scene(t, drivertest.Plain), fake
}

// refuseCommits answers the next commits with an error, and counts down.
func refuseCommits(fake *kfake.Cluster, refusal *kerr.Error, times int32) *atomic.Int32 {
	left := new(atomic.Int32)
	left.Store(times)
	fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if fake.KeepControl(); left.Add(-1) == 0 {
			fake.DropControl()
		}
		topic := request.(*kmsg.OffsetCommitRequest).Topics[0]
		response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID,
			Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: refusal.Code}},
		}}
		return response, nil, true
	})
	return left
}

func TestCloseCommitsThroughARebalance(t *testing.T) {
	s, fake := fakeScene(t)
	s.Send(0, 10)
	r := s.Subscribe()
	left := refuseCommits(fake, kerr.RebalanceInProgress, 3)
	r.Ack(r.Expect(0, 6))
	r.Close(drivers.Leaving)
	assert.Zero(t, left.Load())
	s.Subscribe().Expect(6, 10)
}

func TestRefusedCommitEndsTheSubscription(t *testing.T) {
	s, fake := fakeScene(t)
	s.Send(0, 1)
	r := s.Subscribe()
	refuseCommits(fake, kerr.GroupAuthorizationFailed, 1)
	r.Ack(r.Expect(0, 1))
	err := r.Failure()
	requireCode(t, drivers.CodeInvalidTopic, err)
	assert.ErrorIs(t, err, kerr.GroupAuthorizationFailed)
}

func TestCoordinatorMoves(t *testing.T) {
	s, fake := fakeScene(t)
	r := s.Subscribe()
	for round := range 3 {
		fake.RehashCoordinators()
		s.Send(10*round, 10*round+10)
		r.Ack(r.Expect(10*round, 10*round+10))
	}
	r.Close(drivers.Leaving)
	s.Send(30, 31)
	s.Subscribe().Expect(30, 31)
}

// Until it has a record of its own, kfake's new leader denies knowing the former
// epoch, as a real one does after an unclean election.
func TestLeaderThatLostRecordsIsAGap(t *testing.T) {
	s, fake := fakeScene(t)
	s.Send(0, 5)
	w := s.Worker()
	r := w.Subscribe()
	r.Expect(0, 5)
	require.NoError(t, fake.MoveTopicPartition("t", 0, (fake.LeaderFor("t", 0)+1)%3))
	r.Expect(0, 5)
	require.Len(t, w.Gaps(), 1)
	assert.Contains(t, w.Gaps()[0].Cause, "lost records")
}
