package jetstream_test

import (
	"testing"
	"time"

	js "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

func TestAPeekFindsItsSubjectsAmongOthersAndMakesNoConsumer(t *testing.T) {
	t.Parallel()
	for _, direct := range []bool{false, true} {
		s := setup{stream: js.StreamConfig{AllowDirect: direct}}.scene(t)
		s.SubscribeTopic["subjects"] = []string{s.Name + ".a", s.Name + ".b"}
		for number, others := range []int{0, 37, 1, 100, 5} {
			s.PublishTo = s.Name + []string{".a", ".b"}[number%2]
			s.Send(number, number+1)
			s.PublishTo = s.Name + ".other"
			s.Send(1000, 1000+others)
		}
		w := s.Worker()
		w.ExpectPeek(drivers.Latest, 3, 2, 5)
		w.ExpectPeek(drivers.Latest, 9, 0, 5)
		peeked := w.ExpectPeek("2", 1, 1, 2)[0]
		_, err := w.Peek("9999", 1)
		require.ErrorIs(t, err, drivers.ErrBadPosition)
		stream, err := admin(t, servers.NATS(t)).Stream(t.Context(), s.Name)
		require.NoError(t, err)
		assert.Zero(t, stream.CachedInfo().State.Consumers)

		delivered := s.Subscribe().Expect(0, 2)[1]
		assert.Equal(t, []any{delivered.ID, drivertest.HeaderValues(delivered)}, []any{peeked.ID, drivertest.HeaderValues(peeked)})
	}
}

func TestAPeekSaysThatSomeOfItsMessagesAreFinished(t *testing.T) {
	t.Parallel()
	s := setup{existing: &js.ConsumerConfig{AckPolicy: js.AckExplicitPolicy, AckWait: time.Hour}}.scene(t)
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 3)
	held := r.Expect(0, 3)
	peek, err := w.Peek("", 10)
	require.NoError(t, err)
	assert.Empty(t, peek.Remarks)

	r.AckAhead(held[1:2])
	s.Eventually(func(t *assert.CollectT) {
		peek, err := w.Peek("", 10)
		require.NoError(t, err)
		require.Len(t, peek.Remarks, 1)
		assert.Contains(t, peek.Remarks[0], "finished")
	})
}
