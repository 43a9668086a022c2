package kafka

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestAdoptedGroup(t *testing.T) {
	s := newScene(t, 2)
	s.group = "legacy." + s.Name
	s.SubscribeTopic["group"], s.SubscribeTopic["startFrom"] = s.group, "latest"
	s.sendTo(0, 0, 10)
	s.sendTo(1, 0, 10)
	offsets := kadm.Offsets{}
	offsets.AddOffset(s.Name, 0, 6, -1)
	offsets.AddOffset(s.Name, 1, 6, -1)
	require.NoError(t, s.admin.CommitAllOffsets(t.Context(), s.group, offsets))

	// The consumer that is being replaced knows only an eager protocol.
	legacy := outsider(t, s.server, kgo.ConsumerGroup(s.group), kgo.ConsumeTopics(s.Name), kgo.Balancers(kgo.RangeBalancer()),
		kgo.DisableAutoCommit(), kgo.HeartbeatInterval(200*time.Millisecond))
	require.NoError(t, legacy.PollRecords(t.Context(), 1).Err())
	e := startEngine(s, 0, 1)
	e.expectPartitions(1)
	require.ErrorContains(t, s.Worker().Seek(drivers.Earliest), "other consumers are in the group")
	assert.Len(t, s.members(t), 2, "a seek that is refused removes nobody")

	e.stop(drivers.Leaving)
	legacy.Close()
	e = startEngine(s, 0, 1)
	e.expectPartitions(2)
	e.finishAll()
	s.expectCommits(map[int32]int64{0: 10, 1: 10})
	assert.NotContains(t, e.finishedIDs(), s.Name+"/0/5")
	e.stop(drivers.Moving)

	require.NoError(t, s.Worker().Forget())
	assert.Empty(t, s.members(t))
	assert.Equal(t, map[int32]int64{0: 10, 1: 10}, s.commits(t), "the group is not ours to delete")
}

func TestRemovedGroup(t *testing.T) {
	s := newScene(t, 1)
	w := s.Worker()
	r := w.Subscribe()
	s.sendTo(0, 0, 3)
	r.Expect(0, 3)
	require.NoError(t, s.Worker().Forget())
	requireCode(t, codeConnection, r.Failure())
	r.Abandon()
	w.Subscribe().Expect(0, 3)
}

func TestMovingKeepsTheMemberAndLeavingRemovesIt(t *testing.T) {
	s := newScene(t, 1)
	s.Subscribe().Close(drivers.Moving)
	assert.Len(t, s.members(t), 1)
	s.Subscribe().Close(drivers.Leaving)
	assert.Empty(t, s.members(t))
}

func TestThawedOwnerNeitherCommitsNorFences(t *testing.T) {
	s := newScene(t, 1)
	s.sendTo(0, 0, 10)
	old := s.Worker()
	frozen := old.Subscribe()
	held := frozen.Expect(0, 10)
	old.Network.Freeze()
	heir := s.Subscribe()
	heir.Ack(heir.Expect(0, 10)[:2])
	s.expectCommits(map[int32]int64{0: 2})
	members := s.members(t)

	frozen.Ack(held)
	old.Network.Thaw()
	require.ErrorIs(t, frozen.Failure(), drivers.ErrTakenOver)
	frozen.Close(drivers.Leaving)

	assert.Equal(t, map[int32]int64{0: 2}, s.commits(t))
	assert.Equal(t, members, s.members(t))
	s.sendTo(0, 10, 11)
	heir.Expect(10, 11)
}

func TestEditedTopicsReachAStaticMember(t *testing.T) {
	s := newScene(t, 2)
	other := s.Name + "-other"
	createTopic(t, s.server, other, 1, nil)
	s.produce(s.client, numbered(other, 0, 0, 3))
	s.sendTo(0, 0, 2*drained)
	s.sendTo(1, 0, 2*drained)
	startEngine(s, 0, 2)
	// The second is not the group's leader, whose return the client mends itself.
	second := startEngine(s, 1, 2)
	second.expectPartitions(1)
	second.stop(drivers.Moving)
	s.SubscribeTopic["topics"] = []string{s.Name, other}
	startEngine(s, 1, 2).expect(3, func(messages []message.Message) int {
		if messages[0].Topic != other {
			return 0
		}
		return len(messages)
	})
}

func TestReplicasComeAndGoWithUnfinishedMessages(t *testing.T) {
	const partitions, each = 4, 20
	s := newScene(t, partitions)
	s.SubscribeTopic["commitInterval"] = "1m" // so only a hand-over or Close commits
	var sent []string
	for partition := range partitions {
		s.sendTo(partition, 0, each)
		for offset := range each {
			sent = append(sent, fmt.Sprintf("%s/%d/%d", s.Name, partition, offset))
		}
	}
	first := startEngine(s, 0, 2)
	first.expectHeld(partitions * each)

	// A drain finishes five messages of each partition that moves.
	second := startEngine(s, 1, 2)
	second.expectHeld(2 * (each - drained))
	first.expectHeld(2 * each)
	assert.Len(t, first.finishedIDs(), 2*drained)

	second.stop(drivers.Leaving)
	first.expectHeld(partitions*each - 2*drained)
	first.finishAll()
	first.ExpectLag(0)
	first.stop(drivers.Leaving)
	assert.ElementsMatch(t, sent, first.finishedIDs())
	assert.Equal(t, map[int32]int64{0: each, 1: each, 2: each, 3: each}, s.commits(t))
}

func TestDeadReplicaThatWasScaledAwayIsRemoved(t *testing.T) {
	s := newScene(t, 2)
	s.SubscribeTopic["sessionTimeout"] = "20m"
	s.sendTo(0, 0, 2*drained)
	s.sendTo(1, 0, 2*drained)
	first := startEngine(s, 0, 2)
	second := startEngine(s, 1, 2)
	second.expectPartitions(1)
	second.stop(drivers.Moving)
	first.stop(drivers.Moving)
	startEngine(s, 0, 1).expectPartitions(2)
}

func TestOwnerKilledWhileHandingOver(t *testing.T) {
	s := newScene(t, 2)
	s.sendTo(0, 0, 1)
	s.sendTo(1, 0, 1)
	// The first to join leads the group; the one that dies must be a follower.
	leader := startEngine(s, 0, 3)
	leader.expectPartitions(2)
	other := s.Name + "-other"
	createTopic(t, s.server, other, 2, nil)
	s.produce(s.client, append(numbered(other, 0, 0, 1), numbered(other, 1, 0, 1)...))
	s.SubscribeTopic["topics"] = []string{other}

	dying := s.replica(1, 3)
	handingOver := make(chan struct{})
	dying.Subscription.Events = onRevoke(sync.OnceFunc(func() {
		dying.Network.Kill()
		close(handingOver)
	}))
	dying.Subscribe().Take(2)
	newcomer := startEngine(s, 2, 3)
	<-handingOver
	heir := startEngine(s, 1, 3)
	newcomer.expectPartitions(1)
	heir.expectPartitions(1)
}

type onRevoke func()

func (onRevoke) Assign(int32, string)   {}
func (f onRevoke) Revoke([]int32, bool) { f() }
func (onRevoke) Gap(int64, string)      {}

func TestSoleReplicaReadsDuringTheInitialRebalanceDelay(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, servers.NewKafka(t, "group.initial.rebalance.delay.ms=5000"), 1, nil)
	s.sendTo(0, 0, 10)
	for round := range 2 {
		r := s.Subscribe()
		r.Ack(r.Expect(10*round, 10*round+5))
		joined := r.Consumer.(*consumer).joined
		require.False(t, joined.isOpen(), "reading waited for the group")
		if round == 0 {
			// The member goes on where the head start ended.
			<-joined.done
			s.sendTo(0, 10, 20)
			r.Ack(r.Expect(5, 20)[:5])
		}
		r.Close(drivers.Leaving)
	}
	assert.Equal(t, map[int32]int64{0: 15}, s.commits(t))
	assert.Empty(t, s.members(t))
}
