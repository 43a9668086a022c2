package placement

import "math"

// QuietWeight is what a replica weighs at the least. Weights are in messages a
// second. The column claims.weight has the same default.
const QuietWeight = 10

const (
	// bytesPerMessage is how many bytes count as much as one more message.
	bytesPerMessage = 8 << 10
	// averagedWindows smooths bursts out.
	averagedWindows = 6
	// heldWindows is how long a weight outlasts its traffic, so that a subscriber
	// that is busy once a minute does not change places each time.
	heldWindows = 24
)

// Traffic is what counts towards a weight, for that many messages of a typical size.
func Traffic(messages int64, size int) float64 {
	return float64(messages) * (1 + float64(size)/bytesPerMessage)
}

// Meter turns a replica's traffic into a weight that changes only when the traffic does.
type Meter struct {
	Weight int32
	recent [averagedWindows]float32
	next   uint8
	// For the last lowWindows the average was well below Weight, and at most lowPeak.
	lowWindows uint8
	lowPeak    int32
}

// Observe takes the Traffic a second of one more window of time.
func (m *Meter) Observe(rate float64) {
	m.recent[m.next] = float32(rate)
	m.next = (m.next + 1) % averagedWindows
	var sum float64
	for _, one := range m.recent {
		sum += float64(one)
	}
	average := int32(min(max(QuietWeight, math.Round(sum/averagedWindows)), math.MaxInt32/2))
	band := max(QuietWeight, m.Weight/10)
	if average > m.Weight+band {
		m.Weight = average
	}
	// A replica that has gone quiet returns to the default, however little above it.
	if average >= m.Weight-band && (average > QuietWeight || m.Weight == QuietWeight) {
		m.lowWindows, m.lowPeak = 0, 0
		return
	}
	m.lowWindows, m.lowPeak = m.lowWindows+1, max(m.lowPeak, average)
	if m.lowWindows == heldWindows {
		m.Weight, m.lowWindows, m.lowPeak = m.lowPeak, 0, 0
	}
}
