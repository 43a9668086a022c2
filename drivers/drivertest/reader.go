package drivertest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

// Reader is a live Consumer whose methods fail the test on an error.
type Reader struct {
	Consumer drivers.Consumer

	scene  *Scene
	closed bool
}

// TrySubscribe subscribes once. The Reader is closed when the test ends.
func (w *Worker) TrySubscribe() (*Reader, error) {
	r := &Reader{scene: w.scene}
	config := w.Config()
	var err error
	w.scene.Do(func(ctx context.Context) { r.Consumer, err = config.Subscribe(ctx, w.Subscription) })
	if err != nil {
		return nil, err
	}
	w.scene.T.Cleanup(func() {
		w.Network.Thaw()
		r.Abandon()
	})
	return r, nil
}

// Subscribe is TrySubscribe where it must work.
func (w *Worker) Subscribe() *Reader {
	w.scene.T.Helper()
	r, err := w.TrySubscribe()
	require.NoError(w.scene.T, err)
	return r
}

// Subscribe subscribes on a new worker.
func (s *Scene) Subscribe() *Reader {
	s.T.Helper()
	return s.Worker().Subscribe()
}

// Resubscribe tries until it works, as a worker does.
func (w *Worker) Resubscribe() *Reader {
	w.scene.T.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(5 * pollEvery) {
		r, err := w.TrySubscribe()
		if err == nil {
			return r
		}
		if _, fatal := drivers.Classify(err); fatal || time.Now().After(deadline) {
			require.NoError(w.scene.T, err)
		}
	}
}

// receive calls Receive once. It returns no error if only the time ran out.
func (r *Reader) receive(limit int, wait time.Duration) (messages []message.Message, err error) {
	into := make([]message.Message, limit)
	r.scene.Do(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		var n int
		n, err = r.Consumer.Receive(ctx, into)
		assert.NotEqual(r.scene.T, n > 0, err != nil, "Receive returns either messages or an error, not %d and %v", n, err)
		if messages = into[:n]; ctx.Err() != nil {
			err = nil
		}
	})
	return messages, err
}

// Take receives exactly count messages.
func (r *Reader) Take(count int) (messages []message.Message) {
	r.scene.T.Helper()
	for len(messages) < count {
		batch, err := r.receive(min(count-len(messages), 100), Patience)
		require.NoError(r.scene.T, err)
		require.NotEmpty(r.scene.T, batch, "only %d of %d messages came", len(messages), count)
		messages = append(messages, batch...)
	}
	return messages
}

// Expect receives the numbers from first up to, but not including, end.
func (r *Reader) Expect(first, end int) []message.Message {
	r.scene.T.Helper()
	messages := r.Take(end - first)
	require.Equal(r.scene.T, Bodies(Numbered(first, end)), Bodies(messages))
	return messages
}

// Failure receives until the subscription is lost, and returns the error.
func (r *Reader) Failure() error {
	r.scene.T.Helper()
	for {
		batch, err := r.receive(100, Patience)
		if err != nil {
			return err
		}
		require.NotEmpty(r.scene.T, batch, "Receive reported no failure")
	}
}

func receipts(messages []message.Message) []message.Receipt {
	all := make([]message.Receipt, len(messages))
	for i, msg := range messages {
		all[i] = msg.Receipt
	}
	return all
}

func (r *Reader) settle(acks drivers.Acks) (err error) {
	r.scene.Do(func(ctx context.Context) { err = r.Consumer.Settle(ctx, acks) })
	return err
}

// Ack settles messages before which all is finished.
func (r *Reader) Ack(messages []message.Message) {
	r.scene.T.Helper()
	require.NoError(r.scene.T, r.settle(drivers.Acks{Prefix: receipts(messages)}))
}

// AckAhead settles messages behind an unfinished one, if the Consumer can.
func (r *Reader) AckAhead(messages []message.Message) {
	r.scene.T.Helper()
	if r.Consumer.SettlesAhead() {
		require.NoError(r.scene.T, r.settle(drivers.Acks{Ahead: receipts(messages)}))
	}
}

// ExpectLag waits until the Consumer reports the given lag.
func (r *Reader) ExpectLag(want int64) {
	r.scene.T.Helper()
	r.scene.Eventually(func(t *assert.CollectT) {
		r.scene.Do(func(ctx context.Context) {
			lag, err := r.Consumer.(drivers.Lagger).Lag(ctx)
			assert.NoError(t, err)
			assert.Equal(t, want, lag)
		})
	})
}

// Close closes the Consumer, which must succeed.
func (r *Reader) Close(why drivers.Departure) {
	r.scene.T.Helper()
	r.closed = true
	r.scene.Do(func(ctx context.Context) { require.NoError(r.scene.T, r.Consumer.Close(ctx, why)) })
}

// Abandon closes a Consumer that may have lost its broker.
func (r *Reader) Abandon() {
	if r.closed {
		return
	}
	r.closed = true
	r.scene.Do(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = r.Consumer.Close(ctx, drivers.Moving)
	})
}
