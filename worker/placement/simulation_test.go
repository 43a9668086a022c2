package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const windowSeconds = 5

// simulation is a layout whose claims have traffic, which meters measure.
type simulation struct {
	*layout
	random *rand.Rand
	// rates are the true messages a second.
	rates  []float64
	meters []Meter
}

// newSimulation draws rates by Zipf's law, and places the subscribers before any has traffic.
func newSimulation(seed uint64, workers, subscribers int, top, exponent float64) *simulation {
	s := &simulation{layout: newLayout(workers), random: rand.New(rand.NewPCG(seed, 0))}
	for _, rank := range s.random.Perm(subscribers) {
		s.add(Claim{})
		s.rates, s.meters = append(s.rates, top/math.Pow(float64(rank+1), exponent)), append(s.meters, Meter{Weight: QuietWeight})
	}
	s.placeFree()
	return s
}

// run passes windows of time, in each of which arrivals vary as those of a Poisson
// process do, and by 5% besides. It counts the moves, and the weights that were written.
func (s *simulation) run(windows int) (moves, writes int) {
	for range windows {
		written := 0
		for i, rate := range s.rates {
			// The meters of those far below the least weight would never move.
			if rate < QuietWeight/2 && s.claims[i].Weight == QuietWeight {
				continue
			}
			spread := math.Sqrt(rate/windowSeconds) + rate/20
			s.meters[i].Observe(max(0, rate+spread*s.random.NormFloat64()))
			if s.meters[i].Weight != s.claims[i].Weight {
				s.claims[i].Weight = s.meters[i].Weight
				written++
			}
		}
		// With the same weights and no move last time, the workers would decide the same again.
		if writes += written; written > 0 || moves > 0 {
			moves += s.shed()
		}
	}
	return moves, writes
}

// excess is how far the busiest worker's true load is above what no placement could beat.
func (s *simulation) excess() float64 {
	loads, total := make([]float64, len(s.abilities)+1), 0.0
	for i, rate := range s.rates {
		loads[s.owners[i]] += max(rate, QuietWeight)
		total += max(rate, QuietWeight)
	}
	return slices.Max(loads)/max(total/float64(len(s.abilities)), slices.Max(s.rates)) - 1
}

func TestAHundredWorkersBalanceAHundredThousandSkewedSubscribers(t *testing.T) {
	t.Parallel()
	const minute = 60 / windowSeconds
	s := newSimulation(1, 100, 100_000, 15_000, 0.7)
	byCount := s.excess()
	require.Greater(t, byCount, 0.4, "placing by count must leave something to mend")

	moves, _ := s.run(minute)
	balanced := s.excess()
	assert.Less(t, balanced, 0.2)
	assert.Less(t, moves, 10_000)

	s.run(minute)
	later, writes := s.run(minute)
	assert.Zero(t, later, "steady traffic moves nothing")
	assert.Less(t, writes, 1000, "less than one subscriber in a hundred is written")
	t.Logf("the busiest worker was %.0f%% above the best possible, and %.1f%% after a minute and %d moves; a steady minute wrote %d weights",
		100*byCount, 100*balanced, moves, writes)
}

func TestSmallerFleetsBalanceWhateverTheSkewAndStayStill(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newSimulation(seed, 2+random.IntN(12), 300+random.IntN(700), 500+20_000*random.Float64(), 0.5+random.Float64())
		s.run(12)
		assert.Less(t, s.excess(), 0.2, "seed %d", seed)
		s.run(2 * heldWindows)
		moves, _ := s.run(60)
		assert.Zero(t, moves, "seed %d", seed)

		// Other subscribers become the busy ones.
		s.random.Shuffle(len(s.rates), func(i, j int) { s.rates[i], s.rates[j] = s.rates[j], s.rates[i] })
		s.run(2*heldWindows + 12)
		assert.Less(t, s.excess(), 0.2, "seed %d, after the change", seed)
	}
}

func TestAWeightFollowsTrafficAndOutlastsPauses(t *testing.T) {
	m := Meter{Weight: QuietWeight}
	for range averagedWindows {
		m.Observe(1000)
	}
	assert.InEpsilon(t, 1000, m.Weight, 0.1)
	busy := m.Weight
	for window := range 120 {
		if window%12 < averagedWindows {
			m.Observe(1000)
		} else {
			m.Observe(0)
		}
		require.Equal(t, busy, m.Weight)
	}
	for range 2 * heldWindows {
		m.Observe(3)
	}
	assert.EqualValues(t, QuietWeight, m.Weight)
}
