package kafka

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func (s *scene) makeTopicAgain() {
	_, err := s.admin.DeleteTopic(s.T.Context(), s.Name)
	require.NoError(s.T, err)
	s.Eventually(func(t *assert.CollectT) { assert.Empty(t, s.commits(t)) })
	createTopic(s.T, s.server, s.Name, 1, nil)
	s.client.PurgeTopicsFromClient(s.Name)
}

func TestTopicMadeAgainHasNewIDs(t *testing.T) {
	s := newScene(t, 1)
	s.SubscribeTopic["startFrom"] = "latest"
	r := s.Subscribe()
	s.sendTo(0, 0, 1)
	seen := ids(r.Expect(0, 1))
	assert.Equal(t, []string{s.Name + "/0/0"}, seen, "the first topic of a name has the ids that earlier releases gave")
	for round := 1; round < 3; round++ {
		r.Close(drivers.Leaving)
		s.makeTopicAgain()
		s.sendTo(0, round, round+1)
		w := s.Worker()
		r = w.Subscribe()
		id := r.Expect(round, round+1)[0].ID
		assert.NotContains(t, seen, id)
		seen = append(seen, id)
		require.Len(t, w.Gaps(), 1)
		assert.Contains(t, w.Gaps()[0].Cause, "made again")

		r.Close(drivers.Moving)
		require.NoError(t, w.Seek(drivers.Position(id)))
		r = w.Subscribe()
		assert.Equal(t, id, r.Expect(round, round+1)[0].ID)
		assert.Len(t, w.Gaps(), 1, "a gap is counted once")
	}
	r.Close(drivers.Leaving)
	assert.Equal(t, seen[2], s.OtherFleet().Subscribe().Expect(2, 3)[0].ID, "a fleet restored from an export gives the same ids")
}

func TestExpiredOffsetsDoNotSkipTheBacklog(t *testing.T) {
	s := newScene(t, 1)
	s.SubscribeTopic["startFrom"] = "latest"
	s.Subscribe().Close(drivers.Leaving)
	s.sendTo(0, 0, 3)
	_, err := s.admin.DeleteGroup(t.Context(), s.group)
	require.NoError(t, err)
	r := s.Subscribe()
	r.Expect(0, 3)
	r.Close(drivers.Leaving)

	require.NoError(t, s.Worker().Forget())
	r = s.Subscribe()
	s.sendTo(0, 3, 4)
	assert.Equal(t, message.Position{Offset: 3, Known: true}, r.Expect(3, 4)[0].Position, "after a purge startFrom applies again")
}

func TestOffsetPastTheEndIsAGap(t *testing.T) {
	s := newScene(t, 1)
	s.sendTo(0, 0, 3)
	offsets := kadm.Offsets{}
	offsets.AddOffset(s.Name, 0, 10, -1)
	require.NoError(t, s.admin.CommitAllOffsets(t.Context(), s.group, offsets))
	w := s.Worker()
	w.Subscribe().Expect(0, 3)
	assert.Len(t, w.Gaps(), 1)
}

func TestBrokerThatCrashesAndLosesRecords(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, servers.NewKafka(t), 1, nil)
	segment := filepath.Join(s.server.DataDir, s.Name+"-0", "00000000000000000000.log")
	s.sendTo(0, 0, 3)
	kept, err := os.Stat(segment)
	require.NoError(t, err)
	s.sendTo(0, 3, 5)
	r := s.Subscribe()
	before := r.Expect(0, 5)
	r.Ack(before)
	s.expectCommits(map[int32]int64{0: 5})

	s.server.Kill()
	requireCode(t, codeConnection, r.Failure())
	r.Abandon()
	require.NoError(t, os.Truncate(segment, kept.Size()))
	s.server.Start(t)
	awaitLeaders(t, s.admin, s.Name, 1)
	s.Send(103, 107)

	w := s.Worker()
	r = w.Resubscribe()
	after := r.Take(1)
	require.Equal(t, []string{"103"}, drivertest.Bodies(after), "the records that took the lost ones' offsets are read")
	assert.NotContains(t, ids(before), after[0].ID)
	assert.Len(t, w.Gaps(), 1)
	r.Close(drivers.Moving)
	assert.Equal(t, after[0].ID, s.Subscribe().Expect(103, 107)[0].ID)
}

func TestSecondFleetStaysOut(t *testing.T) {
	s := newScene(t, 1)
	s.sendTo(0, 0, 5)
	r := s.Subscribe()
	r.Ack(r.Expect(0, 3))
	other := s.OtherFleet()
	_, err := other.TrySubscribe()
	drivertest.RequireRetried(t, err, codeConnection, "--fleet-name")
	_, err = other.Probe()
	require.ErrorIs(t, err, drivers.ErrOtherFleet)
	require.ErrorIs(t, other.Seek(drivers.Latest), drivers.ErrOtherFleet)
	require.ErrorIs(t, other.Forget(), drivers.ErrOtherFleet)

	named := s.OtherFleet()
	named.Subscription.Fleet.Name = "staging"
	named.Subscribe().Expect(0, 5)
	r.Ack(r.Expect(3, 4))
	r.Close(drivers.Leaving)
	// This is also how a restored fleet finds its position.
	other.Subscribe().Expect(4, 5)
}

func TestPanicInACallbackFailsTheSubscription(t *testing.T) {
	s := newScene(t, 1)
	w := s.Worker()
	w.Subscription.Events = onRevoke(func() { panic("out of step") })
	s.sendTo(0, 0, 1)
	r := w.Subscribe()
	r.Expect(0, 1)
	r.Consumer.(*consumer).group.client.PurgeTopicsFromConsuming(s.Name)
	assert.ErrorIs(t, r.Failure(), drivers.ErrPanic)
}
