package mqtt

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestBacklogBeyondMosquittosDefaultQueueArrivesInOrder(t *testing.T) {
	t.Parallel()
	// 16 MB is more than the sockets hold, by more than the queue's 1,000 messages.
	const flood, size = 4000, 4000
	for name, later := range map[string]int{"followed by more": 1, "followed by nothing": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness(Factory5)
			h.Broker = func(t *testing.T, need drivertest.Need) drivertest.Broker {
				return brokerOn(t, servers.NewMosquitto(t, "max_queued_messages 1000").Broker, need)
			}
			s := h.Scene(t, drivertest.Impatient)
			w := s.Worker()
			w.Subscription.BufferBytes = 64 << 10
			r := w.Subscribe()
			messages := make([]message.Message, flood+later)
			for i := range messages {
				messages[i].Body = fmt.Appendf(nil, "%*d", size, i)
			}
			s.Publish(messages[:flood]...)
			pings := &r.Consumer.(*consumer).sessions[0].pings
			before := pings.Load()
			s.Eventually(func(t *assert.CollectT) { assert.Greater(t, pings.Load(), before+1) })

			into, reconnections := make([]message.Message, 100), 0
			for next := 0; next < len(messages); {
				var n int
				var err error
				s.Do(func(ctx context.Context) { n, err = r.Consumer.Receive(ctx, into) })
				if err != nil {
					require.ErrorIs(t, err, errSkipped, "after %d messages", next)
					r.Close(drivers.Moving)
					r = w.Subscribe()
					reconnections++
					continue
				}
				for _, msg := range into[:n] {
					require.Equal(t, strconv.Itoa(next), strings.TrimSpace(string(msg.Body)))
					if next++; next == 1000 {
						s.Publish(messages[flood:]...)
					}
				}
				r.Ack(into[:n])
			}
			t.Log(reconnections, "reconnections")
			assert.Empty(t, w.Gaps(), "nothing was lost")
		})
	}
}

func TestBrokerThatNumbersEachConnectionAnewHasDroppedNothing(t *testing.T) {
	for _, due := range []uint16{600, 40000, 65535} {
		watch := skipWatch{due: due}
		for id := range uint16(1000) {
			lost, _ := watch.reachMissed(id + 1)
			require.Zero(t, lost)
		}
	}
}

func TestOtherWaysOfNumberingAreNoSkip(t *testing.T) {
	skipsAfter := func(first uint16, run int, next, open uint16) bool {
		var watch skipWatch
		isOpen := func(id uint16) bool { return id == open }
		for id := first; run > 0; id, run = max(id+1, 1), run-1 {
			_, found := watch.message(id, isOpen)
			require.False(t, found)
		}
		_, found := watch.message(next, isOpen)
		return found
	}
	assert.True(t, skipsAfter(1, 1000, 1002, 0))
	assert.True(t, skipsAfter(65000, 1000, 2000, 0), "across the wrap")
	assert.True(t, skipsAfter(1, 1000, 50000, 0), "more than half of all identifiers")
	assert.False(t, skipsAfter(1, 1000, 400, 0), "a broker that reuses an identifier just freed")
	assert.False(t, skipsAfter(5000, 1000, 1, 0), "a broker that starts again")
	assert.False(t, skipsAfter(5000, 1000, 4000, 3000), "a jump past an identifier that is in use")
	assert.False(t, skipsAfter(1, 10, 20, 0), "a broker that does not count up")
	assert.False(t, skipsAfter(1, 1000, 1, 0), "a broker that reuses low identifiers")
	assert.False(t, skipsAfter(1, 1000, 1002, 1001), "an identifier that is in use")
}
