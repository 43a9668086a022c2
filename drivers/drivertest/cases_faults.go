package drivertest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

// Follow reads as a worker does, subscribing again after an error, until it
// has seen every number below end. Those below next may repeat; none may be
// skipped.
func (w *Worker) Follow(r *Reader, next, end int) {
	t := w.scene.T
	t.Helper()
	for deadline := time.Now().Add(2 * Patience); next < end; {
		require.True(t, time.Now().Before(deadline), "message %d never came", next)
		batch, err := r.receive(50, Patience)
		for _, msg := range batch {
			number, err := strconv.Atoi(string(msg.Body))
			require.NoError(t, err)
			require.LessOrEqual(t, number, next, "a message was skipped")
			next = max(next, number+1)
		}
		if len(batch) > 0 {
			err = r.settle(drivers.Acks{Prefix: receipts(batch)})
		}
		if err != nil {
			_, fatal := drivers.Classify(err)
			require.False(t, fatal, "%v", err)
			r.Abandon()
			r = w.Resubscribe()
		}
	}
}

func killedOwner(s *Scene) {
	old := s.Worker()
	r := old.Subscribe()
	s.Send(0, 20)
	r.Expect(0, 10)
	old.Network.Kill()
	s.Send(20, 30)
	s.Subscribe().Expect(0, 30)
}

func frozenOwner(s *Scene) {
	old := s.Worker()
	frozen := old.Subscribe()
	s.Send(0, 20)
	frozen.Expect(0, 10)
	old.Network.Freeze()
	s.Send(20, 30)

	heir := s.Worker()
	r := heir.Subscribe()
	r.Ack(r.Expect(0, 30))
	// The broker may still believe that the frozen owner wants these.
	s.Send(30, 60)
	r.Ack(r.Expect(30, 60))

	old.Network.Thaw()
	frozen.Abandon()
	s.Send(60, 70)
	heir.Follow(r, 60, 70)
}

func connectionCut(s *Scene) {
	w := s.Worker()
	survive(w, w.Network.Cut)
}

func brokerRestart(s *Scene) {
	survive(s.Worker(), func() {
		s.closePublisher()
		s.Broker.Restart()
	})
}

func survive(w *Worker, fault func()) {
	s := w.scene
	r := w.Subscribe()
	s.Send(0, 500)
	r.Ack(r.Expect(0, 100))
	if !s.harness.Factory.Capabilities.Keeps {
		fault()
		resume(w, r)
		return
	}
	held := r.Expect(100, 150)
	fault()
	// One at a time, so that a retry cannot reorder them.
	for number, deadline := 500, time.Now().Add(Patience); number < 505; {
		if err := errors.Join(s.TryPublish(Numbered(number, number+1)...)...); err == nil {
			number++
		} else {
			require.True(s.T, time.Now().Before(deadline), "publishing: %v", err)
			time.Sleep(5 * pollEvery)
		}
	}
	if r.settle(drivers.Acks{Prefix: receipts(held)}) != nil {
		r.Abandon()
		r = w.Resubscribe()
	}
	w.Follow(r, 150, 505)
}

// resume checks that a broker that keeps nothing flows again, and that the
// interruption did not pass in silence.
func resume(w *Worker, r *Reader) {
	s, failed := w.scene, false
	for deadline := time.Now().Add(Patience); ; {
		require.True(s.T, time.Now().Before(deadline), "no message came after the fault")
		s.TryPublish(message.Message{Body: []byte("after")})
		batch, err := r.receive(1000, 5*pollEvery)
		if err != nil {
			failed = true
			r.Abandon()
			r = w.Resubscribe()
		} else if len(batch) > 0 && string(batch[len(batch)-1].Body) == "after" {
			require.True(s.T, failed || len(w.Gaps()) > 0, "neither an error nor a gap was reported")
			return
		}
	}
}

// Close must return and free everything, though the broker never answers.
func silentBroker(s *Scene) {
	w := s.Worker()
	r := w.Subscribe()
	s.Send(0, 5)
	held := r.Expect(0, 5)
	w.Network.Freeze()
	r.closed = true
	returned := make(chan struct{})
	s.Do(func(ctx context.Context) {
		go func() {
			defer close(returned)
			ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
			_ = r.Consumer.Settle(ctx, drivers.Acks{Prefix: receipts(held)})
			_ = r.Consumer.Close(ctx, drivers.Leaving)
		}()
		select {
		case <-returned:
		case <-ctx.Done():
			s.T.Error("Close outlasted its context")
		}
	})
}
