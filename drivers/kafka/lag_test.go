package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestLagLeavesOutMarkersAndAbortedRecords(t *testing.T) {
	s := newScene(t, 1)
	begin := func(id string, first, end int) *kgo.Client {
		writer := outsider(t, s.server, kgo.TransactionalID(s.Name+id))
		require.NoError(t, writer.BeginTransaction())
		s.produce(writer, numbered(s.Name, 0, first, end))
		return writer
	}
	require.NoError(t, begin("a", 0, 2).EndTransaction(t.Context(), kgo.TryCommit))
	// The marker of the aborted transaction lies beyond the start of the open one, where no reader gets.
	aborted, open := begin("b", 100, 103), begin("c", 2, 3)
	require.NoError(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))

	r := s.Subscribe()
	r.Expect(0, 2)
	r.ExpectLag(0)
	require.NoError(t, open.EndTransaction(t.Context(), kgo.TryCommit))
	r.Expect(2, 3)
	r.ExpectLag(0)
}
