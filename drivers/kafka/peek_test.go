package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestAPeekReadsAllPartitionsAndMakesNoGroup(t *testing.T) {
	s := newScene(t, 3)
	s.sendTo(2, 0, 4)
	s.sendTo(0, 4, 8)
	w := s.Worker()
	for _, from := range []drivers.Position{"", drivers.Earliest, drivers.Latest} {
		peek, err := w.Peek(from, 100)
		require.NoError(t, err)
		assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 8)), drivertest.Bodies(peek.Messages))
	}
	assert.Equal(t, []string{s.Name + "/2/3"}, ids(w.ExpectPeek(drivers.Position(s.Name+"/2/3"), 5, 3, 4)))
	for place, cause := range map[string]string{"/2/5": "ends before 4", "/3/0": "no partition"} {
		_, err := w.Peek(drivers.Position(s.Name+place), 1)
		require.ErrorIs(t, err, drivers.ErrBadPosition)
		assert.ErrorContains(t, err, cause)
	}
	groups, err := s.admin.ListGroups(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, groups.Groups(), s.group)
}
