package drivertest

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

// Peek calls Peeker.Peek, and listens until it has limit messages where the broker keeps none.
func (w *Worker) Peek(from drivers.Position, limit int) (*drivers.Peek, error) {
	return w.peek(&drivers.Peek{From: from, Limit: limit, MaxBytes: 1 << 20, Wait: Patience / 2, Patience: Patience})
}

func (w *Worker) peek(peek *drivers.Peek) (_ *drivers.Peek, err error) {
	peeker := w.Config().(drivers.Peeker)
	w.scene.Do(func(ctx context.Context) { err = peeker.Peek(ctx, w.Subscription.ForPeek(), peek) })
	return peek, err
}

// ExpectPeek requires the numbers from first up to, but not including, end.
func (w *Worker) ExpectPeek(from drivers.Position, limit, first, end int) []message.Message {
	w.scene.T.Helper()
	peek, err := w.Peek(from, limit)
	require.NoError(w.scene.T, err)
	require.Equal(w.scene.T, Bodies(Numbered(first, end)), Bodies(peek.Messages), "from %q", from)
	return peek.Messages
}

// PeekUnderTraffic peeks at three messages while it sends the numbers from first on,
// and returns the number after the last that it sent.
func (s *Scene) PeekUnderTraffic(from drivers.Position, first int) (peek *drivers.Peek, end int, err error) {
	w, done := s.Worker(), make(chan struct{})
	var peeking sync.WaitGroup
	defer peeking.Wait()
	peeking.Go(func() {
		defer close(done)
		peek, err = w.Peek(from, 3)
	})
	for end = first; ; {
		s.Send(end, end+1)
		end++
		select {
		case <-done:
			return peek, end, err
		case <-time.After(5 * pollEvery):
		}
	}
}

// peekDisturbsNobody holds for every broker, also for one that refuses to be peeked at.
func peekDisturbsNobody(s *Scene) {
	w := s.Worker()
	r := w.Subscribe()
	s.Publish(message.Message{Body: []byte("0"), ContentType: s.contentType()})
	s.Send(1, 3)
	held, gaps := r.Expect(0, 3), w.Gaps()
	peek, end, err := s.PeekUnderTraffic("", 3)
	held = append(held, r.Expect(3, end)...)
	r.Ack(held)
	s.Send(end, end+1)
	r.Expect(end, end+1)
	assert.Equal(s.T, gaps, w.Gaps())
	if s.harness.CannotPeek {
		require.ErrorIs(s.T, err, drivers.ErrCannotPeek)
		return
	}
	require.NoError(s.T, err)
	require.Len(s.T, peek.Messages, 3)
	for _, seen := range peek.Messages {
		number, err := strconv.Atoi(string(seen.Body))
		require.NoError(s.T, err)
		seen.Receipt = held[number].Receipt
		assert.Equal(s.T, held[number], seen, "a peek shows what a consumer gets")
	}
	if peek.Live {
		_, err = s.Worker().Peek(drivers.Earliest, 1)
		assert.ErrorIs(s.T, err, drivers.ErrCannotPeek)
	}
}

func (s *Scene) contentType() string {
	if s.harness.Factory.Capabilities.Headers {
		return "text/plain"
	}
	return ""
}

func peekAtPositions(s *Scene) {
	w := s.Worker()
	s.SubscribeTopic["startFrom"] = "latest"
	w.ExpectPeek(drivers.Latest, 3, 0, 0)
	s.Send(0, 5)
	middle := instant()
	s.Send(5, 10)
	w.ExpectPeek("", 3, 0, 0)
	w.ExpectPeek(drivers.Earliest, 3, 0, 3)
	w.ExpectPeek(drivers.Earliest, 100, 0, 10)
	w.ExpectPeek(drivers.Latest, 3, 7, 10)
	w.ExpectPeek(drivers.Latest, 100, 0, 10)
	w.ExpectPeek(middle, 2, 5, 7)
	_, err := w.Peek("not a position", 1)
	assert.ErrorIs(s.T, err, drivers.ErrBadPosition)

	s.Publish(message.Message{Body: make([]byte, 2000)}, message.Message{Body: []byte("11")})
	small, err := w.peek(&drivers.Peek{From: drivers.Earliest, Limit: 100, MaxBytes: 1000, Patience: Patience})
	require.NoError(s.T, err)
	assert.Equal(s.T, Bodies(Numbered(0, 10)), Bodies(small.Messages))
	assert.NotEmpty(s.T, small.Remarks)

	// These would not all arrive, had a peek stored a position.
	s.SubscribeTopic["startFrom"] = "earliest"
	r := s.Subscribe()
	r.Ack(r.Expect(0, 4))
	r.Close(drivers.Leaving)
	next, err := w.Peek("", 100)
	require.NoError(s.T, err)
	if len(next.Remarks) == 0 {
		require.NotEmpty(s.T, next.Messages)
		assert.Equal(s.T, "4", Bodies(next.Messages)[0])
	}
	s.Subscribe().Expect(4, 10)
}

func peekAtBrokerThatIsDown(s *Scene) {
	w := s.Worker()
	w.Connection["urls"] = []string{w.deadURL().String()}
	_, err := w.Peek("", 1)
	if !errors.Is(err, drivers.ErrCannotPeek) {
		RequireRetried(s.T, err, s.harness.ConnectCode, "refused")
	}
}
