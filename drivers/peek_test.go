package drivers_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

func TestAPeekKeepsItsBoundsAndEachLanesOrderWithoutHoles(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		from := []drivers.Position{drivers.Earliest, drivers.Latest}[seed%2]
		peek := drivers.Peek{From: from, Limit: 1 + random.IntN(10), MaxBytes: 1 + random.IntN(400), Patience: time.Hour}
		sent := map[string]int64{}
		for range 30 {
			lane := strconv.Itoa(random.IntN(3))
			peek.Merge(lane, message.Message{
				Topic: lane, Body: make([]byte, random.IntN(60)), Time: time.Unix(random.Int64N(20), 0), Position: message.Position{Offset: sent[lane]},
			})
			sent[lane]++
		}
		require.NotEmpty(t, peek.Messages)
		require.LessOrEqual(t, len(peek.Messages), peek.Limit)
		size, next := 0, map[string]int64{}
		for _, msg := range peek.Messages {
			if expected, begun := next[msg.Topic]; begun || from == drivers.Earliest {
				require.Equal(t, expected, msg.Position.Offset, "seed %d", seed)
			}
			size, next[msg.Topic] = size+msg.Size(), msg.Position.Offset+1
		}
		require.True(t, size <= peek.MaxBytes || len(peek.Messages) == 1, "seed %d", seed)
		for lane, end := range next {
			require.True(t, from == drivers.Earliest || end == sent[lane], "seed %d", seed)
		}
	}
}
