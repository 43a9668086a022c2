package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

func TestMessagesFinishedBehindARetryTakeNoEntriesWhereOffsetsAreCommitted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const messages, stuck = 3000, 1000
		w.withParking()
		w.byPartition, w.commitsOffsets = true, true
		recovers := time.Now().Add(500 * time.Millisecond)
		w.answer = func(m *message.Decoded) handlers.Result {
			if m.Position.Offset%stuck == 0 && time.Now().Before(recovers) {
				return failed
			}
			return done
		}
		w.publishKeyed(messages, func(i int) int { return 2 * i })
		r := w.start(`{}`, func(o *Options) { o.Window = 16 })
		time.Sleep(100 * time.Millisecond)

		assert.Equal(t, messages-messages/stuck, w.succeeded())
		assert.Zero(t, w.acked())
		r.mu.Lock()
		assert.Less(t, cap(r.feed.logs[0].entries), messages/10)
		assert.Equal(t, messages, r.feed.unacked)
		r.mu.Unlock()
		for offset := range int64(messages + 1) {
			assert.Equal(t, offset%stuck != 0, r.AwaitsAcknowledgement("orders/0", offset), "offset %d", offset)
		}

		time.Sleep(time.Minute)
		assert.Equal(t, messages, w.acked())
		assert.Zero(t, r.feed.unacked)
		r.crash()
	})
}
