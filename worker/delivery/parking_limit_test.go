package delivery

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/handlers"
)

// returnPrefetched counts a delivery for the messages that a driver would have
// had in its buffer, and returns the end of them in the log.
func (w *world) returnPrefetched() (end int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for left := w.window; left > 0; end++ {
		if r := w.log[end]; !r.acked {
			r.deliveries = 1
			left--
		}
	}
	return end
}

func TestADeliveryLimitDeletesNothingWhileParkingIsFull(t *testing.T) {
	for name, end := range map[string]func(*run){
		"crash":      func(r *run) { time.Sleep(5 * time.Second); r.crash() },
		"early stop": func(r *run) { time.Sleep(10 * time.Millisecond); r.drain(NoRepeats) },
	} {
		for _, unwantedEvery := range []int{2, 5000} {
			t.Run(fmt.Sprint(name, ", filtering one in ", unwantedEvery), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					var mended atomic.Bool
					w.withParking().answer = sickKey(&mended, func() handlers.Result { return failed })
					w.ahead, w.window, w.enforcesWindow, w.deliveryLimit = true, 300, true, 1
					w.publish(2000, 3)
					for n, r := range w.log {
						r.unwanted = (n+1)%unwantedEvery == 0
					}
					settings := fmt.Sprintf(`{"filter": "(int(json.n) + 1) %% %d != 0", "maxParkedBytes": "5KiB", "retry": {"schedule": ["1m"]}}`, unwantedEvery)
					r := w.start(settings)
					time.Sleep(5 * time.Second)
					require.Equal(t, wire.ReasonParkingFull, r.Status().ReasonCode)
					r.crash()

					returned := w.returnPrefetched()
					end(w.start(settings))
					require.GreaterOrEqual(t, w.acked(), returned)
					assert.Less(t, w.acked(), returned+maxReceive, "the rest of the backlog stays at the broker")

					mended.Store(true)
					r = w.start(settings)
					defer r.crash()
					time.Sleep(time.Hour)
					assert.Equal(t, 2000-2000/unwantedEvery, w.succeeded())
					assert.Zero(t, w.inParking())
				})
			})
		}
	}
}
