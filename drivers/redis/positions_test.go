package redis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func inAnHour() time.Time { return time.Now().Add(time.Hour) }

func TestASeekIntoTheFutureIsRefused(t *testing.T) {
	s := scene(t, Streams)
	r := s.Subscribe()
	s.Send(0, 3)
	r.Ack(r.Expect(0, 1))
	r.Close(drivers.Leaving)
	for _, position := range []string{inAnHour().Format(time.RFC3339), fmt.Sprint(inAnHour().UnixMilli(), "-0")} {
		err := s.Worker().Seek(drivers.Position(position))
		require.ErrorContains(t, err, "in the future")
		_, fatal := drivers.Classify(err)
		assert.True(t, fatal, "it must not be tried again")
	}
	s.Send(3, 4)
	s.Subscribe().Expect(1, 4)
}

func TestNoPositionPassesOverLaterEntries(t *testing.T) {
	t.Run("a seek by time among counted ids", func(t *testing.T) {
		s := scene(t, Streams)
		cli(t, "xadd", s.Name, "1-0", "body", "0")
		require.NoError(t, s.Worker().Seek("2026-01-31T08:00:00Z"))
		cli(t, "xadd", s.Name, "2-0", "body", "1")
		s.Subscribe().Expect(1, 2)
	})
	t.Run("startFrom in the future", func(t *testing.T) {
		s := scene(t, Streams)
		s.SubscribeTopic["startFrom"] = inAnHour().Format(time.RFC3339)
		s.Send(0, 1)
		r := s.Subscribe()
		s.Send(1, 2)
		r.Expect(1, 2)
	})
	t.Run("a group that stands in the future", func(t *testing.T) {
		s := scene(t, Streams)
		cli(t, "xgroup", "create", s.Name, groupOf(s), fmt.Sprint(inAnHour().UnixMilli()), "mkstream")
		w := s.Worker()
		r := w.Subscribe()
		s.Send(0, 1)
		r.Expect(0, 1)
		assert.Len(t, w.Gaps(), 1)
	})
}

func TestIDsThatAreNoTimeGiveNone(t *testing.T) {
	s := scene(t, Streams)
	// A counter, Unix seconds, microseconds and a Snowflake id.
	ids := []string{"1-0", "1767225600-0", "1767225600000000-0", "2006543210987654321-0"}
	for i, id := range ids {
		cli(t, "xadd", s.Name, id, "body", fmt.Sprint(i))
	}
	r := s.Subscribe()
	for _, msg := range r.Expect(0, 4) {
		assert.Zero(t, msg.Time, msg.ID)
	}
	r.Close(drivers.Leaving)
	require.NoError(t, s.Worker().Seek(drivers.Position(ids[3])), "an entry that exists is not in the future")
	s.Subscribe().Expect(3, 4)
}

func TestAStreamThatIsMadeAgainHasNewIDs(t *testing.T) {
	s := scene(t, Streams)
	s.SubscribeTopic["startFrom"] = "latest"
	firstID := func(w *drivertest.Worker) string {
		r := w.Subscribe()
		defer r.Close(drivers.Leaving)
		return r.Expect(0, 1)[0].ID
	}
	// This group is as the release before left it.
	cli(t, "xgroup", "create", s.Name, groupOf(s), "0", "mkstream")
	cli(t, "xadd", s.Name, "1-0", "body", "0")
	require.Equal(t, s.Name+"/1-0", firstID(s.Worker()))

	cli(t, "del", s.Name)
	cli(t, "xadd", s.Name, "1-0", "body", "0")
	w := s.Worker()
	again := firstID(w)
	assert.Equal(t, s.Name+"/1-0@2", again)
	assert.Len(t, w.Gaps(), 1)

	require.NoError(t, w.Seek(drivers.Position(again)), "an id is still a position")
	assert.Equal(t, again, firstID(w), "a redelivery keeps its id")
	assert.Len(t, w.Gaps(), 1)
	assert.Equal(t, again, firstID(s.OtherFleet()), "so does one in a restored fleet")
}

func TestAnotherFleetStaysOut(t *testing.T) {
	s := scene(t, Streams)
	r := s.Subscribe()
	s.Send(0, 10)
	held := r.Expect(0, 10)

	other := s.OtherFleet()
	_, err := other.TrySubscribe()
	require.ErrorIs(t, err, drivers.ErrOtherFleet)
	requireCode(t, codeSubscribe, err)
	require.ErrorIs(t, other.Seek(drivers.Latest), drivers.ErrOtherFleet)
	require.NoError(t, other.Forget())
	named := s.OtherFleet()
	named.Subscription.Fleet.Name = "staging"
	named.Subscribe().Expect(0, 10)

	r.Ack(held[:4])
	r.Close(drivers.Leaving)
	other.Subscribe().Expect(4, 10)
}

func TestReadingGoesOnAtMaxmemory(t *testing.T) {
	t.Parallel()
	server := servers.NewRedis(t, "maxmemory-policy noeviction")
	s := harness(Streams, server).Scene(t, drivertest.Plain)
	s.Subscribe().Close(drivers.Leaving)
	s.Send(0, 100)
	cliOn(t, server, "xreadgroup", "group", groupOf(s), groupOf(s)+"-r1", "count", "10", "streams", s.Name, ">")
	cliOn(t, server, "config", "set", "maxmemory", "1")
	require.ErrorContains(t, s.TryPublish(message.Message{})[0], "OOM")

	r := s.Subscribe()
	r.Ack(r.Expect(0, 100))
	r.ExpectLag(0)
	r.Close(drivers.Leaving)
	require.NoError(t, s.Worker().Seek(drivers.Earliest))
	s.Subscribe().Expect(0, 100)
}

func TestLagCountsAReplyThatWasGivenUp(t *testing.T) {
	s := scene(t, Streams)
	s.Send(0, 100)
	for range 60 {
		s.Publish(message.Message{Body: make([]byte, 100<<10)})
	}
	w := s.Worker()
	w.Subscription.BufferBytes = 1 << 20
	r := w.Subscribe()
	r.Ack(r.Expect(0, 100))
	r.Take(1)
	r.ExpectLag(59)
}

func TestLagAndGapsAfterASeekIntoTheMiddle(t *testing.T) {
	s := scene(t, Streams)
	s.Send(0, 5000)
	position := drivers.Position(strings.Fields(cli(t, "xrevrange", s.Name, "+", "-", "count", "3000"))[3*2999])
	require.NoError(t, s.Worker().Seek(position))
	r := s.Subscribe()
	r.Expect(2000, 2001)
	r.ExpectLag(2999)
	r.Close(drivers.Leaving)

	require.NoError(t, s.Worker().Seek(position))
	cli(t, "xtrim", s.Name, "maxlen", "1000")
	w := s.Worker()
	w.Subscribe().Expect(4000, 5000)
	expectLost(s, w, 2000)
}

func TestWhatRedisCannotCount(t *testing.T) {
	// A group that someone else made in the middle has no count.
	uncounted := func(t *testing.T) *drivertest.Scene {
		s := scene(t, Streams)
		s.Send(0, 10)
		cli(t, "xgroup", "create", s.Name, groupOf(s), "$")
		s.Send(10, 2000)
		return s
	}
	expectOneGap := func(s *drivertest.Scene, w *drivertest.Worker) {
		s.Send(2000, 2001)
		s.Eventually(func(t *assert.CollectT) { assert.Len(t, w.Gaps(), 1) })
	}
	t.Run("lag is unknown", func(t *testing.T) {
		s := uncounted(t)
		w := s.Worker()
		r := w.Subscribe()
		_, err := r.Consumer.(drivers.Lagger).Lag(t.Context())
		require.ErrorIs(t, err, drivers.ErrLagUnknown)
		r.Ack(r.Expect(10, 2000))
		r.ExpectLag(0)
		assert.Empty(t, w.Gaps())
	})
	t.Run("trimming is a gap", func(t *testing.T) {
		s := uncounted(t)
		cli(t, "xtrim", s.Name, "maxlen", "1000")
		w := s.Worker()
		w.Subscribe().Expect(1000, 2000)
		expectOneGap(s, w)
	})
	t.Run("deleting is a gap", func(t *testing.T) {
		s := scene(t, Streams)
		s.Subscribe().Close(drivers.Leaving)
		s.Send(0, 1000)
		deleted := cli(t, "xadd", s.Name, "*", "body", "deleted")
		s.Send(1000, 2000)
		cli(t, "xdel", s.Name, deleted)
		w := s.Worker()
		w.Subscribe().Expect(0, 2000)
		expectOneGap(s, w)
	})
}

// Redis 7.0 does not replicate its count of the entries read, nor log it.
func TestLagIsTrueAgainAfterARestart(t *testing.T) {
	t.Parallel()
	s := harness(Streams, nil).Scene(t, drivertest.Restartable)
	r := s.Subscribe()
	s.Send(0, 500)
	r.Ack(r.Expect(0, 500))
	r.Close(drivers.Leaving)
	s.Broker.Restart()

	w := s.Worker()
	r = w.Resubscribe()
	s.Eventually(func(t *assert.CollectT) { assert.NoError(t, s.TryPublish(drivertest.Numbered(500, 501)...)[0]) })
	r.Ack(r.Expect(500, 501))
	r.ExpectLag(0)
	s.Send(501, 1500)
	r.ExpectLag(999)
	assert.Empty(t, w.Gaps())
}

func TestACrashThatLosesEntriesIsAGap(t *testing.T) {
	t.Parallel()
	server := servers.NewRedis(t, "appendonly no")
	s := harness(Streams, server).Scene(t, drivertest.Plain)
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	r.Ack(r.Expect(0, 5))
	cliOn(t, server, "save")
	s.Send(5, 10)
	r.Expect(5, 10)
	server.Kill()
	server.Start(t)
	r.Abandon()

	cliOn(t, server, "xadd", s.Name, "*", "body", "10")
	for range 2 {
		r = w.Resubscribe()
		r.Expect(10, 11)
		r.Close(drivers.Moving)
		require.Len(t, w.Gaps(), 1)
	}
	assert.Contains(t, w.Gaps()[0].Cause, "in a crash")
}
