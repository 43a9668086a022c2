package delivery

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/message"
)

// parkTwoKeys parks eight messages, whose keys take turns, and stops.
func parkTwoKeys(t *testing.T, w *world) {
	w.answer = until(time.Second, failed)
	w.publish(8, 2)
	r := w.start(`{"retry": {"schedule": ["1h"]}}`)
	time.Sleep(5 * time.Second)
	r.drain(NoRepeats)
	require.Equal(t, 8, w.inParking())
}

func TestKeysThatAnEditJoinsKeepTheBrokersOrder(t *testing.T) {
	for _, settings := range []string{`{"key": "'one'"}`, `{"ordering": "strict"}`} {
		inWorld(t, func(t *testing.T, w *world) {
			parkTwoKeys(t, w.withParking())
			var mu sync.Mutex
			var offsets []int64
			w.answer = func(m *message.Decoded) handlers.Result {
				mu.Lock()
				defer mu.Unlock()
				offsets = append(offsets, m.Position.Offset)
				return done
			}
			r := w.start(settings)
			defer r.crash()
			time.Sleep(2 * time.Hour)
			r.requireEmpty(t)
			mu.Lock()
			defer mu.Unlock()
			assert.True(t, slices.IsSorted(offsets), "%s: %v", settings, offsets)
		})
	}
}

func TestAJoinedKeyIsBlockedByEachFailedMessageInTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		parkTwoKeys(t, w.withParking())
		r := w.start(`{"key": "'one'"}`)
		defer r.crash()
		time.Sleep(time.Second)
		w.parked.request(r, func(row *Parked) {
			if row.Message.Position.Offset == 0 {
				row.RetryAt = time.Time{}
			}
		})
		time.Sleep(time.Minute)
		assert.Equal(t, 1, w.succeeded())
		assert.Equal(t, 1, r.Status().BlockedKeys)
	})
}

func TestANewGiveUpAfterAppliesToWhatIsParked(t *testing.T) {
	for _, key := range []string{``, `"key": "'one'", `} {
		inWorld(t, func(t *testing.T, w *world) {
			parkTwoKeys(t, w.withParking())
			r := w.start(`{` + key + `"retry": {"schedule": ["1h"], "giveUpAfter": "1m"}}`)
			defer r.crash()
			time.Sleep(50 * time.Second)
			assert.Zero(t, w.dead())
			time.Sleep(10 * time.Second)
			assert.Equal(t, 2, w.dead())
			assert.Equal(t, 6, w.succeeded())
		})
	}
}
