package delivery

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/message"
)

// sickKeys makes a third of the keys fail, hang or be refused, each for spells
// of several seconds, until the given time.
func sickKeys(d *dice, until time.Time) func(*message.Decoded) handlers.Result {
	return func(m *message.Decoded) handlers.Result {
		time.Sleep(time.Duration(1+d.roll(3000)) * time.Microsecond)
		hash := int64(hashKey(string(m.Key)) % 1000)
		if now := time.Now(); hash%3 > 0 || now.After(until) || (now.Unix()+hash)%8 > 4 {
			return done
		}
		switch hash % 4 {
		case 0:
			time.Sleep(3 * time.Second)
			return pick(d, done, failed)
		case 1:
			return pick(d, unavailable, overloaded)
		}
		return failed
	}
}

func randomBroker(t *testing.T, d *dice) *world {
	w := newWorld(t).withParking()
	switch d.roll(3) {
	case 0:
		w.byPartition, w.commitsOffsets, w.window = true, true, 1<<30
	case 1:
		w.ahead, w.window, w.enforcesWindow = true, pick(d, 8, 64), true
	default:
		w.window, w.enforcesWindow = pick(d, 16, 4096), true
	}
	return w
}

// requireEmpty checks that the engine and the store have let go of everything.
func (r *run) requireEmpty(t *testing.T) {
	w := r.world
	require.Equal(t, len(w.log), w.acked(), "%+v", r.Status())
	require.Equal(t, len(w.log), w.count(func(r *record) bool { return r.succeeded > 0 || r.dead }))
	require.Zero(t, w.inParking())
	for _, l := range w.parked.lanes {
		require.Zero(t, l.totals)
	}
	status := r.Status()
	require.Zero(t, status.Held+status.Parked+status.BlockedKeys)
	require.Empty(t, r.queues)
	require.Empty(t, r.troubled)
	p := r.feed.parking
	require.Zero(t, p.keysLoaded+p.slowLoaded+p.storing+p.behind.count+p.stored.bytes)
}

func TestParkingLosesAndReordersNothingUnderRandomFaults(t *testing.T) {
	parked := 0
	forEachSeed(t, 100, func(t *testing.T, d *dice) {
		w := randomBroker(t, d)
		end := time.Now().Add(time.Minute)
		w.answer = sickKeys(d, end)
		w.parked.fault = func() storeFault {
			time.Sleep(time.Duration(d.roll(20)) * time.Millisecond)
			if time.Now().Unix()%17 == 5 {
				return refused
			}
			return pick(d, noFault, noFault, noFault, noFault, noFault, refused, replyLost, landsLate)
		}
		w.storeError = func() error { return pick(d, nil, nil, nil, errDatabase) }
		settings := randomSettings(d, fmt.Sprintf(`"drainTimeout": %q, "maxParkedBytes": %q, "retry": %s`,
			pick(d, "0s", "100ms", "30s"), pick(d, "8KiB", "1MiB", "1MiB"),
			pick(d, `{}`, `{"schedule": ["3s", "3s"]}`, `{"giveUpAfter": "4s"}`)))
		window, keys := func(o *Options) { o.Window = pick(d, 4, 32, 1024) }, pick(d, 3, 12, 100)

		r := w.start(settings, window)
		for range 14 {
			for range d.roll(10) {
				w.publish(5, keys)
				time.Sleep(time.Duration(d.roll(800)) * time.Millisecond)
			}
			switch fault := d.roll(6); {
			case fault == 0:
				w.parked.steal()
				time.Sleep(time.Duration(d.roll(3000)) * time.Millisecond)
				fallthrough
			case fault == 1:
				r.cut()
				r.connect()
			case fault == 2 && w.byPartition:
				r.rebalance(pick(d, true, false))
			case fault == 3:
				r.crash()
				r = w.start(settings, window)
			default:
				r.drain(pick(d, NoRepeats, NoRepeats, InFlight, Received))
				r = w.start(settings, window)
			}
		}
		// The opening of a former feed may have landed late, and taken the lane from this one.
		time.Sleep(time.Minute)
		r.cut()
		r.connect()
		time.Sleep(time.Hour)
		r.requireEmpty(t)
		r.crash()
		w.parked.late.Wait()
		parked += w.parked.everParked

		// Repeats come in order too, so each key's newest message is applied last.
		last := map[string]*record{}
		for _, r := range w.log {
			if before := last[string(r.Key)]; !r.dead && !w.unordered {
				assert.True(t, before == nil || before.lastSuccess <= r.lastSuccess, "an older message was repeated after %s", r.ID)
				last[string(r.Key)] = r
			}
		}
	})
	assert.Greater(t, parked, 1000, "the scenarios hardly park")
}

func TestStopsWithFailingKeysRepeatAndForgetNothing(t *testing.T) {
	forEachSeed(t, 60, func(t *testing.T, d *dice) {
		w := randomBroker(t, d)
		w.answer = func(m *message.Decoded) handlers.Result {
			time.Sleep(time.Duration(1+d.roll(3000)) * time.Microsecond)
			switch m.Position.Offset % 41 {
			case 3:
				return failed
			case 9:
				return rejected
			}
			return done
		}
		settings := fmt.Sprintf(`{"ordering": %q, "concurrency": %d, "retry": {"schedule": ["100ms", "3s", "20s"]}}`,
			pick(d, "key", "key", "none"), pick(d, 1, 16))
		keys := pick(d, 1, 6, 50)
		for range 15 {
			w.publish(20, keys)
			r := w.start(settings)
			time.Sleep(time.Duration(pick(d, 5, 30, 400, 3000)) * time.Millisecond)
			if w.byPartition && d.roll(2) == 0 {
				r.rebalance(true)
			}
			began := time.Now()
			r.drain(pick(d, NoRepeats, InFlight))
			require.Less(t, time.Since(began), time.Second)
		}
		r := w.start(settings)
		time.Sleep(time.Hour)
		r.requireEmpty(t)
		r.crash()
		require.Zero(t, w.repeated())
		require.Len(t, w.letters, w.dead(), "a dead letter was stored twice")
		for _, letter := range w.letters {
			attempts := map[string]int{failed.Cause: 4, rejected.Cause: 1}[letter.Cause]
			require.Equal(t, attempts, w.log[letter.Position.Offset].attempts, "calls for message %s", letter.ID)
			require.Len(t, letter.AttemptLog, attempts)
			if attempts > 1 {
				require.GreaterOrEqual(t, letter.AttemptLog[3].Time.Sub(letter.AttemptLog[2].Time), 20*time.Second)
			}
		}
	})
}
