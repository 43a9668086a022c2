package drivertest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

func redelivery(s *Scene) {
	r := s.Subscribe()
	s.Send(0, 10)
	first := r.Expect(0, 10)
	r.Close(drivers.Moving)
	s.Send(10, 15)
	again := s.Subscribe().Expect(0, 15)
	if s.harness.Factory.Capabilities.StableIDs {
		ids := map[string]bool{"": true}
		for i, msg := range first {
			assert.Equal(s.T, msg.ID, again[i].ID)
			assert.False(s.T, ids[msg.ID], "the id %q is empty or repeated", msg.ID)
			ids[msg.ID] = true
		}
	}
}

func prefixAcks(s *Scene) {
	r := s.Subscribe()
	s.Send(0, 20)
	messages := r.Expect(0, 20)
	r.Ack(messages[:3])
	r.Ack(messages[3:8])
	r.Close(drivers.Moving)
	s.Subscribe().Expect(8, 20)
}

func acksAhead(s *Scene) {
	r := s.Subscribe()
	s.Send(0, 10)
	messages := r.Expect(0, 10)
	want := []string{"4", "5", "6", "7", "8", "9", "10"}
	if r.Consumer.SettlesAhead() {
		want = []string{"4", "8", "9", "10"}
		r.AckAhead(messages[1:3])
		r.AckAhead(messages[5:8])
		r.Ack([]message.Message{messages[0], messages[3]})
	} else {
		r.Ack(messages[:4])
	}
	r.Close(drivers.Moving)
	s.Send(10, 11)
	assert.Equal(s.T, want, Bodies(s.Subscribe().Take(len(want))))
}

func stopAndStart(s *Scene) {
	s.Subscribe().Close(drivers.Leaving)
	s.Send(0, 100)
	for round := range 4 {
		r := s.Subscribe()
		r.Ack(r.Expect(round*25, round*25+25))
		r.Close(drivers.Departure(round % 2))
	}
	s.Send(100, 101)
	s.Subscribe().Expect(100, 101)
}

func longHold(s *Scene) {
	w := s.Worker()
	w.Subscription.BufferBytes = 64 << 10
	r := w.Subscribe()
	s.Send(0, 20)
	held := r.Expect(0, 10)
	// The passing of the broker's deadlines is what is being tested.
	time.Sleep(s.harness.Deadline * 5 / 2)
	s.Send(20, 21)
	r.Ack(append(held, r.Expect(10, 21)...))
	s.Send(21, 22)
	r.Expect(21, 22)
}

func startFromEarliest(s *Scene) {
	s.Send(0, 5)
	r := s.Subscribe()
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)
	s.SubscribeTopic["startFrom"] = "latest"
	s.Subscribe().Expect(3, 5)
}

func startFromLatest(s *Scene) {
	s.Send(0, 5)
	s.SubscribeTopic["startFrom"] = "latest"
	w := s.Worker()
	r := w.Subscribe()
	w.Network.Kill()
	r.Abandon()
	s.Send(5, 10)
	s.Subscribe().Expect(5, 10)
}

// instant returns a time that is clear of all messages, even by a coarse clock.
func instant() drivers.Position {
	const margin = 300 * time.Millisecond
	time.Sleep(margin)
	defer time.Sleep(margin)
	return drivers.Position(time.Now().UTC().Format(time.RFC3339Nano))
}

func startFromTime(s *Scene) {
	s.Send(0, 5)
	s.SubscribeTopic["startFrom"] = instant()
	s.Send(5, 10)
	s.Subscribe().Expect(5, 10)
}

func lag(s *Scene) {
	r := s.Subscribe()
	r.ExpectLag(0)
	s.Send(0, 600)
	r.Ack(r.Expect(0, 5))
	r.ExpectLag(595)
	for first := 5; first < 600; first += 85 {
		r.Ack(r.Expect(first, first+85))
	}
	r.ExpectLag(0)
	if recent, ok := r.Consumer.(drivers.RecentLagger); ok {
		// It says so only for a moment, so each try has a message of its own.
		next := 600
		s.Eventually(func(t *assert.CollectT) {
			s.Send(next, next+1)
			r.Ack(r.Expect(next, next+1))
			next++
			lag, known := recent.RecentLag()
			assert.True(t, known)
			assert.Zero(t, lag)
		})
		s.Send(next, next+600)
		s.Eventually(func(t *assert.CollectT) {
			lag, known := recent.RecentLag()
			assert.True(t, !known || lag == 600, "it says %d", lag)
		})
	}
}

func seek(s *Scene) {
	w := s.Worker()
	require.Error(s.T, w.Config().(drivers.Seeker).CheckPosition("not a position"))
	s.Send(0, 5)
	middle := instant()
	s.Send(5, 10)
	expectAfter := func(to drivers.Position, first, end int) {
		s.T.Helper()
		require.NoError(s.T, w.Seek(to))
		require.NoError(s.T, w.Seek(to), "a seek can be repeated")
		s.Send(end-1, end)
		r := s.Subscribe()
		r.Ack(r.Expect(first, end-1))
		r.Expect(end-1, end)
		r.Close(drivers.Leaving)
	}
	expectAfter(middle, 5, 11)
	expectAfter(drivers.Earliest, 0, 12)
	expectAfter(drivers.Latest, 12, 13)
	s.Subscribe().Expect(12, 13)
}

func forget(s *Scene) {
	require.NoError(s.T, s.Worker().Forget(), "there is nothing to forget yet")
	r := s.Subscribe()
	s.Send(0, 5)
	r.Ack(r.Expect(0, 3))
	r.Close(drivers.Leaving)
	require.NoError(s.T, s.Worker().Forget())
	r = s.Subscribe()
	s.Send(5, 6)
	if s.harness.Factory.Capabilities.StartFrom {
		r.Expect(0, 5)
	}
	r.Expect(5, 6)
}

func probe(s *Scene) {
	startsFrom := s.harness.Factory.Capabilities.StartFrom
	if startsFrom {
		s.SubscribeTopic["startFrom"] = "latest"
	}
	position, err := s.Worker().Probe()
	require.NoError(s.T, err)
	assert.NotEmpty(s.T, position)
	if startsFrom {
		// This would arrive, had the probe stored a position.
		s.Send(100, 101)
	}
	r := s.Subscribe()
	s.Send(0, 5)
	held := r.Expect(0, 5)
	_, err = s.Worker().Probe()
	require.NoError(s.T, err)
	s.Send(5, 10)
	r.Ack(append(held, r.Expect(5, 10)...))
}
