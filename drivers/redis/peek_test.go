package redis

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestEntriesThatFinishedAheadOfOthersAreNeitherNextNorWaiting(t *testing.T) {
	s := scene(t, Streams)
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	held := r.Expect(0, 5)
	r.AckAhead(held[1:3])
	r.AckAhead(held[4:])
	r.Close(drivers.Leaving)
	s.Send(5, 7)

	for limit, want := range map[int][]string{1: {"0"}, 3: {"0", "3", "5"}, 10: {"0", "3", "5", "6"}} {
		peek, err := w.Peek("", limit)
		require.NoError(t, err)
		assert.Equal(t, want, drivertest.Bodies(peek.Messages))
	}
	assert.Equal(t, drivers.Unacknowledged, w.Find(held[0].ID))
	assert.Equal(t, drivers.Passed, w.Find(held[1].ID))
	assert.Equal(t, drivers.Absent, w.Find(strings.Replace(held[1].ID, "/", "/0", 1)), "no message has that id")
}
