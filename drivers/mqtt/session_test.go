package mqtt

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func onOwnMosquitto(t *testing.T, h drivertest.Harness, lines ...string) *drivertest.Scene {
	h.Broker = func(t *testing.T, need drivertest.Need) drivertest.Broker {
		return brokerOn(t, servers.NewMosquitto(t, lines...).Broker, need)
	}
	return h.Scene(t, drivertest.Plain)
}

func TestSessionThatIsGoneIsAGap(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := onOwnMosquitto(t, h, "persistence false")
		w := s.Worker()
		w.Subscribe().Close(drivers.Leaving)
		w.Subscribe().Close(drivers.Leaving)
		require.NoError(t, w.Forget())
		w.Subscribe().Close(drivers.Leaving)
		require.Empty(t, w.Gaps(), "a session that is new, kept or purged loses nothing")

		s.Send(0, 100)
		s.Broker.Restart()
		heir := s.Worker()
		heir.Subscribe().Close(drivers.Leaving)
		heir.Subscribe()
		require.Len(t, heir.Gaps(), 1)
		assert.Contains(t, heir.Gaps()[0].Cause, "no longer has the session")
	})
}

func TestMessagesBeyondMosquittosQueueAreCounted(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		const sent = 1300
		s := onOwnMosquitto(t, h, "max_queued_messages 1000")
		w := s.Worker()
		w.Subscribe().Close(drivers.Leaving)
		s.Send(0, sent)
		r, into := w.Subscribe(), make([]message.Message, 1)
		var received int64
		for string(into[0].Body) != "last" {
			var err error
			s.Do(func(ctx context.Context) { _, err = r.Consumer.Receive(ctx, into) })
			if err != nil {
				require.ErrorIs(t, err, errSkipped)
				r.Close(drivers.Moving)
				r = w.Subscribe()
				continue
			}
			r.Ack(into)
			if received++; received == 900 {
				s.Publish(on("", "last"))
			}
		}
		require.Less(t, received, int64(sent))
		assert.Equal(t, sent+1-received, w.Lost())
	})
}

func TestAddedFilterBringsItsRetainedMessages(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		sendWith(s, "retain", true, on(s.Name, "0"), on(s.Name+"/added", "1"))
		r := s.Subscribe()
		r.Ack(r.Expect(0, 1))
		r.Close(drivers.Moving)
		s.SubscribeTopic["topics"] = []string{s.Name, s.Name + "/added"}
		r = s.Subscribe()
		s.Send(2, 3)
		r.Expect(1, 3)
	})
}

func TestTurningSharedOffKeepsWhatOtherReplicasHeld(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["shared"], s.SubscribeTopic["group"] = true, s.Name
		replica(s, 0, 2).Close(drivers.Leaving)
		replica(s, 1, 2).Close(drivers.Leaving)
		s.Send(0, 10)
		s.SubscribeTopic["shared"], s.SubscribeTopic["group"] = false, ""
		r := s.Subscribe()
		assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 10)), drivertest.Bodies(r.Take(10)))
		s.Send(10, 15)
		r.Expect(10, 15)
	})
}

func TestDropsAreCountedThoughAMoveComesBeforeTheNextMessage(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		const kept, sent = 600, 900
		s := onOwnMosquitto(t, h, "max_queued_messages 600", "max_inflight_messages 1000")
		w := s.Worker()
		w.Subscribe().Close(drivers.Leaving)
		s.Send(0, sent)
		r := w.Subscribe()
		r.Ack(r.Expect(0, kept)[:kept-10])
		r.Close(drivers.Moving)
		for range 2 {
			r = w.Subscribe()
			r.Expect(kept-10, kept)
			r.Close(drivers.Moving)
		}
		require.Empty(t, w.Gaps())

		s.Send(sent, sent+1)
		r = w.Subscribe()
		r.Ack(r.Expect(kept-10, kept))
		r.Expect(sent, sent+1)
		r.Close(drivers.Moving)
		w.Subscribe().Expect(sent, sent+1)
		assert.EqualValues(t, sent-kept, w.Lost())
	})
}
