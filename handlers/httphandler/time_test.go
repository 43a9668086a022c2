package httphandler

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTimesAreWrittenAsTheStandardLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var writer timeWriter
	at := time.Unix(0, 0).In(time.FixedZone("", 3600))
	for range 20_000 {
		require.Equal(t, "00"+at.UTC().Format(time.RFC3339Nano), string(writer.append([]byte("00"), at)))
		unit := []time.Duration{1, time.Microsecond, time.Millisecond, time.Second, 1000 * time.Hour}[random.IntN(5)]
		at = at.Truncate(unit).Add(time.Duration(random.IntN(201)-100) * unit)
	}
}
