package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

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

// transact sends numbers in a transaction, which stays open until the caller ends it.
func (s *scene) transact(first, end int) (finish func(kgo.TransactionEndTry)) {
	writer := outsider(s.T, s.server, kgo.TransactionalID(s.Name))
	require.NoError(s.T, writer.BeginTransaction())
	s.produce(writer, numbered(s.Name, 0, first, end))
	return func(outcome kgo.TransactionEndTry) {
		require.NoError(s.T, writer.EndTransaction(s.T.Context(), outcome))
	}
}

func TestTheLatestMessagesAreFoundBehindOffsetsThatHoldNone(t *testing.T) {
	s := newScene(t, 2)
	s.sendTo(1, 0, 2)
	s.transact(2, 5)(kgo.TryCommit)
	s.transact(1000, 1400)(kgo.TryAbort)
	s.transact(5, 6)(kgo.TryCommit)
	w := s.Worker()
	s.Eventually(func(t *assert.CollectT) {
		peek, err := w.Peek(drivers.Latest, 3)
		require.NoError(t, err)
		assert.Equal(t, []string{"3", "4", "5"}, drivertest.Bodies(peek.Messages))
	})
	w.ExpectPeek(drivers.Latest, 10, 0, 6)
}
