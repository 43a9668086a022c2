package chaos

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// sickKeys is how many of a stream's keys fail for long spells.
const sickKeys = 4

// sickLanes are subscribers beside a deployment's own, on the same brokers and
// paths. Some of their keys are parked at any time, so every fault meets keys
// that are being parked, retried, drained or returned to memory.
type sickLanes struct {
	d      *deployment
	lanes  []*lane
	mended atomic.Bool
}

// addSickLanes has keys fail for minutes in a long run, and for seconds and on
// fewer brokers in a short one.
func (d *deployment) addSickLanes(faultCount int) *sickLanes {
	s, long, spell := &sickLanes{d: d}, faultCount > len(faults), 6*time.Second
	if long {
		spell = 2 * time.Minute
	}
	for _, beside := range d.outsideLanes() {
		factory := beside.Factory.ID
		if !long && !slices.Contains([]string{"kafka", "rabbitmq"}, factory) {
			continue
		}
		l := &lane{Stream: traffic.NewStream(d.t, factory, beside.Broker), ledger: traffic.NewLedger(d.t, keys)}
		l.URL = beside.path.URL
		l.ledger.Answer(s.answer(spell))
		subscriber := fleet.Object{"id": l.Name, "config": l.Config(l.ledger.URL, fleet.Object{
			"retry": fleet.Object{"schedule": []string{"200ms", "3s"}, "onExhausted": "block"},
		})}
		if factory == "kafka" {
			// Parked messages must follow their partitions.
			subscriber["replicas"] = 2
		}
		d.client.Do("POST subscribers", subscriber)
		d.client.AwaitPhase(l.Name, "running")
		l.stopSending = l.ledger.SendSteadily(l.Stream, load/2)
		s.lanes = append(s.lanes, l)
	}
	return s
}

// answer makes half of the sick keys fail for a spell, and then the other half.
// The first key also hangs before it fails.
func (s *sickLanes) answer(spell time.Duration) func(traffic.Note) int {
	began := time.Now()
	return func(note traffic.Note) int {
		if note.Key >= sickKeys || s.mended.Load() || (int(time.Since(began)/spell)+note.Key)%2 == 1 {
			return http.StatusOK
		}
		if note.Key == 0 {
			time.Sleep(3 * time.Second)
		}
		return http.StatusInternalServerError
	}
}

func (s *sickLanes) requireOrder(t *testing.T) {
	for _, l := range s.lanes {
		require.Zero(t, l.ledger.Tally().OutOfOrder, "%s broke the order of a parked key", l.Factory.ID)
	}
}

// finish mends the handler, and requires that nothing is lost or out of order.
func (s *sickLanes) finish(t *testing.T) {
	for _, l := range s.lanes {
		s.d.client.Await(l.Name, "parked messages", func(state fleet.State) bool { return state.Parked > 0 })
		l.stopSending()
	}
	s.mended.Store(true)
	for _, l := range s.lanes {
		tally, err := l.ledger.Check(fleet.Patience / 4)
		assert.NoError(t, err, "%s with parked keys", l.Factory.ID)
		state := s.d.client.Await(l.Name, "nothing parked", func(state fleet.State) bool { return state.Parked == 0 })
		assert.Zero(t, state.DeadLetters)
		t.Logf("%-13s %7d delivered, %d lost, %d out of order, %d repeated, with parked keys",
			l.Factory.ID, tally.Delivered, tally.Missing, tally.OutOfOrder, tally.Repeated)
	}
}
