package delivery

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/handlers"
	"subfleet/message"
)

func TestAWatchShowsOrCountsEveryOutcome(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
			w := newWorld(t)
			w.filteredEvery = 10
			w.answer = func(m *message.Decoded) handlers.Result {
				if m.Position.Offset%10 == 1 {
					return rejected
				}
				return done
			}
			publish := func(n int) {
				w.publish(n, 10)
				time.Sleep(time.Second)
			}
			r := w.start(`{"filter": "json.n % 10 != 0"}`)
			defer r.crash()
			publish(100)

			most := 1 + random.IntN(300)
			all, err := r.Watch(nil, most, began.Add(-time.Second))
			require.NoError(t, err)
			letters, err := r.Watch([]wire.Outcome{wire.OutcomeDeadLetter}, 1000, time.Now())
			require.NoError(t, err)
			published, accounted := 100, int64(0)
			var events []Event
			for range 5 {
				n := 10 * random.IntN(50)
				publish(n)
				var missed int64
				events, missed = all.Take(events)
				assert.Len(t, events, min(n, most))
				published, accounted = published+n, accounted+missed+int64(len(events))
			}
			assert.EqualValues(t, published, accounted)

			events, missed := letters.Take(nil)
			assert.Zero(t, missed)
			assert.Len(t, events, (published-100)/10)
			for _, event := range events {
				assert.Equal(t, []any{int64(1), "HTTP 422: no such customer"}, []any{event.Message.Position.Offset % 10, event.Answer})
			}
			all.Close()
			letters.Close()
			assert.Zero(t, r.Watches())
		})
	}
}

func TestFindTellsAHeldMessageFromAFinishedOneBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).withParking()
		w.byPartition = true
		w.answer = func(m *message.Decoded) handlers.Result {
			if m.ID == "0" {
				return failed
			}
			return done
		}
		r := w.start(`{"maxParkedBytes": 0, "retry": {"backoff": "1m", "maxBackoff": "1m"}}`)
		defer r.crash()
		w.publish(5, 4)
		time.Sleep(time.Second)
		find := func(id string) (Held, bool) { return r.Find(func(other string) bool { return other == id }) }

		held, _ := find("0")
		assert.Equal(t, []any{true, "HTTP 500", 1, `{"n":0}`}, []any{held.Blocking, held.Cause, held.Attempts, string(held.Message.Body)})
		behind, found := find("4")
		assert.True(t, found && !behind.Blocking)
		_, found = find("2")
		assert.False(t, found)
		assert.True(t, r.AwaitsAcknowledgement("orders/0", 2))
		assert.False(t, r.AwaitsAcknowledgement("orders/0", 4))
		assert.False(t, r.AwaitsAcknowledgement("orders/1", 2))
	})
}
