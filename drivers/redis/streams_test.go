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
)

func groupOf(s *drivertest.Scene) string { return s.Worker().Subscription.DurableName() }

func expectLost(s *drivertest.Scene, w *drivertest.Worker, want int64) {
	s.T.Helper()
	s.Eventually(func(t *assert.CollectT) {
		var lost int64
		for _, gap := range w.Gaps() {
			lost += gap.Count
		}
		assert.Equal(t, want, lost, "%v", w.Gaps())
	})
}

func TestEntriesFedByRedisCLI(t *testing.T) {
	s := scene(t, Streams)
	s.SubscribeTopic["bodyField"] = "data"
	cli(t, "xadd", s.Name, "1767225600000-3", "site", "lyon", "data", "hello", "content-type", "text/plain")
	cli(t, "xadd", s.Name, "*", "z", `<"1">`, "a", "9007199254740993", "raw", "\xff")
	got := s.Subscribe().Take(2)

	assert.Equal(t, s.Name+"/1767225600000-3", got[0].ID)
	assert.Equal(t, "2026-01-01T00:00:00Z", got[0].Time.UTC().Format(time.RFC3339))
	assert.Equal(t, "hello", string(got[0].Body))
	assert.Equal(t, "text/plain", got[0].ContentType)
	assert.Equal(t, []message.Header{{Name: "site", Value: []byte("lyon")}}, got[0].Headers)

	assert.Equal(t, `{"z":"<\"1\">","a":"9007199254740993","raw":"\ufffd"}`, string(got[1].Body))
	assert.Equal(t, "application/json", got[1].ContentType)
	assert.Equal(t, []message.Header{{Name: "raw", Value: []byte{0xff}}}, got[1].Headers)
}

func TestEntriesFetchedByAFormerOwnerKeepTheirPlace(t *testing.T) {
	s := scene(t, Streams)
	w := s.Worker()
	w.Subscription.Window = 4
	r := w.Subscribe()
	s.Send(0, 100)
	r.Ack(r.Expect(0, 10))
	// What a thawed owner does, or a fetch whose reply is lost.
	cli(t, "xreadgroup", "group", groupOf(s), w.Subscription.ReplicaName(), "count", "30", "streams", s.Name, ">")
	r.Ack(r.Expect(10, 100))
	s.Send(100, 101)
	r.Expect(100, 101)
}

func TestRemovedReplicasAreTakenOverFirst(t *testing.T) {
	s := scene(t, Streams)
	s.Send(0, 1500)
	cli(t, "xgroup", "create", s.Name, groupOf(s), "0")
	for _, share := range [][2]string{{"-r2", "1200"}, {"-r0", "100"}, {"-r1", "100"}} {
		cli(t, "xreadgroup", "group", groupOf(s), groupOf(s)+share[0], "count", share[1], "streams", s.Name, ">")
	}
	r := s.Subscribe()
	r.Ack(r.Expect(0, 1500))
	assert.Equal(t, "0", cli(t, "xpending", s.Name, groupOf(s)))
}

func TestExistingGroupAndItsAbandonedEntries(t *testing.T) {
	s := scene(t, Streams)
	s.SubscribeTopic["group"], s.SubscribeTopic["claimAfter"] = "legacy", "1h"
	s.Send(0, 2)
	cli(t, "xgroup", "create", s.Name, "legacy", "$")
	s.Send(2, 6)
	taken := strings.Fields(cli(t, "xreadgroup", "group", "legacy", "old-app", "count", "2", "streams", s.Name, ">"))
	r := s.Subscribe()
	r.Ack(r.Expect(4, 6))
	// Only the second has been idle for long enough.
	cli(t, "xclaim", s.Name, "legacy", "old-app", "0", taken[4], "idle", "7200000", "justid")
	r.Ack(r.Expect(3, 4))
	r.Close(drivers.Leaving)

	require.NoError(t, s.Worker().Forget())
	assert.Equal(t, "1", strings.Fields(cli(t, "xpending", s.Name, "legacy"))[0], "the user's group stays")
}

func TestHeldEntriesDoNotLookAbandoned(t *testing.T) {
	s := scene(t, Streams)
	s.SubscribeTopic["claimAfter"] = "1s"
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 1)
	id := r.Expect(0, 1)[0].Receipt.Ref
	cli(t, "xclaim", s.Name, groupOf(s), w.Subscription.ReplicaName(), "0", id, "idle", "7200000", "justid")
	s.Eventually(func(c *assert.CollectT) {
		assert.Empty(c, cli(t, "xpending", s.Name, groupOf(s), "idle", "3600000", "-", "+", "1"))
	})
	assert.Contains(t, cli(t, "xpending", s.Name, groupOf(s)), id)
}

func TestTrimmedEntriesAreAGap(t *testing.T) {
	for name, owner := range map[string]string{"own": "-r0", "of a removed replica": "-r1"} {
		t.Run("pending entries "+name, func(t *testing.T) {
			s := scene(t, Streams)
			s.Subscribe().Close(drivers.Leaving)
			s.Send(0, 100)
			cli(t, "xreadgroup", "group", groupOf(s), groupOf(s)+owner, "count", "10", "streams", s.Name, ">")
			cli(t, "xtrim", s.Name, "maxlen", "30")

			w := s.Worker()
			r := w.Subscribe()
			r.Ack(r.Expect(70, 100))
			expectLost(s, w, 70)
			r.ExpectLag(0)
			r.Close(drivers.Moving)

			w = s.Worker()
			r = w.Subscribe()
			s.Send(100, 101)
			r.Expect(100, 101)
			assert.Empty(t, w.Gaps(), "a gap is reported once")
		})
	}
}

func TestTrimmingWhatWasReadIsNoGap(t *testing.T) {
	s := scene(t, Streams)
	s.Send(0, 10)
	cli(t, "xtrim", s.Name, "maxlen", "5")
	w := s.Worker()
	r := w.Subscribe()
	r.Ack(r.Expect(5, 10))
	cli(t, "xtrim", s.Name, "maxlen", "0")
	for number := 10; number < 13; number++ {
		s.Send(number, number+1)
		got := r.Expect(number, number+1)
		r.Ack(got)
		cli(t, "xdel", s.Name, got[0].Receipt.Ref)
	}
	assert.Empty(t, w.Gaps())
}

func TestRemovedGroupOrStream(t *testing.T) {
	s := scene(t, Streams)
	r := s.Subscribe()
	cli(t, "xgroup", "destroy", s.Name, groupOf(s))
	s.Send(0, 3)
	requireCode(t, codeCommand, r.Failure())
	r.Abandon()

	r = s.Subscribe()
	r.Expect(0, 3)
	cli(t, "del", s.Name)
	requireCode(t, codeCommand, r.Failure())
	r.Abandon()
	s.Send(3, 4)
	w := s.Worker()
	w.Subscribe().Expect(3, 4)
	assert.Len(t, w.Gaps(), 1)
}

func TestLargeEntriesAfterSmallOnesStayInBounds(t *testing.T) {
	const count, size = 128, 256 << 10
	s := scene(t, Streams)
	s.Send(0, 100)
	for i := range count {
		s.Publish(message.Message{Body: fmt.Appendf(nil, "%*d", size, i)})
	}
	w := s.Worker()
	w.Subscription.BufferBytes = 1 << 20
	r := w.Subscribe()
	r.Ack(r.Expect(0, 100))
	for i := range count {
		got := r.Take(1)
		require.Equal(t, fmt.Sprint(i), strings.TrimSpace(string(got[0].Body)))
		// The margin is for replies that were given up half read.
		require.Less(t, w.Network.BytesRead(), int64((i+count/2)*size))
		r.Ack(got)
	}
}

func TestSeekToAnEntryOfOneStream(t *testing.T) {
	s := scene(t, Streams)
	other := s.Name + "/other"
	s.SubscribeTopic["streams"] = []string{s.Name, other}
	s.Send(0, 3)
	r := s.Subscribe()
	r.Ack(r.Expect(0, 3))
	s.PublishTo = other
	s.Send(3, 6)
	got := r.Expect(3, 6)
	r.Ack(got)
	r.Close(drivers.Leaving)

	seeker := s.Worker().Config().(drivers.Seeker)
	require.NoError(t, seeker.CheckPosition("5-0"))
	require.ErrorContains(t, seeker.CheckPosition("unread/5-0"), "unread")
	require.NoError(t, s.Worker().Seek(drivers.Position(got[1].ID)))
	r = s.Subscribe()
	r.Expect(4, 6)
	r.ExpectLag(0)
}

func TestManyGroupsOnOneStream(t *testing.T) {
	s := scene(t, Streams)
	for i := range fewGroups + 1 {
		cli(t, "xgroup", "create", s.Name, fmt.Sprint(i), "0", "mkstream")
	}
	r := s.Subscribe()
	for number := range 20 {
		s.Send(number, number+1)
		r.Ack(r.Expect(number, number+1))
	}
}

func TestPublishing(t *testing.T) {
	s := scene(t, Streams)
	cli(t, "set", s.Name+"text", "x")
	errs := s.TryPublish(message.Message{Topic: s.Name + "text"}, message.Message{})
	require.ErrorIs(t, errs[0], drivers.ErrRefused)
	require.NoError(t, errs[1])

	s = harness(Streams, nil).Scene(t, drivertest.Plain)
	s.Broker.Connection["maxLength"] = 10
	s.Send(0, 1000)
	assert.Equal(t, "100", cli(t, "xlen", s.Name), "Redis trims by nodes of 100")
}
